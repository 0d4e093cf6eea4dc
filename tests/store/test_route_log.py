import re
import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest

from locket_app.store import route_log
from locket_app.store.access_log import LogFilter, log_sources, read_entries
from locket_app.store.route_log import RouteEvent, RouteLog
from locket_app.store.times import now


def count_requests(entries):
    counts = [re.search(r"\((\d+) requests\)", entry.reason) for entry in entries]
    return sum(int(count[1]) if count else 1 for count in counts)


def test_a_flood_is_folded_and_every_request_is_counted_once(database, monkeypatch):
    monkeypatch.setattr(route_log, "_BURST_ENTRIES", 5)
    log = RouteLog(None, clock=lambda: 0)
    for number in range(60):
        logged = log.add(RouteEvent(database, None, "masked", "no key"), 1.0, may_fold=True)
        if number % 3 == 0:
            log.mark_refused(logged, "busy", may_fold=True)
    for _ in range(4):
        log.add(RouteEvent(database, "desk", "clinic", "key and gate agreed"), 1.0, may_fold=False)

    def find(**conditions):
        return list(read_entries(database, LogFilter(**conditions)))

    assert len(find(reason="no key")) <= 7
    assert count_requests(find(adapter="masked")) == 40
    assert count_requests(find(reason="refused as busy")) == 20
    assert len(find(key_name="desk")) == 4


@pytest.mark.usefixtures("key_store")  # which logs the issue of its key
@pytest.mark.parametrize(("days", "old_events"), [(None, ["source", "route"]), (30, [])])
def test_retention_deletes_old_requests_and_keeps_key_changes(database, days, old_events):
    changes = [entry.event for entry in read_entries(database, LogFilter())]
    event = RouteEvent(database, None, "masked", "no key")
    RouteLog(None).add(event, 1.0, may_fold=False)
    log_sources(database, "desk", "shop", ["a1"])
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("UPDATE access_log SET time = ?", [now(-timedelta(days=31))])

    RouteLog(days).add(event, 1.0, may_fold=False)
    assert "key" in changes
    events = [entry.event for entry in read_entries(database, LogFilter())]
    assert events == ["route", *old_events, *changes]
