"""Stores the gate's versions as opaque bytes. The newest version is the live one.

They are in the same database as the keys, so that keys and gate can change in one commit.
"""

import sqlite3
from dataclasses import dataclass, field
from pathlib import Path

from locket_app.core.errors import InputError
from locket_app.core.identity import fingerprint
from locket_app.store.access_log import insert_entry
from locket_app.store.database import transaction
from locket_app.store.times import now

MAX_KEPT_VERSIONS = 10


@dataclass(frozen=True)
class NewGate:
    """A trained gate that is ready to be stored."""

    content: bytes = field(repr=False)
    key_count: int
    swept: bool  # it passed the vocabulary sweep, so no ordinary token opens an adapter


@dataclass(frozen=True)
class GateVersion:
    """The description of a stored gate, without its weights."""

    version: int
    created_at: str
    reason: str
    key_count: int
    swept: bool

    @property
    def fingerprint(self) -> str:
        """Identifies the version. Its number cannot, because a new database starts again at 1."""
        return fingerprint(self.version, self.created_at)


def insert_gate(connection: sqlite3.Connection, gate: NewGate, reason: str) -> None:
    """Make a gate the live version in the caller's transaction, and delete the oldest versions."""
    cursor = connection.execute(
        "INSERT INTO gates (created_at, reason, key_count, swept, content) VALUES (?, ?, ?, ?, ?)",
        (now(), reason, gate.key_count, gate.swept, gate.content),
    )
    version = cursor.lastrowid
    connection.execute("DELETE FROM gates WHERE version <= ? - ?", (version, MAX_KEPT_VERSIONS))
    insert_entry(connection, "gate", f"version {version} went live: {reason}")


class GateVersions:
    """The gate's versions in one database."""

    def __init__(self, database: Path) -> None:
        self._database = database

    def add(self, gate: NewGate, reason: str) -> None:
        """Store a gate as the new live version."""
        with transaction(self._database, write=True) as connection:
            insert_gate(connection, gate, reason)

    def get_live_version(self) -> int | None:
        """Return the live version's number, or None if there is no gate yet."""
        with transaction(self._database) as connection:
            version: int | None = connection.execute("SELECT max(version) FROM gates").fetchone()[0]
        return version

    def list_all(self) -> list[GateVersion]:
        """Return the stored versions, newest first."""
        with transaction(self._database) as connection:
            rows = connection.execute(
                "SELECT version, created_at, reason, key_count, swept FROM gates "
                "ORDER BY version DESC"
            ).fetchall()
        return [
            GateVersion(version, created_at, reason, key_count, bool(swept))
            for version, created_at, reason, key_count, swept in rows
        ]

    def require_version(self, version: int) -> None:
        """Raise `InputError` unless the version is still stored."""
        stored_numbers = [stored.version for stored in self.list_all()]
        if version not in stored_numbers:
            choices = ", ".join(map(str, stored_numbers)) or "none"
            raise InputError(f"The gate has no such version. These are kept: {choices}.")

    def require_unchanged(self, seen: str) -> None:
        """Raise `InputError` unless `seen` is the fingerprint of the live version."""
        versions = self.list_all()
        if not versions or versions[0].fingerprint != seen:
            raise InputError(
                "Another gate has gone live since the versions were shown to you, so nothing was "
                "done. Check the list, and try again."
            )

    def read_content(self, version: int | None) -> bytes:
        """Return a version's serialised gate, or empty bytes if there is no such version."""
        with transaction(self._database) as connection:
            row = connection.execute(
                "SELECT content FROM gates WHERE version = ?", (version,)
            ).fetchone()
        return row[0] if row else b""

    def record_sweep(self, version: int, tokens: int, opened: int) -> None:
        """Store and log a vocabulary sweep, in which `opened` of `tokens` opened an adapter."""
        with transaction(self._database, write=True) as connection:
            connection.execute(
                "UPDATE gates SET swept = ? WHERE version = ?", (opened == 0, version)
            )
            outcome = f"{opened} of {tokens} tokens opened an adapter"
            insert_entry(connection, "gate", f"version {version} was swept: {outcome}")
