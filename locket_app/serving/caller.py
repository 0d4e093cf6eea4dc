"""Describes who sends a request. Imports no torch."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from locket_app.gate.key_manager import KeyManager


@dataclass(frozen=True)
class Caller:
    """What a front end knows about the sender of a request."""

    address: str | None = None  # the network address
    browser: str | None = None  # an id from a cookie that the server signed
    is_owner: bool = False
    key_manager: "KeyManager | None" = None  # a visitor's own keys and gate, if they have any
    skip_throttle: bool = False  # if set, a wrong key does not count as a guess
    # If set, decisions are not logged one by one. A stress test or an audit logs one summary.
    skip_access_log: bool = False
    # A home stores no key values, so the owner's audit presents a key by its stored digest.
    key_digest: bytes | None = field(default=None, repr=False)


# A program on this machine, such as the CLI. It is never throttled.
LOCAL_CALLER = Caller()
