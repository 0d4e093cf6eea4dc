"""Clears the conversations that an erasure, a deletion or a changed view has made out of date.

A request checks its own conversation. This reaches the idle ones too, which nobody may open again.
"""

import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from locket_app.core.errors import LocketError
from locket_app.core.polling import call_every_second
from locket_app.store.home import Home
from locket_app.store.manifest import read_manifest
from locket_app.store.records.corpus import read_fingerprint, read_visible_stores
from locket_app.store.withdrawn import awaits_removal
from locket_app.web.ui.chat.data_state import DataState
from locket_app.web.ui.chat.session import ChatSessions

# It stands for a receipt. No answer has it, because weights that await a removal give none.
_REMOVAL_UNDER_WAY = "removal under way"


class HistoryWatcher:
    """Watches the sessions of both chat tabs. It is safe to call from many threads."""

    def __init__(self, home: Home, tabs: Sequence[ChatSessions]) -> None:
        self._home = home
        self._tabs = tabs
        # Reading a large store takes seconds, so it is done only when its fingerprint changes.
        self._receipts: dict[Path, tuple[object, frozenset[str]]] = {}
        self._lock = threading.Lock()

    def start(self) -> None:
        """Check every second, since another process can erase or delete too."""
        call_every_second(self.clear_outdated)

    def clear_outdated(self) -> None:
        """Check every conversation against its adapter as it is on disk now."""
        with self._lock:
            sessions = [session for tab in self._tabs for session in tab.list_all()]
            for adapter in {name for session in sessions for name in session.list_adapters()}:
                # An adapter cannot be read for a moment while its versions change places.
                with suppress(LocketError):
                    current = self._read_state(adapter)
                    for session in sessions:
                        session.clear_outdated(adapter, current)

    def _read_state(self, adapter: str) -> DataState | None:
        """Return None if the adapter has been deleted."""
        folder = self._home.adapters / adapter
        if not folder.exists() and not (self._home.versions / adapter).exists():
            self._receipts.pop(folder, None)
            return None
        manifest = read_manifest(folder)
        receipts = self._read_receipts(folder) if manifest.retrieval else frozenset()
        if awaits_removal(self._home, adapter, manifest):
            receipts |= {_REMOVAL_UNDER_WAY}
        return DataState.from_manifest(manifest, receipts)

    def _read_receipts(self, folder: Path) -> frozenset[str]:
        fingerprint = read_fingerprint(folder)  # first, so that no change can be missed
        known_fingerprint, receipts = self._receipts.get(folder, (None, frozenset()))
        if fingerprint != known_fingerprint:
            stores = [visible.store for visible in read_visible_stores(folder)]
            receipts = frozenset(erasure.receipt for store in stores for erasure in store.erasures)
            self._receipts[folder] = fingerprint, receipts
        return receipts
