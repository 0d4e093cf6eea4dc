"""Every field that the release printed or wrote as JSON is still there. More may be added."""

import io
import json
import shutil
from contextlib import redirect_stdout
from pathlib import Path

import pytest

from locket_app.evals.bench import suite as bench
from tests.compatibility.release import SHOP_KEY, STORED, copy_home, read_pinned, run

pytestmark = pytest.mark.usefixtures("workspace", "short_training")

PINNED_FIELDS = read_pinned("json_fields")


def key_paths(value, prefix=""):
    """Return the path of every key, such as `measures[].rows[].id`."""
    paths = set()
    if isinstance(value, dict):
        for key, child in value.items():
            path = f"{prefix}.{key}" if prefix else key
            paths |= {path, *key_paths(child, path)}
    elif isinstance(value, list):
        for child in value:
            paths |= key_paths(child, f"{prefix}[]")
    return paths


def run_json(*arguments, statuses=(0,)):
    """Run a command that prints one JSON value, and return that."""
    with redirect_stdout(io.StringIO()) as output:
        run(*arguments, statuses=statuses)
    return json.loads(output.getvalue())


def read_json(path):
    return json.loads(Path(path).read_bytes())


def assert_has_pinned_fields(name, value):
    assert PINNED_FIELDS[name]
    assert set(PINNED_FIELDS[name]) - key_paths(value) == set(), name


@pytest.mark.parametrize("command", ["ask", "route"])
def test_requests(command, monkeypatch):
    def reply_to(line, statuses=(0,)):
        stream = io.BufferedReader(io.BytesIO(json.dumps(line).encode()))
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(stream))
        return run_json(command, "--jsonl", statuses=statuses)

    home = copy_home("v1_own_data")
    request = {"key": SHOP_KEY, "text": "Hi", "max_tokens": 2}
    assert_has_pinned_fields(f"{command} --jsonl", reply_to(request))
    assert_has_pinned_fields(f"{command} --jsonl, a bad line", reply_to({}, statuses=(1,)))
    (home / "adapters" / "shop" / "adapter_model.safetensors").write_bytes(b"damaged")
    assert_has_pinned_fields(f"{command} --jsonl, a damaged adapter", reply_to(request))


def test_route_and_listings():
    copy_home("v1_own_data")
    assert_has_pinned_fields("route", run_json("route", "Hi"))
    for command in ("adapters list", "jobs list", "keys list", "gate versions", "log"):
        assert_has_pinned_fields(command, run_json(*command.split(), "--json"))


@pytest.mark.slow
def test_keys_and_gate(monkeypatch):
    copy_home("v1_own_data")
    monkeypatch.setenv("LOCKET_KEY", SHOP_KEY)
    monkeypatch.setattr("locket_app.evals.stress._load_bodies", lambda: ["Hello"] * 20)
    assert_has_pinned_fields("gate stress", run_json("gate", "stress", "--json", statuses=(0, 1)))
    assert_has_pinned_fields("gate sweep", run_json("gate", "sweep", "--json"))
    assert_has_pinned_fields("keys add", run_json("keys", "add", "ann", "--adapter=shop", "--json"))
    assert_has_pinned_fields("keys rotate", run_json("keys", "rotate", "ann", "--json"))
    assert_has_pinned_fields("keys generate", run_json("keys", "generate", 1, "--json"))


def test_data():
    copy_home("v1_own_data")
    Path("note.txt").write_text("The password is zephyr.")
    assert_has_pinned_fields("data preview", run_json("data", "preview", "people.csv", "--json"))
    assert_has_pinned_fields("scrub", run_json("scrub", "note.txt", "--deny", "zephyr", "--jsonl"))


@pytest.mark.slow
def test_training():
    copy_home("v1_own_data")
    options = ("people.csv", "--steps", 4, "--canaries", 1, "--json")
    assert_has_pinned_fields("lock", run_json("lock", *options, "--name", "club"))
    assert_has_pinned_fields("locket.json", read_json("home/adapters/club/locket.json"))
    assert_has_pinned_fields("adapters retrain", run_json("adapters", "retrain", "club", *options))
    assert_has_pinned_fields("train", run_json("train", *options, "--name=quiet", "--policy=dp"))
    assert_has_pinned_fields("locket.json, dp", read_json("home/adapters/quiet/locket.json"))
    assert_has_pinned_fields("secret status", run_json("secret", "status", "--json"))


@pytest.mark.slow
def test_a_resumed_job():
    copy_home("v1_stopped_jobs")
    assert_has_pinned_fields("jobs resume", run_json("jobs", "resume", "tier", "--json"))


@pytest.mark.slow
def test_audit():
    copy_home("v1_own_data")
    copy_home("v1_stopped_audit")  # which saves most of the work
    arguments = ("audit", "people.csv", "--name", "shop", "--out", "report", "--json")
    report = run_json(*arguments, statuses=(0, 3, 4))
    assert_has_pinned_fields("audit", report)
    assert read_json("report/audit.json") == report


def test_exports():
    copy_home("v1_own_data")
    run("export", "server", "server", "--for", "vllm")
    assert_has_pinned_fields("locket-export.json", read_json("server/locket-export.json"))
    run("export", "space", "space")
    assert_has_pinned_fields("space.json", read_json("space/deployment/space.json"))


@pytest.mark.slow
def test_doctor():
    """The demo's base model is not available, so the checks that need it fail."""
    copy_home("v1_own_data")
    report = run_json("doctor", "--json", statuses=(1,))
    assert_has_pinned_fields("doctor", report)
    names = [check["name"] for check in report["checks"]]
    assert {"load in 4 bits", "route", "reveal", "mask", "one training step"} <= set(names)
    failure = run_json("doctor", "--json", "--model", "made-up/absent", statuses=(1,))
    assert_has_pinned_fields("doctor, an error", failure)


@pytest.mark.slow
def test_bench(monkeypatch, short_bench):
    """It starts neither the page nor llama-server, which are slow to start."""
    shutil.copytree(STORED / "v1" / "home", "home")
    figures = {"first_answer_s": 1.0, "resident_mb": 1.0, "adapter_over_file": 1.0}
    monkeypatch.setattr(bench, "measure_startup", lambda *arguments: figures)
    monkeypatch.setattr(bench, "time_imports", lambda: 1.0)
    monkeypatch.setattr(
        bench.baselines, "time_llama_server", lambda *arguments: {"Q8_0": ((1.0, ["Hi"]), 1.0)}
    )
    assert_has_pinned_fields("bench", run_json("bench", "--json"))
