"""Sealed homes, through the command line and beside a running service."""

import io
import json
import sys

import pytest
from peft import PeftModel
from transformers import AutoModelForCausalLM

from locket_app.core.errors import UnavailableError
from locket_app.core.settings import load_settings
from locket_app.data.readers.files import load_files
from locket_app.serving.chat_service import ChatService
from locket_app.store.manifest import MANIFEST_FILE, read_adapter
from locket_app.store.private_files import WEIGHTS_FILE
from locket_app.store.sealing import home_secret
from locket_app.training.jobs.job import Job
from locket_app.training.jobs.plan import TrainingPlan
from locket_app.training.jobs.runner import run_job
from tests.tiny import (
    CLINIC_KEY,
    LAWFIRM_KEY,
    bytes_on_disk,
    bytes_with_decrypted,
    final_reply,
    read_last_reason,
)

OTHER_SECRET = "another secret, and a long one"


class Killed(BaseException):
    """Stops a command as a kill would, because no `except Exception` catches it."""


def start_service(home):
    return ChatService(load_settings(home.root))


def get_answers(service):
    return [final_reply(service.chat(key, "Hi")).text for key in (CLINIC_KEY, LAWFIRM_KEY, None)]


def flip_a_byte(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


@pytest.mark.slow
def test_a_job_never_writes_private_data_unencrypted(home, sealed, people, short_training):
    job = Job(home, "shop")
    job.submit(TrainingPlan("shop", "reveal", "mask", steps=4), load_files(people))
    sealed_names = set()

    def check_disk(status):
        sealed_names.update(file.stem for file in home.root.rglob("*.sealed"))
        stored = bytes_on_disk(home.root)
        for marker in (b"lora_A", b"Danquah", b"hidden_rows"):  # weights, input and scrubbed data
            assert marker not in stored

    assert "back it up" in run_job(job, check_disk).notes[0]
    check_disk(None)
    assert sealed_names == {
        WEIGHTS_FILE,
        "scrubbed.json",
        "input.zip",
        "recall.json",
        "spans.jsonl",
        "shop.checkpoint",
        "masked.checkpoint",
    }
    assert home.sealing_secret.get_or_create().seal.secret.encode() not in bytes_with_decrypted(
        home.root
    )


def test_sealing_an_earlier_home_changes_no_answer(home, service, run):
    before = get_answers(service)
    assert run("secret", "status", "--json")["unsealed"] == ["clinic", "lawfirm", "masked"]
    run("adapters", "seal")
    assert run("secret", "status", "--json")["unsealed"] == []
    assert [adapter["sealed"] for adapter in run("adapters", "list", "--json")] == [True] * 3
    assert get_answers(start_service(home)) == get_answers(service) == before


def test_with_a_wrong_secret_no_key_opens_and_the_base_model_answers(
    home, sealed, run, monkeypatch, people, tmp_path
):
    monkeypatch.setenv("LOCKET_SECRET", OTHER_SECRET)
    service = start_service(home)
    keyless = final_reply(service.chat(None, "Hi"))
    keyed = final_reply(service.chat(CLINIC_KEY, "Hi"))
    assert keyed.text == keyless.text
    assert keyed.route.adapter == "masked"
    assert not keyed.route.unlocked
    assert "check LOCKET_SECRET" in keyed.route.notice
    assert "the base model alone" in keyless.route.notice
    assert read_last_reason(home) == "wrong or missing secret"
    for command in (
        ("lock", people, "--name", "shop"),
        ("adapters", "export", "clinic", tmp_path / "out"),
        ("export", "space", tmp_path / "out"),
        ("secret", "show"),
    ):
        error = run(*command, status=1)
        assert "LOCKET_SECRET is not the secret" in error
        assert OTHER_SECRET not in error
    audit = ("audit", people, "--name", "clinic", "--out", tmp_path / "report")
    assert "would prove nothing" in run(*audit, status=1)
    monkeypatch.delenv("LOCKET_SECRET")
    assert service.route(CLINIC_KEY, "Hi").unlocked


def test_a_changed_byte_is_refused(home, sealed):
    flip_a_byte(home.adapters / "clinic" / f"{WEIGHTS_FILE}.sealed")
    service = start_service(home)
    route = final_reply(service.chat(CLINIC_KEY, "Hi")).route
    assert route.adapter == "masked"
    assert "damaged" in route.notice
    assert service.route(LAWFIRM_KEY, "Hi").unlocked
    assert service.route(None, "Hi").notice is None
    flip_a_byte(home.adapters / "masked" / f"{WEIGHTS_FILE}.sealed")
    with pytest.raises(UnavailableError, match="changed since it was sealed"):
        start_service(home)


def test_an_edited_policy_cannot_make_a_revealing_adapter_the_fallback(home, sealed, run):
    file = home.adapters / "clinic" / MANIFEST_FILE
    file.write_text(json.dumps(json.loads(file.read_text(encoding="utf-8")) | {"policy": "mask"}))
    assert "changed since it was sealed" in run("adapters", "fallback", "clinic", status=1)


def test_a_backup_opens_the_home_on_another_machine(home, sealed, run, monkeypatch, tmp_path):
    backup = run("secret", "show")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "elsewhere"))
    assert "secret restore" in run("adapters", "export", "clinic", tmp_path / "out", status=1)
    for stdin_bytes, status in ((OTHER_SECRET.encode(), 1), (backup.encode("utf-16"), 0)):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(stdin_bytes)))
        run("secret", "restore", status=status)
    assert read_adapter(home.adapters / "clinic").weights == sealed["clinic"]


def test_a_change_of_secret_that_is_killed_loses_nothing(home, sealed, run, monkeypatch):
    old_secret = run("secret", "show").strip()
    real_reseal = home_secret.reseal
    resealed_files = []

    def reseal_one_file_then_die(file, seal):
        if resealed_files:
            raise Killed
        real_reseal(file, seal)
        resealed_files.append(file)

    def read_weights():
        return {name: read_adapter(home.adapters / name).weights for name in sealed}

    assert len(sealed) == 3
    with monkeypatch.context() as patch:
        patch.setattr(home_secret, "reseal", reseal_one_file_then_die)
        with pytest.raises(Killed):
            run("secret", "change")
    assert read_weights() == sealed
    run("secret", "status", status=1)
    run("secret", "change")
    monkeypatch.setenv("LOCKET_SECRET", run("secret", "show").strip())
    assert read_weights() == sealed
    assert "LOCKET_NEW_SECRET" in run("secret", "change", status=1)
    monkeypatch.setenv("LOCKET_SECRET", old_secret)
    for name in sealed:
        with pytest.raises(UnavailableError, match="not the secret"):
            read_adapter(home.adapters / name)


def test_a_secret_in_the_environment_is_changed_without_saving_anything(
    home, run, monkeypatch, tmp_path
):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("LOCKET_SECRET", "the first secret of this home")
    run("adapters", "seal")
    monkeypatch.setenv("LOCKET_NEW_SECRET", OTHER_SECRET)
    run("secret", "change")
    monkeypatch.delenv("LOCKET_NEW_SECRET")
    monkeypatch.setenv("LOCKET_SECRET", OTHER_SECRET)
    assert start_service(home).route(CLINIC_KEY, "Hi").unlocked
    assert not (tmp_path / "config").exists()


def test_the_export_is_a_plain_peft_folder(home, sealed, run, tmp_path, tiny_ref):
    folder = tmp_path / "plain"
    run("adapters", "export", "clinic", folder)
    assert (folder / WEIGHTS_FILE).read_bytes() == sealed["clinic"]
    model = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(tiny_ref.name), folder)
    assert model.peft_config["default"].r == 4
    assert read_last_reason(home) == "exported in the clear, as PEFT"
    assert "empty folder" in run("adapters", "export", "lawfirm", folder, status=1)


def test_a_new_secret_from_the_environment_is_saved_where_the_old_one_was(
    home, sealed, run, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setenv("LOCKET_NEW_SECRET", OTHER_SECRET)
        run("secret", "change")
    assert run("secret", "show").strip() == OTHER_SECRET


def test_show_never_creates_a_secret_and_finds_it_without_seal_json(home, run):
    assert "no sealing secret yet" in run("secret", "show", status=1)
    run("adapters", "seal")
    secret = run("secret", "show")
    (home.root / "seal.json").unlink()
    assert run("secret", "show") == secret


@pytest.mark.skipif(sys.platform == "win32", reason="there, the file's age decides")
def test_the_next_command_deletes_what_a_killed_change_of_secret_left(home, sealed, run):
    file = home.adapters / "clinic" / f"{WEIGHTS_FILE}.sealed"
    leftovers = [
        file.with_name(f".{file.name}.k3_x9a0b.locket-tmp"),
        file.with_name(f".{file.name}.k3_x9a0b"),  # as earlier releases named it
        home.root / ".seal.json.k3_x9a0b.locket-tmp",
    ]
    for leftover in leftovers:
        leftover.write_bytes(file.read_bytes())
    run("secret", "status")
    assert not any(leftover.exists() for leftover in leftovers)


@pytest.mark.parametrize("version", [b"\0", b"\2"])
def test_a_change_of_secret_names_a_damaged_file_and_changes_the_rest(home, sealed, run, version):
    file = home.adapters / "clinic" / f"{WEIGHTS_FILE}.sealed"
    file.write_bytes(file.read_bytes().replace(b"sealed\n\1", b"sealed\n" + version))
    assert str(file) in run("secret", "change", status=1)
    assert start_service(home).route(LAWFIRM_KEY, "Hi").unlocked
