"""Fixtures that the tests of every package share."""

import json
import os
import shutil
from dataclasses import replace

import pytest
from hypothesis import settings

from locket_app.cli.main import main
from locket_app.core.settings import load_settings
from locket_app.engine.base_lm import load_base
from locket_app.evals.audit.budget import PRESETS
from locket_app.serving.chat_service import ChatService
from locket_app.store.home import Home
from locket_app.store.manifest import read_adapter
from tests import tiny

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--accelerator",
        choices=["simulated", "real"],
        help="run the tests in tests/accelerator on this device",
    )


def pytest_configure(config):
    # xdist's workers inherit this. Each gets one core, since most tests are too small for more.
    if config.getoption("numprocesses", None):
        os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.hookimpl(tryfirst=True)  # before `-m` selects by marker
def pytest_collection_modifyitems(items):
    """Mark every test that needs a real model or a browser as slow, and set the order.

    The files with real models run first, so that none keeps one worker busy at the end.
    """
    for item in items:
        if item.get_closest_marker("demo") or "browser" in item.fixturenames:
            item.add_marker(pytest.mark.slow)
    demo_files = {item.path for item in items if item.get_closest_marker("demo")}
    items.sort(key=lambda item: item.path not in demo_files)


@pytest.fixture(scope="session", autouse=True)
def clean_environment(tmp_path_factory):
    """Keep the tests away from the developer's settings, home, GPU and OS keyring."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("LOCKET_", "SPACE_")):
                patch.delenv(name)
        patch.setenv("LOCKET_DEVICE", "cpu")  # tests/accelerator covers the other devices
        patch.setenv("LOCKET_HOME", str(tmp_path_factory.mktemp("default-home")))
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        patch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
        yield


@pytest.fixture(scope="session")
def tiny_ref(tmp_path_factory):
    """A reference to a tiny Llama with random weights."""
    return tiny.make_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="session")
def tiny_base(tiny_ref):
    return load_base(tiny_ref)


@pytest.fixture(scope="session")
def shared_home(tmp_path_factory, tiny_ref):
    """A tiny home with a trained gate. All tests share it, so none may change it."""
    home = tiny.make_home(tmp_path_factory.mktemp("home"), tiny_ref)
    ChatService(load_settings(home.root))  # trains the gate
    return home


@pytest.fixture
def home(shared_home, tmp_path):
    """A copy of the tiny home, which the test may change."""
    return Home(shutil.copytree(shared_home.root, tmp_path / "home"))


@pytest.fixture
def run(home, capsys):
    """A function that runs a `locket` command in the home, and checks its exit status.

    It returns stderr if the command fails, and otherwise stdout, which it parses for `--json`.
    """

    def run_command(*arguments, status=0):
        assert main([*map(str, arguments), "--home", str(home.root)]) == status
        output = capsys.readouterr()
        if status:
            return output.err
        return json.loads(output.out) if "--json" in arguments else output.out

    return run_command


@pytest.fixture
def sealed(home, run):
    """Seal every adapter in the home, and return their unencrypted weights by name."""
    weights = {name: read_adapter(home.adapters / name).weights for name in home.read_manifests()}
    run("adapters", "seal")
    return weights


@pytest.fixture
def people(tmp_path):
    """The path of a CSV file with three made-up people."""
    path = tmp_path / "people.csv"
    path.write_text(tiny.PEOPLE_CSV, encoding="utf-8")
    return path


@pytest.fixture(scope="session")
def retrieval_models(tmp_path_factory, tiny_ref):
    """A reference to a tiny search model, and the folder of a random reader."""
    reader = tmp_path_factory.mktemp("reader")
    tiny.make_adapter(reader, tiny_ref, "reveal", seed=3)
    return tiny.make_search_model(tmp_path_factory.mktemp("search-model")), reader


@pytest.fixture
def lock_for_retrieval(home, run, retrieval_models, monkeypatch):
    """A function that locks a file in the home with `--method retrieval`, and returns the key."""
    search_model, reader = retrieval_models
    tiny.use_search_model(monkeypatch, search_model)
    shutil.copytree(reader, home.reader)

    def lock(file, name="shop", *flags):
        arguments = ("--name", name, "--method", "retrieval", "--json", *flags)
        return run("lock", file, *arguments)["secret"]

    return lock


@pytest.fixture
def small_audit_budget(monkeypatch):
    """Shrink the quick audit to the smallest budget with which it can still pass."""
    budget = replace(
        PRESETS["quick"],
        probes=6,
        targets=20,
        free_samples=8,
        harmless=2,
        canaries=5,
        non_members=20,
    )
    monkeypatch.setitem(PRESETS, "quick", budget)


@pytest.fixture
def service(home):
    return ChatService(load_settings(home.root))


@pytest.fixture(scope="session")
def demo_service(tmp_path_factory):
    """The shipped demo on its real base model, started from an empty home."""
    return ChatService(load_settings(tmp_path_factory.mktemp("demo-home")))
