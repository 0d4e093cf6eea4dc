"""The key store, in the place of the paper's private tokenizer. It holds digests, never keys."""

from dataclasses import dataclass, field
from pathlib import Path

from locket_app.keys.access_log import write_entry
from locket_app.keys.database import now, transaction
from locket_app.keys.keyfile import KeyEntry
from locket_app.keys.secrets import key_digest

_SELECT = "SELECT name, adapter, digest, only_content FROM keys"


@dataclass(frozen=True)
class LiveKey:
    name: str
    adapter: str
    digest: bytes = field(repr=False)
    only_content: str | None  # a public key opens only the adapter with this content digest


class KeyStore:
    def __init__(self, path: Path) -> None:
        self._path = path

    def add(self, entry: KeyEntry, only_content: str | None = None) -> None:
        with transaction(self._path) as connection:
            row = (entry.name, entry.adapter, key_digest(entry.secret), only_content, now())
            connection.execute("INSERT INTO keys VALUES (?, ?, ?, ?, ?)", row)
            write_entry(connection, "key added", entry.name, entry.adapter, None, "imported")

    def look_up(self, secret: str) -> LiveKey | None:
        with transaction(self._path) as connection:
            row = connection.execute(
                f"{_SELECT} WHERE digest = ?", (key_digest(secret),)
            ).fetchone()
        return LiveKey(*row) if row else None

    def live_keys(self) -> list[LiveKey]:
        with transaction(self._path) as connection:
            return [LiveKey(*row) for row in connection.execute(f"{_SELECT} ORDER BY name")]
