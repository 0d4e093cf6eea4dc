"""The key store, which takes the place of the paper's private tokenizer.

It holds each key's digest, and never the key. Rotating a key adds a row with the same name. Old
rows are kept, so that a key that has ended can never be added again.
"""

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from datetime import timedelta
from pathlib import Path
from typing import Literal

from locket_app.core.errors import InputError
from locket_app.core.identity import fingerprint
from locket_app.core.key_format import hash_key
from locket_app.core.key_removal import count_possible_keys, remove_known_keys
from locket_app.core.text_files import replace_surrogates
from locket_app.store.database import transaction
from locket_app.store.ephemeral import require_persistent_home, require_persistent_revocation
from locket_app.store.gate_versions import NewGate, insert_gate
from locket_app.store.key_events import KeyAction, KeyEvent, insert_key_event
from locket_app.store.times import format_timestamp, now


@dataclass(frozen=True)
class StoredKey:
    """One row of the key store. The field names are the columns' names."""

    name: str
    adapter: str
    digest: bytes = field(repr=False)
    # If this is set, the key opens its adapter only while that has this content digest, or is
    # another release of the demo's. It is set for the demo's public keys, and for visitors' keys.
    only_content: str | None = None
    created_at: str = field(default_factory=now)
    expires_at: str | None = None
    revoked_at: str | None = None
    replaced_at: str | None = None  # when it was rotated

    @property
    def status(self) -> Literal["live", "expired", "revoked"]:
        if self.revoked_at:
            return "revoked"
        if self.expires_at and self.expires_at <= now():
            return "expired"
        return "live"

    @property
    def fingerprint(self) -> str:
        """A hash that changes when the key is replaced, revoked or given another expiry."""
        return fingerprint(self.digest, self.expires_at, self.revoked_at)


@dataclass(frozen=True)
class KeyListing:
    """The current state of one key name."""

    key: StoredKey  # the newest key with the name
    overlap_until: str | None  # when its rotated keys stop working, if any of them still works


_COLUMNS = [key_field.name for key_field in fields(StoredKey)]
_SELECT = f"SELECT {', '.join(_COLUMNS)} FROM keys"
_INSERT = f"INSERT INTO keys ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' for _ in _COLUMNS)})"


class KeyStore:
    """The keys in one database. Each change commits together with its entry in the access log.

    A name can come to mean another key. So a method that takes `seen`, the fingerprint of the key
    that the user was shown, refuses if the newest key with the name has another.
    """

    def __init__(self, database: Path) -> None:
        self._database = database
        self._home_folder = database.parent

    def look_up(self, key_value: str) -> StoredKey | None:
        """Return the stored key with this value, whatever its status."""
        return self.look_up_digest(hash_key(key_value))

    def look_up_digest(self, digest: bytes) -> StoredKey | None:
        """Return the stored key with this digest, whatever its status."""
        with transaction(self._database) as connection:
            return _find_by_digest(connection, digest)

    def list_all(self) -> list[StoredKey]:
        """Return every key that was ever stored, oldest first."""
        with transaction(self._database) as connection:
            return [StoredKey(*row) for row in connection.execute(f"{_SELECT} ORDER BY id")]

    def list_public(self) -> list[StoredKey]:
        """Return the demo's public keys, whatever their status."""
        with transaction(self._database) as connection:
            rows = connection.execute(f"{_SELECT} WHERE only_content IS NOT NULL")
            return [StoredKey(*row) for row in rows]

    def list_by_name(self) -> list[KeyListing]:
        """Return the current state of each key name, sorted by name."""
        keys = self.list_all()
        newest_keys = {key.name: key for key in keys}
        overlap_ends: dict[str, str] = {}
        for key in keys:
            if key.replaced_at and key.expires_at and key.status == "live":
                overlap_ends[key.name] = max(key.expires_at, overlap_ends.get(key.name, ""))
        return [
            KeyListing(newest_keys[name], overlap_ends.get(name)) for name in sorted(newest_keys)
        ]

    def require_live(self, name: str, seen: str | None = None) -> StoredKey:
        """Return the newest key with this name, or raise `InputError` if it is not live."""
        with transaction(self._database) as connection:
            return _require_live(connection, name, seen)

    def remove_stored_keys(
        self, texts: Sequence[str], pause: Callable[[], None] | None = None
    ) -> list[str]:
        """Return the texts with every key that this store knows removed from them."""
        if not any(map(count_possible_keys, texts)):
            return list(texts)  # most texts have no word as long as a key
        with transaction(self._database) as connection:
            digests = {digest for (digest,) in connection.execute("SELECT digest FROM keys")}
        return [remove_known_keys(text, digests, pause) for text in texts]

    def add(self, keys: Sequence[StoredKey], gate: NewGate | None, action: KeyAction) -> None:
        """Store keys, and the gate that was trained on them, in one commit."""
        action = KeyAction(action)  # refuses any other text, which could be misread in the log
        with self._begin_change() as connection:
            for key in keys:
                _insert(connection, key)
                detail = f"to expire {format_timestamp(key.expires_at)}" if key.expires_at else ""
                insert_key_event(connection, KeyEvent(action, detail), key.name, key.adapter)
            if gate:
                subject = keys[0].name if len(keys) == 1 else f"{len(keys)} keys"
                insert_gate(connection, gate, f"{action} {subject}")

    def rotate(self, new_key: StoredKey, overlap: timedelta, gate: NewGate) -> None:
        """Replace the live key that has the new key's name. The new key inherits its expiry.

        The old key keeps working for the length of `overlap`.
        """
        name = new_key.name
        with self._begin_change(key_to_end=name) as connection:
            # Check again, because the key may have been revoked while the gate was training.
            old_key = _require_live(connection, name)
            connection.execute(
                "UPDATE keys SET replaced_at = ? WHERE digest = ?", (now(), old_key.digest)
            )
            if overlap:
                overlap_end = now(overlap)
                _cap_expiry(connection, name, overlap_end)
                detail = f"with an overlap until {format_timestamp(overlap_end)}"
            else:
                _revoke(connection, name)
                detail = ""
            _insert(connection, replace(new_key, expires_at=old_key.expires_at))
            insert_key_event(connection, KeyEvent(KeyAction.ROTATED, detail), name, old_key.adapter)
            insert_gate(connection, gate, f"rotated {name}")

    def revoke(self, name: str, seen: str | None = None) -> None:
        """Revoke every key with this name, including a rotated one that is in its overlap."""
        with self._begin_change(key_to_end=name) as connection:
            key = _require_newest(connection, name, seen)
            if key.status != "revoked":
                _revoke(connection, name)
                insert_key_event(connection, KeyEvent(KeyAction.REVOKED), name, key.adapter)

    def revoke_all_for(self, adapter: str) -> int:
        """Revoke every key of an adapter, and return how many names had a live key."""
        where = "WHERE adapter = ? AND revoked_at IS NULL"
        with self._begin_change() as connection:
            keys = [StoredKey(*row) for row in connection.execute(f"{_SELECT} {where}", (adapter,))]
            require_persistent_revocation(self._home_folder, keys)
            live_names = sorted({key.name for key in keys if key.status == "live"})
            connection.execute(f"UPDATE keys SET revoked_at = ? {where}", (now(), adapter))
            event = KeyEvent(KeyAction.REVOKED, "because its adapter is gone")
            for name in live_names:
                insert_key_event(connection, event, name, adapter)
        return len(live_names)

    def set_expiry(self, name: str, expires_at: str | None, seen: str | None = None) -> None:
        """Set a live key's expiry, or remove it with None. This never lengthens an overlap."""
        with self._begin_change(key_to_end=name) as connection:
            key = _require_live(connection, name, seen)
            if expires_at:
                _cap_expiry(connection, name, expires_at)
                event = KeyEvent(KeyAction.EXPIRY_SET, format_timestamp(expires_at))
            else:
                event = KeyEvent(KeyAction.EXPIRY_REMOVED)
            connection.execute(
                "UPDATE keys SET expires_at = ? WHERE digest = ?", (expires_at, key.digest)
            )
            insert_key_event(connection, event, name, key.adapter)

    def replace_all(self, keys: Sequence[StoredKey]) -> None:
        """Replace all rows. A Space does this at each start, with the keys last deployed to it."""
        with transaction(self._database, write=True) as connection:
            connection.execute("DELETE FROM keys")
            for key in keys:
                _insert(connection, key)
            insert_key_event(connection, KeyEvent(KeyAction.LOADED_BY_SPACE, str(len(keys))))

    @contextmanager
    def _begin_change(self, key_to_end: str | None = None) -> Iterator[sqlite3.Connection]:
        """Open a write transaction, unless a Space's restart would undo the change.

        `key_to_end` is the name of the key that the change may end, if there is one.
        """
        require_persistent_home(self._home_folder)
        with transaction(self._database, write=True) as connection:
            if key_to_end:
                key = _require_newest(connection, key_to_end)
                require_persistent_revocation(self._home_folder, [key])
            yield connection


def _find_by_digest(connection: sqlite3.Connection, digest: bytes) -> StoredKey | None:
    row = connection.execute(f"{_SELECT} WHERE digest = ?", (digest,)).fetchone()
    return StoredKey(*row) if row else None


def _require_newest(
    connection: sqlite3.Connection, name: str, seen: str | None = None
) -> StoredKey:
    """Return the newest key with this name, or raise `InputError` if there is none."""
    query = f"{_SELECT} WHERE name = ? ORDER BY id DESC"
    row = connection.execute(query, (replace_surrogates(name),)).fetchone()
    if row is None:
        # The message does not repeat the name, which may be a key that was given by mistake.
        raise InputError(
            "No key has that name. Give a name from the list of keys, and not the key itself."
        )
    key = StoredKey(*row)
    if seen is not None and seen != key.fingerprint:
        raise InputError(
            f"The key {name} has been changed or replaced since it was shown to you, so nothing "
            "was done. Check it in the list, and try again."
        )
    return key


def _require_live(connection: sqlite3.Connection, name: str, seen: str | None = None) -> StoredKey:
    key = _require_newest(connection, name, seen)
    if key.status != "live":
        raise InputError(
            f"The key {name} is {key.status}, and cannot be brought back. Issue a new key instead."
        )
    return key


def _insert(connection: sqlite3.Connection, key: StoredKey) -> None:
    connection.execute(_INSERT, [getattr(key, column) for column in _COLUMNS])


def _revoke(connection: sqlite3.Connection, name: str) -> None:
    connection.execute(
        "UPDATE keys SET revoked_at = ? WHERE name = ? AND revoked_at IS NULL", (now(), name)
    )


def _cap_expiry(connection: sqlite3.Connection, name: str, deadline: str) -> None:
    """Make every key with this name expire at the deadline, unless it expires sooner."""
    connection.execute(
        "UPDATE keys SET expires_at = min(coalesce(expires_at, ?1), ?1) WHERE name = ?2",
        (deadline, name),
    )
