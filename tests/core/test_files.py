import os
import subprocess
import sys
from pathlib import Path

import pytest

from locket_app.core.errors import UnavailableError
from locket_app.core.files import require_format_version, write_atomically
from locket_app.core.temporary_files import delete_abandoned

# It waits where the file is written and not yet renamed.
STALLED_WRITER = """
import os, pathlib, sys
from locket_app.core import files
os.fsync = lambda descriptor: input("written\\n")
path = pathlib.Path(sys.argv[1])
files.{call}
"""


def test_a_write_is_retried_while_windows_holds_the_file(tmp_path, monkeypatch):
    real_replace = Path.replace
    errors = [PermissionError(), PermissionError()]

    def fail_twice_then_replace(self, target):
        if errors:
            raise errors.pop()
        return real_replace(self, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", fail_twice_then_replace)
        patch.setattr("sys.platform", "win32")
        write_atomically(tmp_path / "file", b"new")
    assert errors == []
    assert (tmp_path / "file").read_bytes() == b"new"


@pytest.mark.skipif(sys.platform == "win32", reason="there, the file's age decides")
@pytest.mark.parametrize(
    "call",
    [
        "write_atomically(path, b'new')",
        "write_atomically_with(path, lambda file: file.write_bytes(b'new'))",
    ],
)
def test_a_temporary_file_stays_while_its_writer_lives_and_goes_once_it_is_killed(tmp_path, call):
    path = tmp_path / "file"
    path.write_bytes(b"old")
    command = [sys.executable, "-c", STALLED_WRITER.format(call=call), path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        assert writer.stdout.readline() == b"written\n"
        write_atomically(tmp_path / "other", b"")
        assert len(list(tmp_path.iterdir())) == 3
        writer.kill()
        writer.wait()
    write_atomically(tmp_path / "other", b"")
    assert sorted(file.name for file in tmp_path.iterdir()) == ["file", "other"]
    assert path.read_bytes() == b"old"


def test_without_locks_only_an_old_temporary_file_is_deleted(tmp_path, monkeypatch):
    kept = [".new.locket-tmp", ".settings.toml.original", ".shop.incoming"]
    for name in [*kept, ".old.locket-tmp"]:
        (tmp_path / name).touch()
        if "new" not in name:
            os.utime(tmp_path / name, (0, 0))
    with monkeypatch.context() as patch:
        patch.setattr("sys.platform", "win32")
        delete_abandoned(tmp_path)
    assert sorted(file.name for file in tmp_path.iterdir()) == kept


@pytest.mark.parametrize("found", [0, -1, None, "", "one", 1.5, [2], 255, 2**31 - 1])
def test_a_format_version_that_no_release_writes_is_damage(found):
    with pytest.raises(UnavailableError, match="is damaged") as refusal:
        require_format_version("file", found, 1)
    assert "Upgrade" not in str(refusal.value)


@pytest.mark.parametrize("found", [2, "2"])
def test_a_later_format_version_asks_for_an_upgrade(found):
    with pytest.raises(UnavailableError, match="Upgrade Locket"):
        require_format_version("file", found, 1)
