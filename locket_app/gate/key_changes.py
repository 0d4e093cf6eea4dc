"""Adds and rotates keys, which needs a new gate. This module does not import torch.

A change first trains and checks a new gate, and then writes the keys and the gate in one
transaction. So it can be cancelled or killed at any point. Revoking or expiring a key needs no
training and never waits for one: `KeyStore` does those alone.

A new key cannot be shown later, because only its digest is stored. So `add` and `rotate` can pass
it to `show` just before that transaction. A process that is killed then leaves a shown key that
does not work, and never a live key that nobody has. The page can show a key only afterwards, so
its `show` records the key as unconfirmed.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from filelock import FileLock, Timeout

from locket_app.core.errors import InputError
from locket_app.core.key_format import generate_key, hash_key
from locket_app.core.progress import ProgressCallback, no_progress
from locket_app.store.ephemeral import require_persistent_home
from locket_app.store.gate_versions import NewGate
from locket_app.store.key_events import KeyAction
from locket_app.store.keys.enrolment import KeyRules, check_entries
from locket_app.store.keys.key_file import KeyEntry
from locket_app.store.keys.key_store import KeyStore, StoredKey
from locket_app.store.keys.unconfirmed_keys import UnconfirmedKeys

_LOCK_POLL_SECONDS = 0.3


class KeyChanges(ABC):
    """Changes the keys of one database. A subclass decides where the gate is trained."""

    def __init__(self, database: Path, rules: Callable[[], KeyRules]) -> None:
        """`rules` returns the current limits on new keys, and the adapters that they may open."""
        self.database = database
        self.rules = rules
        self.store = KeyStore(database)
        self.unconfirmed_keys = UnconfirmedKeys(database)

    @abstractmethod
    def train_gate_for(
        self, new_routes: dict[bytes, str], retiring_name: str | None, progress: ProgressCallback
    ) -> NewGate:
        """Return a gate for the live keys, with these digests and without that key."""

    def add(
        self,
        entries: Sequence[KeyEntry],
        action: KeyAction,
        expires_at: str | None = None,
        progress: ProgressCallback = no_progress,
        *,
        show: Callable[[list[KeyEntry]], None] | None = None,
    ) -> list[KeyEntry]:
        """Add keys, and return the entries with the names and adapters that were stored."""
        require_persistent_home(self.database.parent)  # fail before the training, not after it
        with self._change_lock(progress):
            keys = check_entries(entries, self.store, self.rules(), expires_at)
            new_routes = {key.digest: key.adapter for key in keys}
            new_gate = self.train_gate_for(new_routes, None, progress)
            added = [
                replace(entry, name=key.name, adapter=key.adapter)
                for entry, key in zip(entries, keys, strict=True)
            ]
            if show:
                show(added)
            self.store.add(keys, new_gate, action)
        return added

    def rotate(
        self,
        name: str,
        overlap: timedelta = timedelta(),
        progress: ProgressCallback = no_progress,
        *,
        seen: str | None = None,
        show: Callable[[list[KeyEntry]], None] | None = None,
    ) -> KeyEntry:
        """Give a key a new value, and return it. The old value keeps working for `overlap`.

        If `seen` is given, the key must still have that fingerprint.
        """
        require_persistent_home(self.database.parent)
        with self._change_lock(progress):
            adapter = self.store.require_live(name, seen).adapter
            key_value = generate_key()
            rules = self.rules()
            if overlap:
                rules.require_within_limit(len(self._live_routes()) + 1)
            if adapter not in rules.adapters:
                raise InputError(f"The adapter of {name} is gone. Restore it, or revoke the key.")
            new_key = StoredKey(name, adapter, hash_key(key_value), rules.adapters[adapter])
            retiring_name = None if overlap else name
            new_gate = self.train_gate_for({new_key.digest: adapter}, retiring_name, progress)
            entry = KeyEntry(name, adapter, key_value)
            if show:
                self.store.require_live(name)  # it may have been revoked during the training
                show([entry])
            self.store.rotate(new_key, overlap, new_gate)
        return entry

    def _live_routes(self) -> dict[bytes, str]:
        return {key.digest: key.adapter for key in self.store.list_all() if key.status == "live"}

    @contextmanager
    def _change_lock(self, progress: ProgressCallback) -> Iterator[None]:
        """Allow one change at a time, across threads and processes.

        The operating system releases the lock of a process that is killed.
        """
        lock = FileLock(self.database.with_name(".gate.lock"))
        while not lock.is_locked:
            try:
                lock.acquire(timeout=_LOCK_POLL_SECONDS)
            except Timeout:
                progress("Waiting for another change to finish", None)
        try:
            yield
        finally:
            lock.release()
