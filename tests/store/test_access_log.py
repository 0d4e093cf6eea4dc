import csv
import io
from datetime import timedelta

import pytest

from locket_app.store.access_log import LogFilter, read_entries, write_csv
from locket_app.store.times import now
from tests.tiny import log_route


@pytest.mark.usefixtures("key_store")  # which logs the issue of its key
def test_filtered_entries_come_newest_first_across_pages(database, monkeypatch):
    monkeypatch.setattr("locket_app.store.access_log._PAGE_SIZE", 2)
    for number in range(5):  # the number is logged as the probability, to tell the entries apart
        key_name = "reception" if number % 2 else None
        log_route(database, key_name, "masked", number, "100% wrong key")

    def find(**conditions):
        return [entry.probability for entry in read_entries(database, LogFilter(**conditions))]

    assert find(event="route") == [4, 3, 2, 1, 0]
    assert find(adapter="MASKED") == [4, 3, 2, 1, 0]
    assert find(reason="%") == [4, 3, 2, 1, 0]
    assert find(key_name="reception") == [3, 1, None]
    assert find(since=now(timedelta(hours=1))) == []
    assert find(key_name="' OR 1=1 --") == []


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\uff1d1"])
def test_the_csv_export_escapes_formulas(database, name):
    log_route(database, name, "masked", 1.0, 'a ";=1" b')
    output = io.StringIO()
    write_csv(read_entries(database, LogFilter()), output)
    (row,) = csv.DictReader(io.StringIO(output.getvalue()))
    assert row["key_name"] == f"'{name}"
    assert row["reason"] == 'a ";=1" b'
