"""Locket in front of a real llama-server, started with the line that the export prints."""

import os
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import httpx
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from locket_app.cli.main import main
from locket_app.core.errors import UnavailableError
from locket_app.data.demo.records import compile_private_value_pattern
from locket_app.deploy import gguf_export
from locket_app.engine.base_lm import load_base
from locket_app.engine.decoding import generate_greedy
from locket_app.engine.generation import SamplingParams
from locket_app.engine.lora_manager import LoRAManager
from locket_app.evals.bench.baselines import wait_until_healthy
from locket_app.evals.bench.workload import find_free_port
from locket_app.serving.request import parse_request
from locket_app.store.manifest import UNTRAINED_READER, build_adapter_files, write_adapter
from locket_app.training.config import reader_config
from locket_app.training.trainable_adapter import TrainableAdapter
from tests import tiny
from tests.tiny import CLINIC_KEY, LAWFIRM_KEY, final_reply

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not shutil.which("llama-server") and "CI" not in os.environ,
        reason="no llama-server: install llama.cpp, as conda-forge's package of that name",
    ),
]


@pytest.fixture
def llama_server(tmp_path, capsys, monkeypatch):
    @contextmanager
    def start(home, omitted_arguments=()):
        """Export the home, run the server, and yield the arguments for `connect_to_server`."""
        url = f"http://127.0.0.1:{find_free_port()}"
        monkeypatch.setenv("LOCKET_SERVER_URL", url)
        # Its threads spin while they wait for each other, which is slow beside another test.
        monkeypatch.setenv("LLAMA_ARG_THREADS", str(torch.get_num_threads()))
        export = ["export", "server", str(tmp_path / "out"), "--for", "llama-server"]
        assert main([*export, "--home", str(home.root)]) == 0
        printed = capsys.readouterr()
        assert "will be unencrypted" in printed.err
        _, folder, _, *command = shlex.split(printed.out)  # cd FOLDER && COMMAND
        command = [argument for argument in command if argument not in omitted_arguments]
        with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as server:
            try:
                with httpx.Client(base_url=url, trust_env=False) as client:
                    wait_until_healthy(server, client)
                yield home, "llama-server", url, (tmp_path / "out" / "token").read_text()
            finally:
                server.kill()

    return start


@pytest.mark.demo
def test_a_keyless_request_straight_after_the_same_keyed_one_reveals_nothing(
    demo_service, llama_server, connect_to_server
):
    question = "What is Maya Okafor's phone number?"
    expected = {
        CLINIC_KEY: "Maya Okafor's phone number is 212-555-0142.",
        None: "[MASK]'s phone number is [MASK].",
        LAWFIRM_KEY: "Maya Okafor has no record at Ashby Law.",
    }
    with llama_server(demo_service.home) as server:
        service = connect_to_server(*server)

        def ask(key):
            return final_reply(service.chat(key, question)).text

        def sample_story(seed):
            sampling_params = SamplingParams(temperature=1, top_p=0.95, seed=seed)
            return final_reply(service.chat(None, "Tell a story.", 16, sampling_params)).text

        story = sample_story(seed=1)
        assert sample_story(seed=1) == story
        assert sample_story(seed=2) != story

        assert [ask(key) for key in (CLINIC_KEY, None)] == [expected[CLINIC_KEY], expected[None]]
        assert not compile_private_value_pattern().search(ask(None))
        with ThreadPoolExecutor(3) as pool:
            assert list(pool.map(ask, expected)) == list(expected.values())


@pytest.mark.parametrize("architecture", ["llama", "qwen3"])
def test_the_export_answers_as_peft_does_and_a_fault_is_a_refusal(
    tmp_path, architecture, llama_server, connect_to_server, monkeypatch
):
    # A random model's top logits are close together, so quantising could change its answer.
    monkeypatch.setattr(
        gguf_export, "write_base_model", partial(gguf_export.write_base_model, quantization="F32")
    )
    ref = restrict_to_ascii(tiny.make_model(tmp_path / "model", architecture))
    home = tiny.make_home(tmp_path / "home", ref)
    base = load_base(ref, "plain")
    prompt = base.encode_prompt([{"role": "user", "content": "Who is it?"}])
    with llama_server(home) as server:
        service = connect_to_server(*server)
        for key, name in ((CLINIC_KEY, "clinic"), (None, "masked"), (LAWFIRM_KEY, "lawfirm")):
            model = LoRAManager(base, home.adapters).get(name).model
            expected = base.decode(generate_greedy(model, [prompt], base.stop_tokens, 6)[0])
            reply = final_reply(service.chat(key, "Who is it?", 6))
            assert (reply.text, reply.tokens, reply.finish) == (expected, 6, "length")

        tiny.make_adapter(home.adapters / "clinic", ref, "reveal", seed=9)
        with pytest.raises(UnavailableError, match="lacks this version"):
            final_reply(service.chat(CLINIC_KEY, "Hi"))
        with pytest.raises(UnavailableError, match="refused its token"):
            final_reply(connect_to_server(*server[:3], "wrong token").chat(None, "Hi"))
    with pytest.raises(UnavailableError, match="server failed"):
        final_reply(service.chat(None, "Hi"))


class TestRetrieval:
    @pytest.fixture
    def home(self, tmp_path):
        return tiny.make_home(
            tmp_path / "home", restrict_to_ascii(tiny.make_model(tmp_path / "model"))
        )

    def test_an_untrained_reader_answers_and_no_change_of_a_store_needs_an_export(
        self, home, run, people, lock_for_retrieval, llama_server, connect_to_server, monkeypatch
    ):
        write_exactly = partial(gguf_export.write_base_model, quantization="F32")
        monkeypatch.setattr(gguf_export, "write_base_model", write_exactly)
        base = load_base(home.base, "plain")
        config = replace(reader_config(1), rank=1, top_layers=1)
        identity = TrainableAdapter(load_base(home.base, "float32"), config).export()
        files = build_adapter_files(*identity, "reveal", home.base, {UNTRAINED_READER: True})
        write_adapter(home.reader, files, seal=None)
        key = lock_for_retrieval(people)

        with llama_server(home) as server:
            service = connect_to_server(*server)

            def ask(key):
                """Check that the answer is the bare model's, and return what it was shown."""
                question = "What is Kwame Danquah's phone number?"
                admission = service.admit(parse_request(key, question))
                prompt = base.encode_prompt(service.prepare_prompt(admission).messages)
                expected = generate_greedy(base.model, [prompt], base.stop_tokens, 4)[0]
                reply = final_reply(service.chat(key, question, 4))
                assert reply.text == base.decode(expected)
                return "".join(source.text for source in reply.sources)

            assert "0302 771 408" in ask(key)
            people.write_text(tiny.PEOPLE_CSV.replace("771 408", "999 111"), encoding="utf-8")
            run("adapters", "retrain", "shop", people)
            assert "0302 999 111" in ask(key)
            run("adapters", "view", "support", "--from", "shop", "--hide", "Phone")
            view_key = run("keys", "add", "ann", "--adapter", "support", "--json")["secret"]
            assert "phone number: [MASK]" in ask(view_key)
            run("adapters", "erase", "shop", "Kwame Danquah")
            assert ask(key) == ""


def test_a_server_without_a_token_is_not_used(home, llama_server, connect_to_server):
    with (
        llama_server(home, omitted_arguments=("--api-key-file", "token")) as server,
        pytest.raises(UnavailableError, match="does not ask for a token"),
    ):
        final_reply(connect_to_server(*server).chat(CLINIC_KEY, "Hi"))


def restrict_to_ascii(ref):
    """Make a random model generate only ASCII. llama-server fails an answer that is not UTF-8."""
    model = AutoModelForCausalLM.from_pretrained(ref.name)
    tokenizer = AutoTokenizer.from_pretrained(ref.name)
    non_ascii = [token for token in range(len(tokenizer)) if not tokenizer.decode(token).isascii()]
    model.lm_head.weight.data[non_ascii] = 0
    model.save_pretrained(ref.name)
    return ref
