"""The home's SQLite file, which holds the keys' digests and the access log."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from locket_app.errors import UnavailableError
from locket_app.files import require_format

FORMAT = 1

_SCHEMA = f"""
BEGIN;
CREATE TABLE keys (
    name TEXT NOT NULL UNIQUE,
    adapter TEXT NOT NULL,
    digest BLOB NOT NULL UNIQUE,
    only_content TEXT,
    created_at TEXT NOT NULL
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
PRAGMA user_version = {FORMAT};
COMMIT;
"""


def create_database(path: Path) -> None:
    path.touch(mode=0o600, exist_ok=False)
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(_SCHEMA)


@contextmanager
def transaction(path: Path) -> Iterator[sqlite3.Connection]:
    """A connection for each use, so that every thread and process sees the latest commit."""
    try:
        # mode=rw: a missing file is an error, not a new and empty store.
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=rw", uri=True)) as connection:
            require_format(path, connection.execute("PRAGMA user_version").fetchone()[0], FORMAT)
            with connection:
                yield connection
    except sqlite3.Error as error:
        raise UnavailableError(
            f"The key store and access log, {path.name}, cannot be used ({error}), "
            "so Locket refuses to answer. Check that the file is in the home and writable, "
            "and that the disk has space."
        ) from error


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
