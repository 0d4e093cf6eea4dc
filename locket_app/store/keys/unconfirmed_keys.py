"""Remembers the Gate tab's new keys, by digest, from before they are stored until they are shown.

The app can be killed in between. The owner can then be told which live keys nobody may have seen.
They are not revoked unasked, because a page may have shown them just before the kill.
"""

from collections.abc import Iterable
from pathlib import Path

from locket_app.core.key_format import hash_key
from locket_app.store.keys.key_file import KeyEntry
from locket_app.store.keys.key_store import KeyListing

FORMAT_VERSION = 1  # it is part of the folder's name


class UnconfirmedKeys:
    """A folder beside the key store, with an empty file that is named after each key's digest."""

    def __init__(self, database: Path) -> None:
        self._folder = database.with_name(f"unconfirmed-keys-{FORMAT_VERSION}")

    def record(self, entries: Iterable[KeyEntry]) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        for entry in entries:
            self._get_file(entry).touch()

    def confirm(self, entries: Iterable[KeyEntry]) -> None:
        """Note that the keys have been shown."""
        for entry in entries:
            self._get_file(entry).unlink(missing_ok=True)

    def find_live_names(
        self, listings: Iterable[KeyListing], about_to_show: Iterable[KeyEntry] = ()
    ) -> list[str]:
        """Return the names whose newest key is live, and may never have been shown."""
        files = set(self._folder.glob("*")) - {self._get_file(entry) for entry in about_to_show}
        digests = {file.name for file in files}
        keys = [listing.key for listing in listings]
        return [key.name for key in keys if key.status == "live" and key.digest.hex() in digests]

    def _get_file(self, entry: KeyEntry) -> Path:
        return self._folder / hash_key(entry.secret).hex()
