"""Reduces names and values to forms that outlast a new export of the same table.

Erasures hold digests of these forms, so they are part of the store's format.
"""

import re
from collections.abc import Collection, Iterator

from locket_app.store.records.record_store import RecordStore, StoredRecord
from locket_app.store.records.words import join_words, split_words

IDENTIFIER_MEANINGS = ("id", "email", "phone", "account", "card")
_TITLES = frozenset({"mr", "mrs", "ms", "mx", "dr", "prof"})
_COMPARED_DIGITS = 8  # what precedes them may be a country code in one export, and not in the next
_LIST_SEPARATOR = re.compile(r"[;,] ")


def split_name(name: str) -> list[str]:
    """Return a name's words without a title. An e-mail address that serves as a name is one."""
    if "@" in name:
        return [join_words(name)]
    words = split_words(name)
    return words[1:] if len(words) > 2 and words[0] in _TITLES else words


def fold_name(name: str) -> tuple[str, ...]:
    """Return what all spellings of a name share, whatever the order of its words."""
    return tuple(sorted(split_name(name)))


def fold_value(value: str) -> str:
    """Return a value without case, accents, punctuation or a number's prefix."""
    key = join_words(value) or value
    return key[-_COMPARED_DIGITS:].lstrip("0") if key.isdigit() else key


def split_identifiers(cell: str) -> list[str]:
    """Return each of the e-mail addresses, phone numbers or ids in a cell."""
    return _LIST_SEPARATOR.split(cell)


def may_stand_for_name(cell: str) -> bool:
    """Return whether a row may be named by this identifier. "Account name" can hold a real name."""
    return " " not in cell or any(map(str.isdigit, cell))


def iter_own_cells(
    store: RecordStore, record: StoredRecord, meanings: Collection[str]
) -> Iterator[tuple[str, str]]:
    """Yield the meaning and text of the person's own cells, which a manager's phone is not.

    A cell with several e-mail addresses or phone numbers gives each of them too.
    """
    for index, column in enumerate(store.columns):
        if column.meaning in meanings and not column.is_someone_elses:
            for row in record.rows:
                if cell := row.cells[index]:
                    parts = split_identifiers(cell) if column.meaning in ("email", "phone") else []
                    for text in dict.fromkeys([cell, *parts]):
                        yield column.meaning, text
