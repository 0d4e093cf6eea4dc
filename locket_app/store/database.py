"""The home's SQLite database, which holds the keys' digests, the gate and the access log."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from locket_app.core.errors import UnavailableError
from locket_app.core.files import DamagedFormatError, require_format_version

FORMAT_VERSION = 1
_LOCK_TIMEOUT_SECONDS = 30
_DAMAGE_ERRORS = ("SQLITE_CORRUPT", "SQLITE_NOTADB")

_SCHEMA = f"""
BEGIN;
CREATE TABLE keys (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL,
    adapter TEXT NOT NULL,
    digest BLOB NOT NULL UNIQUE,
    only_content TEXT,
    created_at TEXT NOT NULL,
    expires_at TEXT,
    revoked_at TEXT,
    replaced_at TEXT
);
CREATE INDEX keys_by_name ON keys (name);
CREATE TABLE gates (
    version INTEGER PRIMARY KEY AUTOINCREMENT,
    created_at TEXT NOT NULL,
    reason TEXT NOT NULL,
    key_count INTEGER NOT NULL,
    swept INTEGER NOT NULL,
    content BLOB NOT NULL
);
CREATE TABLE access_log (
    id INTEGER PRIMARY KEY,
    time TEXT NOT NULL,
    event TEXT NOT NULL,
    key_name TEXT,
    adapter TEXT,
    probability REAL,
    reason TEXT NOT NULL
);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


def create_database(path: Path) -> None:
    """Create an empty database that only the current user can read."""
    path.touch(mode=0o600, exist_ok=False)
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(_SCHEMA)


@contextmanager
def transaction(path: Path, *, write: bool = False) -> Iterator[sqlite3.Connection]:
    """Open a connection for one transaction. Commit at the end, or roll back on an error.

    No connection is reused, so every thread and process sees the latest commit.
    """
    uri = _build_uri(path)
    try:
        with closing(sqlite3.connect(uri, timeout=_LOCK_TIMEOUT_SECONDS, uri=True)) as connection:
            _require_supported_format(connection, path)
            with connection:
                # A writer takes the lock first, so that what it reads still holds when it commits.
                connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                yield connection
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorname", "").startswith(_DAMAGE_ERRORS):
            raise _damage_error(path) from error
        raise UnavailableError(
            f"The key store and access log, {path.name}, cannot be used ({error}), "
            "so Locket refuses to answer. Check that the file is in the home and writable, "
            "and that the disk has space."
        ) from error


def _require_supported_format(connection: sqlite3.Connection, path: Path) -> None:
    (stored_format,) = connection.execute("PRAGMA user_version").fetchone()
    try:
        require_format_version(path, stored_format, FORMAT_VERSION)
    except DamagedFormatError:  # SQLite takes an empty file for a new database, of version 0
        raise _damage_error(path) from None


def _damage_error(path: Path) -> UnavailableError:
    return UnavailableError(
        f"The key store and access log, {path.name}, is empty or damaged, so Locket refuses to "
        "answer. Restore that file from a backup, and revoke again the keys that have ended since."
    )


def _build_uri(path: Path) -> str:
    # SQLite expects the server of a Windows network share in the URI's path, and not as its host.
    uri = re.sub("^file://(?=[^/])", "file:////", path.resolve().as_uri())
    # In this mode a missing file is an error. By default SQLite would create an empty database.
    return f"{uri}?mode=rw"
