"""Remembers a lock's new key, by its digest, from before it is stored until a page has shown it.

The page can be closed in between, or the app killed. This record lets the key be revoked then.
"""

import json
from pathlib import Path

from locket_app.core.files import require_format_version, write_json
from locket_app.core.key_format import hash_key
from locket_app.store.keys.key_store import KeyStore

FORMAT_VERSION = 1


class UnconfirmedKey:
    """The file key.json in a job's folder, which need not exist."""

    def __init__(self, job_folder: Path, database: Path) -> None:
        self._path = job_folder / "key.json"
        self._key_store = KeyStore(database)

    def record(self, key_value: str) -> None:
        write_json(self._path, {"format": FORMAT_VERSION, "digest": hash_key(key_value).hex()})

    def read_digest(self) -> bytes | None:
        """Return None if there is no record, or if it is damaged and so names no key."""
        try:
            fields = json.loads(self._path.read_bytes())
            require_format_version(self._path, fields["format"], FORMAT_VERSION)
            return bytes.fromhex(fields["digest"])
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None

    def find_live_name(self) -> str | None:
        """Return the key's name, unless it was never stored, or has been ended or rotated."""
        digest = self.read_digest()
        key = self._key_store.look_up_digest(digest) if digest else None
        if key is None or key.status != "live" or key.replaced_at:
            return None
        return key.name

    def confirm(self) -> None:
        """Note that the key has been shown, so that it stays live."""
        self._path.unlink(missing_ok=True)

    def revoke(self) -> None:
        if name := self.find_live_name():
            self._key_store.revoke(name)
        self._path.unlink(missing_ok=True)
