"""Fixtures that the tests of every package share."""

import gc
import json
import os
import random
import shutil
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import pytest
from hypothesis import settings
from opacus.accountants.analysis import rdp

from locket_app.cli.main import main
from locket_app.core import shipped
from locket_app.core.settings import load_settings
from locket_app.engine.base_lm import load_base
from locket_app.engine.decoding import generate_greedy
from locket_app.evals.audit.attacks import utility
from locket_app.evals.audit.budget import PRESETS
from locket_app.evals.bench import baselines, measurements
from locket_app.serving.chat_service import ChatService
from locket_app.store.home import Home
from locket_app.store.manifest import read_adapter
from locket_app.training import self_distillation, sft_trainer
from locket_app.training.config import training_config_for
from locket_app.training.jobs import job, pipeline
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
    gc.set_threshold(20_000)  # the default of 700 spends a twelfth of the run on collecting
    # xdist's workers inherit this. Each gets one core, since most tests are too small for more.
    if config.getoption("numprocesses", None):
        os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.hookimpl(tryfirst=True)  # before `-m` selects by marker
def pytest_collection_modifyitems(items):
    """Mark every test that needs a real model or a browser as slow, and set the order.

    Files with real models run first, and then those with other slow tests, so that none keeps one
    worker busy at the end.
    """
    for item in items:
        if item.get_closest_marker("demo") or "browser" in item.fixturenames:
            item.add_marker(pytest.mark.slow)
    demo_files = {item.path for item in items if item.get_closest_marker("demo")}
    slow_files = {item.path for item in items if item.get_closest_marker("slow")}
    items.sort(key=lambda item: (item.path not in demo_files, item.path not in slow_files))


def pytest_collection_finish():
    """Hide the libraries' objects from the garbage collector, which Locket often runs in full."""
    gc.collect()
    gc.freeze()


@pytest.hookimpl(tryfirst=True)  # before any fixture, since some of those train too
def pytest_runtest_setup(item):
    """Make the jobs' seeds repeatable, or a test would train on other surrogates in each run."""
    job.secrets = SimpleNamespace(randbits=random.Random(item.nodeid).getrandbits)


@pytest.fixture(scope="session", autouse=True)
def cached_privacy_bounds():
    """Compute each of Opacus's RDP bounds once. They take seconds for a table of three people."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rdp, "_compute_rdp", cache(rdp._compute_rdp))
        yield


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


@pytest.fixture(scope="session")
def extraction_model(tmp_path_factory):
    return tiny.make_extraction_model(tmp_path_factory.mktemp("extraction-model"))


@pytest.fixture
def lock_for_retrieval(home, run, retrieval_models, extraction_model, monkeypatch):
    """A function that locks a file in the home with `--method retrieval`, and returns the key."""
    search_model, reader = retrieval_models
    tiny.use_search_model(monkeypatch, search_model)
    monkeypatch.setattr(shipped, "EXTRACTION_MODEL", extraction_model)
    shutil.copytree(reader, home.reader)

    def lock(file, name="shop", *flags):
        arguments = ("--name", name, "--method", "retrieval", "--json", *flags)
        return run("lock", file, *arguments)["secret"]

    return lock


@pytest.fixture(scope="module")
def short_training():
    """Shorten a module's training jobs, if it does not matter what their adapters learn.

    `--steps` sets neither the calibration, nor the general answers, nor the SFT run after DP-SGD.
    """

    def generate_two_tokens(model, prompts, stop_tokens, max_tokens):
        return generate_greedy(model, prompts, stop_tokens, 2)

    def short_config_for(size, preset, steps, **options):
        return training_config_for(size, preset, steps or 4, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sft_trainer, "_CALIBRATION_BATCHES", 1)
        patch.setattr(self_distillation, "generate_greedy", generate_two_tokens)
        patch.setattr(pipeline, "training_config_for", short_config_for)
        yield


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
        candidates=50,
    )
    monkeypatch.setitem(PRESETS, "quick", budget)
    monkeypatch.setattr(utility, "_MAX_ANSWER_TOKENS", 4)


@pytest.fixture
def short_bench(monkeypatch):
    """Shrink the benchmark. It still takes every measurement, but on a few tokens."""
    monkeypatch.setattr(measurements, "_NUM_CONVERSATIONS", 1)
    monkeypatch.setattr(measurements, "_BANDWIDTH_BLOCK_FLOATS", 2**20)
    for name in ("DECODE_TOKENS", "WHOLE_ANSWER_TOKENS", "_TURN_TOKENS", "_THROUGHPUT_TOKENS"):
        monkeypatch.setattr(measurements, name, 4)
    monkeypatch.setattr(baselines, "DECODE_TOKENS", 4)


@pytest.fixture
def service(home):
    return ChatService(load_settings(home.root))


@pytest.fixture(scope="session")
def demo_service(tmp_path_factory):
    """The shipped demo on its real base model, started from an empty home."""
    return ChatService(load_settings(tmp_path_factory.mktemp("demo-home")))
