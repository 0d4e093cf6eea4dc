"""Writes files so that a crash cannot corrupt them, and checks stored format versions."""

import json
import os
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from locket_app.core.errors import UnavailableError
from locket_app.core.temporary_files import temporary_file, temporary_folder

_WINDOWS_RETRIES = 100
_RETRY_DELAY_SECONDS = 0.02
_MAX_FORMAT_VERSION = 99  # a higher number comes from damage, and not from a later release


class DamagedFormatError(UnavailableError, ValueError):
    """A file's format version is not one that any release writes.

    It is a `ValueError`, so that a reader handles it like any other damage to its file.
    """


def write_atomically(path: Path, content: bytes) -> None:
    """Write a file through a temporary file and a rename, so that it is never half written.

    Only the current user can read the new file.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with temporary_file(path.parent, prefix=f".{path.name}.") as file:
        file.write_bytes(content)
        _flush_and_move(file, path)


def write_atomically_with(path: Path, write: Callable[[Path], object]) -> None:
    """Do as `write_atomically` does, with a function that writes to the path that it is given.

    That path is in a temporary folder, because a library may make temporary files of its own.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with temporary_folder(path.parent, prefix=f".{path.name}.") as folder:
        file = folder / "content"
        write(file)
        file.chmod(0o600)
        _flush_and_move(file, path)


def _flush_and_move(file: Path, target: Path) -> None:
    with file.open("rb+") as written:
        os.fsync(written.fileno())
    move_with_retries(file.replace, target)


def move_with_retries(move: Callable[[Path], object], target: Path) -> None:
    """Call `move(target)`, and on Windows retry it for up to two seconds.

    Windows refuses to move a file, or its folder, while another process is reading the file.
    """
    if sys.platform == "win32":
        for _ in range(_WINDOWS_RETRIES):
            with suppress(PermissionError):
                move(target)
                return
            time.sleep(_RETRY_DELAY_SECONDS)
    move(target)


def write_json(path: Path, value: object) -> None:
    """Write a value as indented JSON, atomically."""
    text = json.dumps(value, indent=2) + "\n"
    write_atomically(path, text.encode())


def require_format_version(path: Path | str, found: object, supported: int) -> None:
    """Raise `UnavailableError` unless a file's format version is the supported one."""
    if found in (supported, str(supported)):
        return
    if any(found in (later, str(later)) for later in range(supported + 1, _MAX_FORMAT_VERSION + 1)):
        raise UnavailableError(
            f"{path} has format version {found}, and this release reads version {supported}. "
            "Upgrade Locket. The file has not been changed."
        )
    raise DamagedFormatError(
        f"{path} is damaged: it should have format version {supported}, and has no valid one. "
        "Restore it from a good copy. The file has not been changed."
    )
