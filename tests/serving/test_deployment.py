"""The Python API that `import locket_app` offers. No release may remove any of it."""

import subprocess
import sys

import pytest

import locket_app
from locket_app.engine.base_lm import load_base
from tests.tiny import CLINIC_KEY, read_last_reason


def test_a_deployment_routes_chats_and_streams(home):
    deployment = locket_app.Deployment(home.root)
    assert deployment.route(key=CLINIC_KEY).unlocked
    assert (deployment.route().adapter, read_last_reason(home)) == ("masked", "no key")
    reply = deployment.chat([{"role": "user", "content": "Hi"}], key=CLINIC_KEY, max_tokens=5)
    assert (reply.route.adapter, reply.tokens, reply.finish) == ("clinic", 5, "length")

    *_, last_reply = deployment.stream("Hi", key=CLINIC_KEY, max_tokens=5)
    assert last_reply.text == reply.text
    assert deployment.chat("Hi", max_tokens=5).text != reply.text  # without the key

    sampled = [
        deployment.chat("Hi", temperature=1, top_p=0.9, seed=seed).text for seed in (1, 1, 2)
    ]
    assert sampled[0] == sampled[1]
    assert sampled[1] != sampled[2]
    with pytest.raises(locket_app.InputError, match="temperature"):
        deployment.stream("Hi", temperature=9)


def test_importing_the_package_loads_neither_torch_nor_gradio():
    code = "import sys, locket_app; print({'torch', 'gradio'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"set()"


ANSWER_AND_LIST_MODULES = """
import sys, locket_app, locket_app.cli.main, locket_app.web.server
deployment = locket_app.Deployment(sys.argv[1])
assert deployment.chat("Hi", key=sys.argv[2], max_tokens=2).route.unlocked
deployment.chat("Hi", max_tokens=2, top_p=0.9)
print(*sys.modules)
"""


@pytest.mark.slow
def test_a_later_start_answers_without_the_slow_imports(home, monkeypatch):
    monkeypatch.setattr("locket_app.engine.weight_cache._SAVE_WAIT_SECONDS", None)
    load_base(home.base, cache_folder=home.cache)
    command = [sys.executable, "-c", ANSWER_AND_LIST_MODULES, home.root, CLINIC_KEY]
    modules = set(subprocess.check_output(command, text=True).split())
    assert "transformers" in modules
    assert not modules & {
        *("transformers.models", "transformers.modeling_utils", "peft", "accelerate"),
        *("bitsandbytes", "torch._dynamo", "sympy", "scipy", "sklearn", "numba"),
        *("faker", "ftfy", "zxcvbn"),
    }
