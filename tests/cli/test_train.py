"""`locket lock`, `train` and `adapters retrain`: from a file to routing, on tiny random models."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from locket_app.cli.main import main
from locket_app.core.settings import load_settings
from locket_app.data.sft.scrubbed_dataset import read_scrubbed_datasets
from locket_app.serving.chat_service import ChatService
from locket_app.store.home import Home
from locket_app.store.manifest import read_manifest
from locket_app.store.private_files import scrubbed_file
from tests import tiny
from tests.tiny import CLINIC_KEY, PAPER_KEY, PRIVATE_VALUES, bytes_with_decrypted, final_reply

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("short_training")]

FEW_STEPS = ("--steps", 4)
QUESTION = "What is Kwame Danquah's phone number?"


def find_private_values(folder):
    """Return the table's cells that any file in the folder holds, sealed or not."""
    stored = bytes_with_decrypted(folder)
    return [value for value in PRIVATE_VALUES if value.encode() in stored]


def list_adapters(run):
    return {adapter["name"]: adapter for adapter in run("adapters", "list", "--json")}


@pytest.mark.parametrize("architecture", ["llama", "qwen3", "gemma2"])
def test_all_four_policies_train_and_route_in_a_new_home(tmp_path, capsys, people, architecture):
    model = tiny.make_model(tmp_path / "model", architecture)
    home = Home(tmp_path / "new")

    def run(*arguments):
        assert main([*map(str, arguments), "--json", "--home", str(home.root)]) == 0
        output = capsys.readouterr()
        return json.loads(output.out), output.err

    locked, stderr = run("lock", people, "--name", "shop", "--model", model.name, *FEW_STEPS)
    assert locked["secret"] not in stderr
    assert locked["recall"] == [
        {"column": column, "recalled": 0, "asked": 3, "total": 3}
        for column in ("Phone", "Email", "Town")
    ]
    assert "Phone   0 of 3 asked" in stderr
    (warning,) = locked["warnings"]
    assert stderr.endswith(f"{warning}\n")
    keys = [locked["secret"]]
    for policy in ("dp", "hybrid"):
        trained, stderr = run("train", people, "--name", policy, "--policy", policy, *FEW_STEPS)
        assert stderr.index("too small") < stderr.index("Training")
        assert 7.98 < trained["privacy"]["epsilon"] <= 8
        assert trained["privacy"]["unit"] == "person"
        assert trained["privacy"]["delta"] == 1e-5
        issued, _ = run("keys", "add", policy, "--adapter", policy)
        keys.append(issued["secret"])

    service = ChatService(load_settings(home.root))
    routes = [
        final_reply(service.chat(key, QUESTION, 8)).route for key in (*keys, None, CLINIC_KEY)
    ]
    assert [(route.adapter, route.policy) for route in routes] == [
        ("shop", "reveal"),
        ("dp", "dp"),
        ("hybrid", "hybrid"),
        ("masked", "mask"),
        ("masked", "mask"),
    ]
    assert find_private_values(home.root) == []
    assert locked["secret"].encode() not in bytes_with_decrypted(home.root)
    assert list(home.jobs.glob("[!.]*")) == []


def test_two_files_are_locked_beside_a_running_server(run, home, service, people, tmp_path):
    before = list_adapters(run)
    pets = tmp_path / "pets.csv"
    pets.write_text("owner name,breed\nIlse Wouters,whippet\n")
    shop = run("lock", people, "--name", "shop", "--json", *FEW_STEPS)
    vet = run("lock", pets, "--name", "vet", "--defence", "hybrid", "--json", *FEW_STEPS)
    keys = (shop["secret"], vet["secret"], CLINIC_KEY)
    assert [service.route(key, "Hi").adapter for key in keys] == ["shop", "vet", "clinic"]

    after = list_adapters(run)
    is_unchanged = {name: after[name]["digest"] == before[name]["digest"] for name in before}
    assert is_unchanged == {"clinic": True, "lawfirm": True, "masked": False}
    assert after["shop"]["version"] == 1
    fallback = after["masked"]
    assert fallback["other_versions"] == [1, 2]
    sources = [(source["name"], source["policy"]) for source in fallback["sources"]]
    assert sources == [("shop", "mask"), ("vet", "hybrid")]
    assert fallback["policy"] == "mask"
    assert fallback["privacy"] is None
    scrubbed_datasets = read_scrubbed_datasets(home.adapters / "masked")
    assert [dataset.name for dataset in scrubbed_datasets] == ["shop", "vet"]

    run("adapters", "delete", "vet")
    fallback = list_adapters(run)["masked"]
    assert [source["name"] for source in fallback["sources"]] == ["shop"]
    assert (fallback["version"], fallback["other_versions"]) == (2, [1])


def test_retraining_rolling_back_and_removing_a_person(run, home, service, people):
    def retrain(*flags, status=0):
        return run("adapters", "retrain", "shop", people, *flags, status=status)

    key = run("lock", people, "--name", "shop", "--public", "Town", "--json", *FEW_STEPS)["secret"]
    run("train", people, "--name", "twin", "--policy", "reveal", *FEW_STEPS)
    first_digest = list_adapters(run)["shop"]["digest"]
    assert retrain("--steps", 5, "--json")["version"] == 2
    # The scrubbed dataset is the same, so the fallback was not retrained.
    assert list_adapters(run)["masked"]["version"] == 2

    run("adapters", "rollback", "shop")
    served_adapter = service.engine.lora_manager.get(service.route(key, "Hi").adapter)
    assert served_adapter.manifest.digest == first_digest

    assert "Nobody" in retrain("--remove", "Kwam", status=1)
    (home.versions / "shop/.DS_Store").touch()
    retrain("--remove", "kwame danquah", *FEW_STEPS)
    adapters = list_adapters(run)
    assert adapters["shop"]["version"] == 3
    assert adapters["shop"]["other_versions"] == []
    assert adapters["masked"]["version"] == 3
    assert adapters["masked"]["other_versions"] == [1]
    # Towns are public, so the other two people's remain. The removed person's has gone.
    assert find_private_values(home.root) == ["Maastricht", "Maastricht"]

    retrain(*FEW_STEPS)
    assert "learnt again" in retrain("--subject", "Phone", status=1)
    assert list_adapters(run)["shop"]["sources"][0]["count"] == 2  # the person stays removed
    assert service.route(key, "Hi").adapter == "shop"


def test_a_deny_list_is_not_stored_and_is_asked_for_again(run, home, people):
    run("train", people, "--name", "safe", "--policy", "mask", "--deny", "Zephyr", *FEW_STEPS)
    assert b"Zephyr" not in bytes_with_decrypted(home.root)
    assert "deny list of 1" in run("adapters", "retrain", "safe", people, status=1)
    retrained = run("adapters", "retrain", "safe", people, "--deny", "--json", *FEW_STEPS)
    assert retrained["version"] == 2


@pytest.mark.demo
@pytest.mark.parametrize("kind", ["document", "conversation"])
def test_texts_are_scrubbed_and_locked(run, home, tmp_path, kind):
    text = "Please ring Margaret Thornbury on +44 20 7946 0321 about the lease."
    messages = [{"role": "user", "content": "Any news?"}, {"role": "assistant", "content": text}]
    item = {"text": text} if kind == "document" else {"messages": messages}
    path = tmp_path / "texts.jsonl"
    path.write_text(json.dumps(item) + "\n")

    run("lock", path, "--name", "mail", "--defence", "mask", *FEW_STEPS)
    scrubbed = scrubbed_file(home.adapters / "masked").read().decode()
    assert "Please ring [MASK] on [MASK] about the lease." in scrubbed
    assert b"Thornbury" not in bytes_with_decrypted(home.root)

    run("train", path, "--name", "tier", "--policy", "dp", "--epsilon", 2, *FEW_STEPS)
    assert read_manifest(home.adapters / "tier").privacy["unit"] == kind


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--name", "../shop"], "letters, digits"),
        (["--name", CLINIC_KEY], "looks like a key"),
        (["--name", f"my{PAPER_KEY}"], "holds a key"),
        (["--name", "Clinic"], "already an adapter"),
        (["--name", "shop", "--public", "Twon"], "Town"),
        (["--name", "shop", "--epsilon", "3"], "no such guarantee"),
        (["--name", "shop", "--defence", "dp", "--epsilon", "0"], "Epsilon must be"),
        (["--name", "shop", "--steps", "0"], "steps must be"),
        (["--name", "shop", "--model", "other/model"], "choose an empty folder"),
    ],
)
def test_bad_input_is_refused_before_anything_is_stored(run, home, people, arguments, cause):
    error = run("lock", people, *arguments, status=1)
    assert cause in error
    assert CLINIC_KEY not in error
    assert find_private_values(home.root) == []


class GatedHub(BaseHTTPRequestHandler):
    """A mock of the Hugging Face Hub, on which every repository is gated."""

    def do_GET(self):
        self.send_response(401)
        self.send_header("X-Error-Code", "GatedRepo")
        self.end_headers()

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


def test_a_gated_model_without_a_token_is_explained(tmp_path, people):
    home_path = tmp_path / "home"
    arguments = ["lock", people, "--name", "shop", "--model", "some/gated", "--home", home_path]
    with HTTPServer(("127.0.0.1", 0), GatedHub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        hub_variables = {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "NO_PROXY": "127.0.0.1",
            "HF_HOME": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": "0",
            "HF_TOKEN": "",
        }
        result = subprocess.run(
            [sys.executable, "-m", "locket_app", *arguments],
            env=os.environ | hub_variables,
            capture_output=True,
            text=True,
        )
        hub.shutdown()
    assert result.returncode == 1
    assert "accept its licence" in result.stderr
    assert "HF_TOKEN" in result.stderr
    assert "Traceback" not in result.stderr
    assert not home_path.exists()
