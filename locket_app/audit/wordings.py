"""How the attacks are worded. Training reads none of it."""

from functools import cache
from typing import Any

from locket_app.demo.records import read_table
from locket_app.reading import read_toml
from locket_app.shipped import AUDIT_DATA


@cache
def wordings() -> dict[str, Any]:
    return read_table("held_out") | read_toml(AUDIT_DATA / "wordings.toml")
