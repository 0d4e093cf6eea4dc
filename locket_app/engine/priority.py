"""Ranks requests, so that those which anybody can send never starve a key holder's.

Python runs one thread at a time, and the model needs every core. So lower priorities must not only
queue behind a higher one, but do little of anything while it is served. Imports no torch.
"""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import IntEnum

POLL_SECONDS = 0.005

_MAX_IDLE_DEBT_SECONDS = 1


class Priority(IntEnum):
    """As in vLLM, the lowest value goes first."""

    KEY_HOLDER = 0  # also the owner, and programs on this machine
    DEMO_KEY = 1  # anybody can read the demo's keys
    KEYLESS = 2  # also wrong and ended keys, and those that a visitor has made


class ActiveRequests:
    """Counts the requests that are in progress, from their arrival to their last token."""

    def __init__(self) -> None:
        self._counts: Counter[Priority] = Counter()
        self._lock = threading.Lock()

    @contextmanager
    def count(self, priority: Priority) -> Iterator[None]:
        with self._lock:
            self._counts[priority] += 1
        try:
            yield
        finally:
            with self._lock:
                self._counts[priority] -= 1

    def outrank(self, priority: Priority) -> bool:
        """Return whether a request of a higher priority is in progress."""
        return any(self._counts[higher] for higher in Priority if higher < priority)


class TimeShare:
    """A token bucket that holds lower priorities to a share of the time while a higher is active.

    It drains even while no higher one is, so that a flood has no burst left when one arrives.
    """

    def __init__(
        self,
        active: ActiveRequests,
        share: float,
        burst_seconds: float,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._active = active
        self._share = share
        self._burst_seconds = burst_seconds
        self._clock = clock
        self._free_at = -float("inf")  # from when the bucket has credit again
        self._lock = threading.Lock()

    def must_wait(self, priority: Priority) -> bool:
        return self._clock() < self._free_at and self._active.outrank(priority)

    def charge(self, priority: Priority, seconds: float) -> None:
        """Record work that was done for a request of this priority."""
        if priority is Priority.KEY_HOLDER:
            return
        with self._lock:
            now = self._clock()
            full_at = now - self._burst_seconds / self._share
            self._free_at = max(self._free_at, full_at) + seconds / self._share
            if not self._active.outrank(priority):  # work that delayed nobody builds up no debt
                self._free_at = min(self._free_at, now + _MAX_IDLE_DEBT_SECONDS)
