"""The exported folder, and the home that a Space makes of it at each start."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from locket_app.cli.main import main
from locket_app.core import shipped
from locket_app.core.errors import UnavailableError
from locket_app.core.key_format import hash_key
from locket_app.core.settings import load_settings
from locket_app.deploy.space_startup import build_home_from_export
from locket_app.serving.chat_service import ChatService
from locket_app.store.home import open_home
from locket_app.store.keys.key_store import KeyStore
from locket_app.store.manifest import read_adapter
from tests import tiny
from tests.tiny import (
    CLINIC_KEY,
    LAWFIRM_KEY,
    PAPER_KEY,
    PRIVATE_VALUES,
    bytes_on_disk,
    final_reply,
)

# From https://huggingface.co/docs/hub/spaces-zerogpu. A Space that pins another does not build.
ZERO_GPU_TORCH_VERSIONS = ("2.8.0", "2.9.1", "2.10.0", "2.11.0", "2.12.1", "2.13.0")
ZERO_GPU_PYTHON_VERSIONS = ("3.10.13", "3.12.12")


@pytest.fixture
def mount_bucket(monkeypatch):
    """A function that makes this process a Space, which has a bucket mounted at a folder."""

    def mount(folder):
        is_mount = os.path.ismount
        monkeypatch.setenv("SPACE_ID", "someone/locket")
        monkeypatch.setattr(
            os.path, "ismount", lambda path: Path(path) == folder.resolve() or is_mount(path)
        )

    return mount


def key_statuses(folder, preferred_root=None):
    """Build the Space's home as a restart does, and return the status of each of its keys."""
    home = build_home_from_export(folder, preferred_root)
    return {key.name: key.status for key in KeyStore(home.database).list_all()}


def list_files(folder):
    """Return the relative paths of the files under a folder, without hidden files and bytecode."""
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder) for path in files if "__pycache__" not in path.parts}


@pytest.mark.slow
def test_the_export_holds_nothing_private_and_answers_like_the_home(
    run, home, service, export, people, short_training
):
    shop_key = run("lock", people, "--name", "shop", "--steps", 4, "--json")["secret"]
    keys = (shop_key, CLINIC_KEY, PAPER_KEY, None)
    expected_answers = [final_reply(service.chat(key, "Hi")).text for key in keys]
    sealing_secret = home.sealing_secret.get_or_create().seal.secret

    folder = export()

    exported_bytes = bytes_on_disk(folder)
    for text in (shop_key, PAPER_KEY, sealing_secret, *PRIVATE_VALUES):
        assert text.encode() not in exported_bytes
    for digest in (hash_key(shop_key), hash_key(PAPER_KEY)):
        assert digest not in exported_bytes
        assert digest.hex().encode() not in exported_bytes
    for pattern in ("*.db", "scrubbed.json*"):
        assert list(folder.rglob(pattern)) == []
    public = {path.parent.name for path in folder.rglob("*.safetensors")}
    assert public == {"column_matcher", "intent_classifier"}
    manifest = json.loads((folder / "deployment/adapters/shop/locket.json").read_text())
    assert manifest["sources"] == []
    # The environment now has the Space's sealing secret, which must not open the home.
    with pytest.raises(UnavailableError, match="not the secret"):
        read_adapter(home.adapters / "shop")
    space = ChatService(load_settings(build_home_from_export(folder, None).root))
    assert [final_reply(space.chat(key, "Hi")).text for key in keys] == expected_answers


@pytest.mark.slow
def test_a_restart_never_brings_a_revoked_key_back(
    run, export, tmp_path, people, capsys, monkeypatch
):
    folder = export()
    space_home = str(tmp_path / "copy")
    assert set(key_statuses(folder, space_home)) == {"clinic-key", "lawfirm-key", "paper"}
    for command in (
        ["keys", "revoke", "paper"],
        ["keys", "expire", "paper"],
        ["adapters", "delete", "clinic"],
        ["lock", str(people), "--name", "shop"],
    ):
        assert main([*command, "--home", space_home]) == 1
        assert "Nothing was changed" in capsys.readouterr().err
    monkeypatch.delenv("LOCKET_SECRET")
    run("keys", "revoke", "paper")
    run("export", "space", folder)
    with pytest.raises(UnavailableError, match="older than these files"):
        key_statuses(folder)
    export()
    for preferred_root in (space_home, None):  # a disk that is kept, and one that is wiped
        assert set(key_statuses(folder, preferred_root)) == {"clinic-key", "lawfirm-key"}


def test_keys_open_only_the_adapter_that_they_were_sent_for(
    run, home, export, tmp_path, monkeypatch
):
    folder = export()
    tiny.make_adapter(home.adapters / "clinic", home.base, "reveal", seed=7)
    monkeypatch.delenv("LOCKET_SECRET")
    run("export", "space", folder)
    assert set(key_statuses(folder)) == {"lawfirm-key"}
    monkeypatch.setenv("LOCKET_SPACE_KEYS", "damaged")
    with pytest.raises(UnavailableError, match="deploy space"):
        key_statuses(folder)
    monkeypatch.delenv("LOCKET_SPACE_KEYS")
    assert key_statuses(folder) == {}


def test_a_space_does_not_overwrite_a_real_home(home, export):
    folder = export()
    before = bytes_on_disk(home.root)
    assert build_home_from_export(folder, str(home.root)).root != home.root
    assert bytes_on_disk(home.root) == before


@pytest.mark.slow
def test_the_exported_demo_runs_on_zero_gpu_and_needs_no_space_secret(tmp_path):
    store = KeyStore(open_home(tmp_path / "demo").database)
    store.revoke(store.look_up(LAWFIRM_KEY).name)
    folder = tmp_path / "space"
    arguments = ["export", "space", str(folder), "--hardware", "zero-a10g"]  # it has no effect
    assert main([*arguments, "--home", str(tmp_path / "demo")]) == 0

    assert sorted(key_statuses(folder).values()) == ["live", "revoked"]
    header = yaml.safe_load((folder / "README.md").read_text(encoding="utf-8").split("---")[1])
    assert header["sdk"] == "gradio"
    assert header["app_file"] == "app.py"
    assert header["python_version"] in ZERO_GPU_PYTHON_VERSIONS
    assert len(header["short_description"]) <= 60
    requirements = (folder / "requirements.txt").read_text()
    assert re.search(r"(?m)^torch==([\d.]+)", requirements)[1] in ZERO_GPU_TORCH_VERSIONS
    assert not re.search(r"(?m)^-", requirements)
    subprocess.run(
        [sys.executable, "-E", folder / "app.py", "--help"], check=True, capture_output=True
    )


def test_the_export_has_every_file_that_the_code_can_read(tmp_path):
    """The export works from an allow list, so a new asset or kind of template must be added."""
    folder = tmp_path / "space"
    assert main(["export", "space", str(folder), "--home", str(tmp_path / "demo")]) == 0
    for source in (shipped.PACKAGE_DIR, shipped.ASSETS_DIR, shipped.ADAPTERS_DIR):
        # The screenshots are for the README, and `py.typed` is for type checkers.
        needed = {path for path in list_files(source) if path.suffix not in (".png", ".typed")}
        # Only locking needs the reader, and only a build needs the training data.
        unneeded = ("reader", "columns", "intents.toml")
        left_out = {path for path in needed if path.parts[0] in unneeded}
        assert needed - left_out
        assert needed - list_files(folder / source.name) == left_out


def test_a_checkout_on_a_space_refuses_changes_that_a_restart_would_undo(
    run, home, people, monkeypatch
):
    monkeypatch.setenv("SPACE_ID", "someone/locket")
    tiny.make_key_public(home, "lawfirm")
    tiny.run_sql(
        home, "UPDATE keys SET created_at = '2020-01-01T00:00:00+00:00' WHERE name = 'paper'"
    )
    for command in ("keys revoke lawfirm-key", "keys expire paper", "adapters delete clinic"):
        assert "bring the key back" in run(*command.split(), status=1)
    run("keys", "revoke", "clinic-key")  # it is newer than the process, so a restart ends it too
    assert "would lose a new sealing secret" in run("lock", people, "--name", "shop", status=1)


def test_a_checkout_with_its_home_on_a_bucket_starts_but_changes_no_key(
    run, tmp_path, mount_bucket, monkeypatch
):
    mount_bucket(tmp_path)
    for command in ("revoke clinic-key", "rotate paper", "add new --adapter clinic"):
        assert "mounted volume" in run("keys", *command.split(), status=1)
    assert len(KeyStore(open_home(tmp_path / "demo").database).list_all()) == 2
    monkeypatch.delenv("SPACE_ID")  # on any other machine, a mount is an ordinary disk
    run("keys", "revoke", "clinic-key")


def test_a_deployed_space_keeps_its_key_store_off_a_bucket(export, tmp_path, mount_bucket, caplog):
    folder = export()
    bucket = tmp_path / "data"
    bucket.mkdir()
    mount_bucket(bucket)
    assert key_statuses(folder, str(bucket / "locket"))["paper"] == "live"
    assert list(bucket.iterdir()) == []
    assert "Remove LOCKET_HOME" in caplog.text
    assert build_home_from_export(folder, str(tmp_path / "disk")).root == tmp_path / "disk"


def test_bad_folders_are_refused(run, home, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "app.py").touch()
    for arguments, cause in [
        ([tmp_path / "mine"], "holds other files"),
        ([home.root], "holds the home"),
        ([tmp_path / "new", "--secrets", tmp_path / "new" / "env"], "outside the folder"),
    ]:
        assert cause in run("export", "space", *arguments, status=1)
