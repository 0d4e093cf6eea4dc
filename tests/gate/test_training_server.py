"""`locket keys`, while a server on the same home trains the gate for it."""

import json
import shutil
import subprocess
import sys

import pytest

from locket_app.cli.serve import load_service
from locket_app.core.errors import InputError
from locket_app.core.progress import no_progress
from locket_app.core.settings import load_settings
from locket_app.gate.training_server import connect_to_training_server
from locket_app.store.home import Home
from locket_app.store.keys.key_store import KeyStore
from tests.tiny import PAPER_KEY

RUN_WITHOUT_TORCH = """
import sys
sys.modules["torch"] = None
from locket_app.cli.main import main
sys.exit(main(sys.argv[1:]))
"""


@pytest.fixture
def server(home):
    return load_service(load_settings(home.root), no_progress)


def test_keys_are_added_and_rotated_without_torch(home, server):
    def run_keys(*arguments):
        command = [sys.executable, "-c", RUN_WITHOUT_TORCH, "keys", *arguments, "--home", home.root]
        return subprocess.run(command, capture_output=True, text=True, check=True)

    added = run_keys("add", "nurse", "--adapter", "lawfirm")
    assert server.route(added.stdout.strip(), "").adapter == "lawfirm"
    assert "Switching to the new gate" in added.stderr

    rotated = run_keys("rotate", "paper")
    assert server.route(rotated.stdout.strip(), "").unlocked
    assert not server.route(PAPER_KEY, "").unlocked


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (InputError("The gate did not converge."), "did not converge"),
        (OSError(), "Run the command"),
    ],
)
def test_a_failure_in_the_server_changes_no_key(run, home, server, monkeypatch, error, message):
    def fail(*arguments):
        raise error

    before = KeyStore(home.database).list_all()
    monkeypatch.setattr(server.gate_trainer, "train", fail)
    assert message in run("keys", "rotate", "paper", status=1)
    assert KeyStore(home.database).list_all() == before


def test_only_this_home_with_the_right_secret_reaches_the_server(home, server, tmp_path):
    assert connect_to_training_server(Home(shutil.copytree(home.root, tmp_path / "copy"))) is None

    (file,) = home.cache.glob("server-*.json")
    intact = json.loads(file.read_text())
    for content in (
        intact | {"secret": "0" * 64},
        intact | {"address": str(tmp_path / "gone")},
        [],
    ):
        file.write_text(json.dumps(content))
        assert connect_to_training_server(home) is None
    file.write_text(json.dumps(intact))
    assert connect_to_training_server(home) is not None
