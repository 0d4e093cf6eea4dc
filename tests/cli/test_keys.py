"""`locket keys`, `locket gate` and `locket log`, beside a running service."""

import csv
import io
import sys

import pytest

from locket_app.cli.main import main
from locket_app.core.errors import UnavailableError
from locket_app.store.keys.key_file import KeyEntry
from locket_app.store.keys.key_store import KeyStore
from locket_app.store.keys.unconfirmed_keys import UnconfirmedKeys
from tests.tiny import CLINIC_KEY, PAPER_KEY, make_paper_keys


def test_a_key_is_issued_rotated_revoked_and_logged(run, service):
    issued = run("keys", "add", "nurse", "--adapter", "lawfirm", "--expires", "30d", "--json")
    assert issued["name"] == "nurse"
    assert issued["adapter"] == "lawfirm"
    assert service.route(issued["secret"], "").adapter == "lawfirm"

    rotated = run("keys", "rotate", "nurse", "--overlap", "1h", "--json")
    assert rotated.keys() == {"name", "adapter", "secret"}
    key_values = [issued["secret"], rotated["secret"]]
    assert all(service.route(key, "").unlocked for key in key_values)

    run("keys", "revoke", "nurse")
    run("keys", "expire", "paper")
    assert not any(service.route(key, "").unlocked for key in [*key_values, PAPER_KEY])
    statuses = {key["name"]: key["status"] for key in run("keys", "list", "--json")}
    assert statuses == {
        "clinic-key": "live",
        "nurse": "revoked",
        "lawfirm-key": "live",
        "paper": "expired",
    }

    changes = run("log", "--name", "nurse", "--event", "key", "--json")
    assert [entry["reason"].split(",")[0] for entry in changes] == ["revoked", "rotated", "issued"]
    output = run("keys", "list") + run("log") + run("log", "--csv") + run("gate", "versions")
    assert "rotated nurse" in output
    assert not any(key in output for key in key_values)


@pytest.mark.parametrize(
    "arguments", [["add", "nurse", "--adapter", "clinic"], ["generate", 2], ["rotate", "paper"]]
)
def test_no_key_is_stored_until_it_has_been_printed(run, home, monkeypatch, arguments):
    store = KeyStore(home.database)
    before = store.list_all()
    stored_while_printing = []

    class FullDisk(io.StringIO):
        def flush(self):
            stored_while_printing.append(store.list_all())  # what a kill would leave
            raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", FullDisk())
        assert "No space left" in run("keys", *arguments, status=1)
    assert stored_while_printing == [before]
    assert store.list_all() == before


def test_a_printed_key_that_cannot_be_stored_is_called_useless(run, monkeypatch):
    def fail(*_):
        raise UnavailableError("The key store cannot be used.")

    monkeypatch.setattr(KeyStore, "rotate", fail)
    assert "was not stored, and opens nothing" in run("keys", "rotate", "paper", status=1)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("locket_app.cli.keys._open_key_changes", "No key was added or rotated"),
        ("locket_app.store.keys.key_store.KeyStore.rotate", "whether the printed key was stored"),
    ],
)
def test_a_stopped_rotation_says_so(run, monkeypatch, step, message):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(step, interrupt)
    assert message in run("keys", "rotate", "paper", status=130)


def test_the_list_names_a_live_key_that_the_page_may_never_have_shown(home, capsys):
    (never_stored,) = make_paper_keys(1)
    entries = [KeyEntry("paper", "clinic", PAPER_KEY), KeyEntry("ann", "clinic", never_stored)]
    UnconfirmedKeys(home.database).record(entries)
    assert main(["keys", "list", "--home", str(home.root)]) == 0
    assert "may never have shown them: paper." in capsys.readouterr().err


def test_imported_and_generated_keys_unlock_their_adapters(run, service, tmp_path):
    imported_keys = make_paper_keys(2)
    key_file = tmp_path / "keys.txt"
    key_file.write_text("\n".join(imported_keys))
    assert "--adapter" in run("keys", "import", key_file, status=1)
    assert "key-2  lawfirm" in run("keys", "import", key_file, "--adapter", "lawfirm")
    error = run("keys", "import", key_file, "--adapter", "clinic", status=1)
    assert "Line 2: the secret is a duplicate" in error

    generated_rows = csv.DictReader(io.StringIO(run("keys", "generate", 2)))
    generated_keys = [row["secret"] for row in generated_rows]
    adapters = [service.route(key, "").adapter for key in imported_keys + generated_keys]
    assert adapters == ["lawfirm", "lawfirm", "clinic", "lawfirm"]
    assert key_file.exists()


def test_the_gate_is_trained_restored_swept_and_stress_tested(run, monkeypatch):
    monkeypatch.setattr("locket_app.evals.stress._load_bodies", lambda: ["Hello"] * 20)
    run("gate", "train")
    run("gate", "restore", 1)
    assert [gate["version"] for gate in run("gate", "versions", "--json")] == [3, 2, 1]

    sweep = run("gate", "sweep", "--json")
    assert sweep["tokens"] == 512
    assert sweep["opened"] == 0

    stress = run("gate", "stress", "--json")
    assert stress["prompts"] == stress["as_expected"] == 428
    assert "Total" in run("gate", "stress", "--demo-key", "lawfirm")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["keys", "add", "paper", "--adapter", "clinic"], "Rotate that key"),
        (["keys", "add", " ", "--adapter", "clinic"], "name is empty"),
        (["keys", "add", CLINIC_KEY, "--adapter", "clinic"], "names are logged"),
        (["keys", "add", "x", "--adapter", "shop"], "clinic, lawfirm"),
        (["keys", "add", "x", "--adapter", "clinic", "--expires", "soon"], "not a time"),
        (["keys", "generate", "5000"], "from 1 to 2,000"),
        (["keys", "generate", "1999"], "limit is 2,000"),
        (["keys", "import", "absent.csv"], "cannot be read"),
        (["keys", "revoke", CLINIC_KEY], "No key has that name"),
        (["keys", "rotate", "nobody"], "No key has that name"),
        (["keys", "rotate", "paper", "--overlap", "5"], "length of time"),
        (["gate", "restore", "7"], "no such version"),
        (["log", "--limit", "0"], "--limit"),
    ],
)
def test_bad_input_is_refused_before_the_model_loads(run, arguments, cause):
    error = run(*arguments, status=1)
    assert cause in error
    assert "Starting" not in error
    assert CLINIC_KEY not in error
