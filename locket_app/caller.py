"""Who is asking, as far as a front end knows. Imports no torch."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from locket_app.keyring import Keyring


@dataclass(frozen=True)
class Caller:
    address: str | None = None
    browser: str | None = None  # from a cookie that the server signed
    is_owner: bool = False
    keyring: "Keyring | None" = None  # a visitor's own keys and gate
    rehearsal: bool = False  # the stress table's thousands of decisions get one log entry in all


LOCAL = Caller()
