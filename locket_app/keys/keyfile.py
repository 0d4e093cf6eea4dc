"""Reads a key file: `[[key]]` tables with `name`, `adapter` and `secret`."""

from dataclasses import dataclass, field
from pathlib import Path

from locket_app.errors import InputError
from locket_app.keys.secrets import KEY_PREFIX, is_well_formed
from locket_app.reading import read_toml

_FIELDS = ("name", "adapter", "secret")


@dataclass(frozen=True)
class KeyEntry:
    name: str
    adapter: str
    secret: str = field(repr=False)


def read_key_file(path: Path) -> list[KeyEntry]:
    tables = read_toml(path).get("key")
    if not isinstance(tables, list) or not tables:
        raise InputError(
            f"{path} has no keys. Give each a [[key]] table with name, adapter and secret."
        )
    entries: list[KeyEntry] = []
    for number, table in enumerate(tables, start=1):
        where = f"Key {number} in {path}"
        if not isinstance(table, dict) or not all(
            isinstance(table.get(each), str) for each in _FIELDS
        ):
            raise InputError(
                f"{where} is incomplete. Give it a name, an adapter and a secret, in quotes."
            )
        entry = KeyEntry(*(table[each].strip() for each in _FIELDS))
        if not is_well_formed(entry.secret):
            raise InputError(
                f"{where} is weak. Use {KEY_PREFIX} and at least 20 random letters and digits."
            )
        if any(entry.name == other.name or entry.secret == other.secret for other in entries):
            raise InputError(f"{where} repeats an earlier name or secret. Make each one different.")
        entries.append(entry)
    return entries
