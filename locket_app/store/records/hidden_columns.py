"""Empties the columns that a view may not show, before anything is indexed."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from locket_app.core.errors import UnavailableError
from locket_app.store.records.identity import (
    IDENTIFIER_MEANINGS,
    may_stand_for_name,
    split_identifiers,
)
from locket_app.store.records.record_store import RecordStore, StoredRecord, StoredRow
from locket_app.store.records.words import join_words

_NUMBERED_HEADER = re.compile(r"column \d+")  # what a column with no header is called


class VisibleStore(NamedTuple):
    """A store as one adapter may search it."""

    store: RecordStore
    hidden_columns: frozenset[int] = frozenset()  # their cells have been emptied


def hide_columns(store: RecordStore, shown_headers: Sequence[str]) -> VisibleStore:
    """Return the store with every column emptied that is not among the headers."""
    hidden = list_hidden_headers(store, shown_headers)
    if any(header in hidden for header in store.subject):
        raise UnavailableError(
            "A view's table now takes its names from a column that the view may not show. "
            "Make the view again, with `locket adapters view --replace`."
        )
    is_shown = [column.name not in hidden for column in store.columns]

    def hide(row: StoredRow) -> StoredRow:
        cells = [cell if keep else "" for cell, keep in zip(row.cells, is_shown, strict=True)]
        return StoredRow(row.location, cells)

    hidden_columns = frozenset(index for index, keep in enumerate(is_shown) if not keep)
    hidden_identifiers = [
        index for index in hidden_columns if store.columns[index].meaning in IDENTIFIER_MEANINGS
    ]

    def hide_name(record: StoredRecord) -> str:
        """Someone with no name is named by an identifier, which the view may hide."""
        cells = (row.cells[index] for row in record.rows for index in hidden_identifiers)
        is_hidden = any(record.name in split_identifiers(cell) for cell in cells)
        return record.id if is_hidden and may_stand_for_name(record.name) else record.name

    records = [
        StoredRecord(record.id, hide_name(record), list(map(hide, record.rows)))
        for record in store.records
    ]
    return VisibleStore(replace(store, records=records), hidden_columns)


def is_header_shown(header: str, store: RecordStore, shown_headers: Sequence[str]) -> bool:
    return header in list_headers(store) and header not in list_hidden_headers(store, shown_headers)


def list_hidden_headers(store: RecordStore, shown_headers: Sequence[str]) -> list[str]:
    """Allow another spelling of a header, unless two of the table's headers are spelt alike."""
    keys = {header: fold_header(header) for header in list_headers(store)}
    counts = Counter(keys.values())
    shown_keys = {key for key in map(fold_header, shown_headers) if counts[key] == 1}
    return [
        header
        for header, key in keys.items()
        if header not in shown_headers and key not in shown_keys
    ]


def may_uncover_columns(old: RecordStore, new: RecordStore, shown_headers: Sequence[str]) -> bool:
    """Return whether a hidden column may have moved to the position of a shown one."""
    old_headers, new_headers = list_headers(old), list_headers(new)
    shows_by_position = any(
        _NUMBERED_HEADER.fullmatch(header) and header in new_headers for header in shown_headers
    )
    has_changed = (old_headers, old.columns) != (new_headers, new.columns)
    return shows_by_position and has_changed and bool(list_hidden_headers(old, shown_headers))


def list_headers(store: RecordStore) -> list[str]:
    return [*store.subject, *(column.name for column in store.columns)]


def fold_header(header: str) -> str:
    return join_words(header) or header
