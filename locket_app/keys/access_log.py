"""Who was routed where, and every key change. Never a secret, a prompt or an answer."""

import sqlite3
from pathlib import Path

from locket_app.keys.database import now, transaction


def write_entry(
    connection: sqlite3.Connection,
    event: str,
    key_name: str | None,
    adapter: str,
    probability: float | None,
    reason: str,
) -> None:
    connection.execute(
        "INSERT INTO access_log (time, event, key_name, adapter, probability, reason) "
        "VALUES (?, ?, ?, ?, ?, ?)",
        (now(), event, key_name, adapter, probability, reason),
    )


def log_route(
    path: Path, key_name: str | None, adapter: str, probability: float, reason: str
) -> None:
    with transaction(path) as connection:
        write_entry(connection, "route", key_name, adapter, probability, reason)
