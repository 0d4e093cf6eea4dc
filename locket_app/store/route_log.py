"""Writes requests to the access log: with their outcome, folded in a flood, and not for ever."""

import sqlite3
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path

from cachetools import TTLCache

from locket_app.store.access_log import insert_entry
from locket_app.store.database import transaction
from locket_app.store.keys.throttle import RateLimitError, Throttle
from locket_app.store.times import now

# Requests that anybody can send get this many entries in a burst, and then one in each interval.
_BURST_ENTRIES = 300
_INTERVAL_SECONDS = 10
_FOLD_SECONDS = 60
_MAX_OPEN_FOLDS = 1000
_PRUNING_INTERVAL_SECONDS = 3600
_PRUNED_AT_ONCE = 5000  # so that no request waits long for the database

# Ids rise with time, so the inner search stops at the first entry that is recent enough.
_PRUNE = f"""
DELETE FROM access_log WHERE id IN (
    SELECT id FROM access_log
    WHERE event IN ('route', 'source') AND time < :cutoff
        AND id < (SELECT id FROM access_log WHERE time >= :cutoff ORDER BY id LIMIT 1)
    LIMIT {_PRUNED_AT_ONCE}
)
"""


@dataclass(frozen=True)
class RouteEvent:
    """What happened to one request. `adapter` is None if it was refused."""

    database: Path
    key_name: str | None
    adapter: str | None
    reason: str


@dataclass
class _Entry:
    row_id: int
    count: int  # of the requests that it stands for


@dataclass(frozen=True)
class LoggedRoute:
    """A request and its entry, which is corrected if the request is refused after all."""

    event: RouteEvent
    entry: _Entry


class RouteLog:
    """Every request is on disk before it is answered. It is safe to call from many threads."""

    def __init__(
        self, retention_days: int | None, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._retention_days = retention_days
        self._clock = clock
        self._throttle = Throttle("requests", _BURST_ENTRIES, _INTERVAL_SECONDS, clock)
        self._folds: TTLCache[RouteEvent, _Entry] = TTLCache(_MAX_OPEN_FOLDS, _FOLD_SECONDS, clock)
        self._next_pruning: dict[Path, float] = {}
        self._lock = threading.Lock()

    def add(self, event: RouteEvent, probability: float | None, *, may_fold: bool) -> LoggedRoute:
        """Log a request. In a flood, `may_fold` lets one entry count a minute's equal requests."""
        with self._lock, transaction(event.database, write=True) as connection:
            logged = self._add(connection, event, probability, may_fold)
            self._prune_if_due(connection, event.database)
            return logged

    def mark_refused(self, logged: LoggedRoute, cause: str, *, may_fold: bool) -> None:
        """Replace a request's entry with one that names no adapter, and says why."""
        event = logged.event
        refusal = replace(event, adapter=None, reason=f"{event.reason}, refused as {cause}")
        with self._lock, transaction(event.database, write=True) as connection:
            self._add(connection, refusal, None, may_fold)
            self._change_count(connection, event, logged.entry, -1)

    def _add(
        self,
        connection: sqlite3.Connection,
        event: RouteEvent,
        probability: float | None,
        may_fold: bool,
    ) -> LoggedRoute:
        is_folded = may_fold and self._is_flood(event.database)
        entry = self._folds.get(event) if is_folded else None
        if entry and entry.count:
            self._change_count(connection, event, entry, 1)
            return LoggedRoute(event, entry)
        row_id = insert_entry(
            connection, "route", event.reason, event.key_name, event.adapter, probability
        )
        entry = _Entry(row_id, count=1)
        if is_folded:
            self._folds[event] = entry
        return LoggedRoute(event, entry)

    def _is_flood(self, database: Path) -> bool:
        try:
            self._throttle.record_failure(str(database))
        except RateLimitError:
            return True
        return False

    def _change_count(
        self, connection: sqlite3.Connection, event: RouteEvent, entry: _Entry, change: int
    ) -> None:
        count = entry.count + change
        if count:
            reason = f"{event.reason} ({count} requests)" if count > 1 else event.reason
            connection.execute(
                "UPDATE access_log SET reason = ? WHERE id = ?", (reason, entry.row_id)
            )
        else:
            connection.execute("DELETE FROM access_log WHERE id = ?", (entry.row_id,))
        entry.count = count

    def _prune_if_due(self, connection: sqlite3.Connection, database: Path) -> None:
        """Delete old entries about requests. Those about keys, gates and adapters stay."""
        if not self._retention_days or self._clock() < self._next_pruning.get(database, 0):
            return
        cutoff = now(-timedelta(days=self._retention_days))
        if connection.execute(_PRUNE, {"cutoff": cutoff}).rowcount < _PRUNED_AT_ONCE:
            self._next_pruning[database] = self._clock() + _PRUNING_INTERVAL_SECONDS
