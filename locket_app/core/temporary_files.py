"""Makes temporary files and folders, and deletes those that a killed process has left behind.

A writer holds a shared lock on the parent folder, which ends with its process. So whoever gets the
exclusive lock knows that every temporary file there is abandoned. Where a folder cannot be locked,
as on Windows, a file's age decides.
"""

import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_SUFFIX = ".locket-tmp"
# Earlier releases used eight random characters. Only for a sealed file and an import is it certain
# that such a name is not a user's own backup.
_EARLIER_NAME = re.compile(r"\..+\.sealed\.[a-z0-9_]{8}|\.[a-z0-9_]{8}\.import")
_ABANDONED_AFTER_SECONDS = 3600
_LOCK_ATTEMPTS = 100
_LOCK_RETRY_SECONDS = 0.02


@contextmanager
def temporary_file(parent: Path, prefix: str) -> Iterator[Path]:
    """Provide an empty file that only the current user can read. It is deleted unless moved."""
    with _mark_as_in_use(parent):
        descriptor, name = tempfile.mkstemp(_SUFFIX, prefix, parent)
        os.close(descriptor)
        try:
            yield Path(name)
        finally:
            Path(name).unlink(missing_ok=True)


@contextmanager
def temporary_folder(parent: Path, prefix: str) -> Iterator[Path]:
    """Provide an empty folder that only the current user can read, and then delete it."""
    with _mark_as_in_use(parent), tempfile.TemporaryDirectory(_SUFFIX, prefix, parent) as name:
        yield Path(name)


def delete_abandoned(folder: Path, *, recursive: bool = False) -> None:
    """Delete the temporary files and folders that nobody is using. Errors are ignored."""
    for parent, subfolders, file_names in os.walk(folder):
        names = filter(_is_temporary, [*subfolders, *file_names])
        if paths := [Path(parent, name) for name in names]:
            with suppress(OSError), _lock(Path(parent), exclusive=True) as is_locked:
                for path in paths:
                    _delete(path, min_age_seconds=None if is_locked else _ABANDONED_AFTER_SECONDS)
        subfolders[:] = [name for name in subfolders if recursive and not _is_temporary(name)]


def _is_temporary(name: str) -> bool:
    return name.endswith(_SUFFIX) or bool(_EARLIER_NAME.fullmatch(name))


def _delete(path: Path, min_age_seconds: float | None) -> None:
    with suppress(OSError):
        if min_age_seconds and time.time() - path.stat().st_mtime < min_age_seconds:
            return
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


@contextmanager
def _mark_as_in_use(folder: Path) -> Iterator[None]:
    delete_abandoned(folder)
    with ExitStack() as stack:
        # A deletion holds the lock briefly. Another program could hold it for ever.
        for _ in range(_LOCK_ATTEMPTS):
            with suppress(BlockingIOError):
                stack.enter_context(_lock(folder, exclusive=False))
                break
            time.sleep(_LOCK_RETRY_SECONDS)
        yield


@contextmanager
def _lock(folder: Path, *, exclusive: bool) -> Iterator[bool]:
    """Yield whether the system can lock the folder. Raise `BlockingIOError` if it is locked."""
    with ExitStack() as stack:
        is_locked = False
        if sys.platform != "win32":
            import fcntl

            try:
                descriptor = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                mode = fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH
                fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
                is_locked = True
            except BlockingIOError:
                raise
            except OSError:
                pass  # some network file systems have no such locks
        yield is_locked
