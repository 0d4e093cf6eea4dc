"""The access log, which records each routing decision and each change to a home.

It never holds a key, a prompt, an answer or the name of a person in a record.
`key_events.py` writes the entries about keys, and `route_log.py` those about requests.
"""

import csv
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, TextIO, get_args

from locket_app.core.text_files import replace_surrogates
from locket_app.store.database import transaction
from locket_app.store.times import format_timestamp, now

EventType = Literal["route", "key", "gate", "adapter", "audit", "source"]
EVENT_TYPES: tuple[EventType, ...] = get_args(EventType)

_PAGE_SIZE = 2000
_MAX_ROW_ID = 2**63 - 1
# The characters that start a spreadsheet formula, and their full-width forms.
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")


class LogEntry(NamedTuple):
    """One row of the access log. The field names are the columns' names."""

    time: str
    event: EventType
    key_name: str | None
    adapter: str | None
    probability: float | None  # the gate's, for a routing decision
    reason: str

    def to_cells(self) -> tuple[str | None, ...]:
        """Return the fields formatted for a table."""
        probability = None if self.probability is None else f"{self.probability:.4f}"
        return (
            format_timestamp(self.time),
            self.event,
            self.key_name,
            self.adapter,
            probability,
            self.reason,
        )


_COLUMNS = ", ".join(LogEntry._fields)


@dataclass(frozen=True)
class LogFilter:
    """The conditions that an entry must meet. An empty field matches every entry."""

    event: str | None = None
    key_name: str | None = None
    adapter: str | None = None
    reason: str | None = None  # matches any substring
    since: str | None = None
    source_ids: frozenset[str] | None = None  # matches the entries that list one of these


def insert_entry(
    connection: sqlite3.Connection,
    event: EventType,
    reason: str,
    key_name: str | None = None,
    adapter: str | None = None,
    probability: float | None = None,
) -> int:
    """Add an entry in the caller's transaction, so that both commit together. Return its id."""
    cursor = connection.execute(
        f"INSERT INTO access_log ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?)",
        LogEntry(now(), event, key_name, adapter, probability, reason),
    )
    assert cursor.lastrowid is not None
    return cursor.lastrowid


def log_sources(path: Path, key_name: str | None, adapter: str, source_ids: Iterable[str]) -> None:
    """Log the records or documents that a key's answer was shown, by their opaque ids."""
    with transaction(path, write=True) as connection:
        insert_entry(connection, "source", " ".join(dict.fromkeys(source_ids)), key_name, adapter)


def log_gate_event(path: Path, reason: str) -> None:
    with transaction(path, write=True) as connection:
        insert_entry(connection, "gate", reason)


def log_adapter_event(path: Path, adapter: str, reason: str) -> None:
    with transaction(path, write=True) as connection:
        insert_entry(connection, "adapter", reason, adapter=adapter)


def log_sealing_event(path: Path, reason: str) -> None:
    """Log an event about the sealing secret, which concerns every adapter."""
    with transaction(path, write=True) as connection:
        insert_entry(connection, "adapter", reason)


def log_audit_event(path: Path, adapter: str, reason: str) -> None:
    with transaction(path, write=True) as connection:
        insert_entry(connection, "audit", reason, adapter=adapter)


def read_entries(path: Path, log_filter: LogFilter) -> Iterator[LogEntry]:
    """Yield the entries that match a filter, newest first.

    Each page is read in a transaction of its own, so that a slow reader never blocks a request.
    """
    source_ids = log_filter.source_ids
    conditions = {
        "event = ?": log_filter.event or ("source" if source_ids else None),
        "key_name = ? COLLATE NOCASE": log_filter.key_name,
        "adapter = ? COLLATE NOCASE": log_filter.adapter,
        "instr(lower(reason), lower(?))": log_filter.reason,
        "time >= ?": log_filter.since,
    }
    active_conditions = {
        sql: replace_surrogates(value) for sql, value in conditions.items() if value
    }
    where = " AND ".join(["id < ?", *active_conditions])
    query = (
        f"SELECT id, {_COLUMNS} FROM access_log WHERE {where} ORDER BY id DESC LIMIT {_PAGE_SIZE}"
    )
    before_id = _MAX_ROW_ID
    while True:
        with transaction(path) as connection:
            rows = connection.execute(query, (before_id, *active_conditions.values())).fetchall()
        for row_id, *values in rows:
            entry = LogEntry(*values)
            if source_ids is None or not source_ids.isdisjoint(entry.reason.split()):
                yield entry
            before_id = row_id
        if len(rows) < _PAGE_SIZE:
            return


def write_csv(entries: Iterable[LogEntry], file: TextIO) -> None:
    """Write entries as CSV that is safe to open in a spreadsheet."""
    # Every cell is quoted, because some spreadsheets also split at semicolons.
    writer = csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writerow(LogEntry._fields)
    for entry in entries:
        writer.writerow(_escape_formula(cell) for cell in entry)


def _escape_formula(cell: object) -> object:
    """Put an apostrophe before a cell that a spreadsheet would run as a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_PREFIXES)
    return f"'{cell}" if is_formula else cell
