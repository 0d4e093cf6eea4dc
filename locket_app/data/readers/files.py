"""Loads a user's file or folder into memory, within the size limits."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from locket_app.core.errors import InputError
from locket_app.core.text_files import read_bounded, replace_surrogates
from locket_app.data.readers.limits import MAX_BYTES, MAX_ITEMS, check_byte_count

_SYSTEM_FILES = {"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "__pycache__", "icon\r"}


class UnreadableFileError(InputError):
    """A file that gives no text. Among other files, it is only left out, with a note."""


@dataclass(frozen=True)
class SourceFile:
    """One input file, held in memory."""

    name: str  # for a file in a folder, its path inside that folder
    content: bytes = field(repr=False)

    @property
    def suffix(self) -> str:
        """The name's extension in lower case, such as ".csv"."""
        return PurePosixPath(self.name).suffix.lower()


def load_files(path: Path) -> list[SourceFile]:
    """Load one file, or all the files under a folder, sorted by name."""
    try:
        named_paths = sorted(_walk_folder(path)) if path.is_dir() else [(path.name, path)]
        check_byte_count(sum(file_path.stat().st_size for _, file_path in named_paths))
    except OSError as error:
        raise InputError(
            f"{error.filename} cannot be read: {error.strerror}. Check the path and its rights."
        ) from None
    if not named_paths:
        raise InputError(f"The folder {path} holds no files. Check the path.")

    files = []
    total_bytes = 0
    for name, file_path in named_paths:
        content = read_bounded(file_path, MAX_BYTES - total_bytes, str(file_path))
        total_bytes += len(content)
        check_byte_count(total_bytes)  # again, because a pipe has no size and a file can grow
        files.append(SourceFile(replace_surrogates(name), content))
    return files


def digest_files(files: Sequence[SourceFile]) -> str:
    """Return a SHA-256 digest of the contents alone, so that a renamed file is the same data."""
    digests = sorted(hashlib.sha256(file.content).hexdigest() for file in files)
    if len(digests) == 1:
        return digests[0]
    return hashlib.sha256("".join(digests).encode()).hexdigest()


def _walk_folder(folder: Path) -> Iterator[tuple[str, Path]]:
    """Yield each file's relative name and its path, except for links that lead out of `folder`."""
    root = folder.resolve()
    file_count = 0
    for parent, subfolders, names in os.walk(folder, onerror=_reraise):
        subfolders[:] = [name for name in subfolders if not _is_ignored(name)]
        for name in names:
            path = Path(parent, name)
            if _is_ignored(name) or not path.is_file():
                continue
            if path.is_symlink() and not path.resolve().is_relative_to(root):
                continue
            file_count += 1
            if file_count > MAX_ITEMS:
                raise InputError(
                    f"The folder holds more than {MAX_ITEMS:,} files. Choose a part of it."
                )
            yield path.relative_to(folder).as_posix(), path


def _reraise(error: OSError) -> None:
    """Stop `os.walk`, which would skip an unreadable folder in silence."""
    raise error


def _is_ignored(name: str) -> bool:
    """Return whether this is a hidden file, an Office lock file, a backup or a system's file."""
    return name.startswith((".", "~$")) or name.endswith("~") or name.lower() in _SYSTEM_FILES
