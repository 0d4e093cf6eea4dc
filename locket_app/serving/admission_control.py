"""Ranks callers, and bounds the work that is done for a request before it reaches the queue.

That work is searching its text for keys, running the gate, logging and tokenising.
"""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from weakref import WeakValueDictionary

from cachetools import TTLCache

from locket_app.core.errors import BusyError
from locket_app.engine.fair_queue import QUEUE_IS_FULL
from locket_app.engine.priority import POLL_SECONDS, ActiveRequests, Priority, TimeShare
from locket_app.serving.caller import Caller
from locket_app.store.keys.key_store import StoredKey

_REMEMBERED_BROWSERS = 10_000
_REMEMBERED_SECONDS = 600


@dataclass(frozen=True)
class Client:
    """Whose share of the service a request counts against."""

    name: str | None = None  # None stands for programs on this machine
    priority: Priority = Priority.KEY_HOLDER


class AdmissionControl:
    """Gives each request a priority and a turn. It is safe to call from many threads."""

    def __init__(self, active: ActiveRequests, time_share: TimeShare, max_waiting: int) -> None:
        """`max_waiting` requests of one client may wait for their turn, and twice that in all."""
        self.active = active
        self._time_share = time_share
        self._max_waiting = max_waiting
        self._lock = threading.Lock()
        self._browsers: TTLCache[str, Client] = TTLCache(_REMEMBERED_BROWSERS, _REMEMBERED_SECONDS)
        self._waiting: dict[Priority, Counter[str | None]] = {
            priority: Counter() for priority in Priority
        }
        self._turn_locks: WeakValueDictionary[Client | Priority, threading.Semaphore] = (
            WeakValueDictionary()
        )

    def identify(self, caller: Caller, live_key: StoredKey | None) -> Client:
        """Return the client of a request with this live key of the home's, or with none.

        A browser keeps its key's rank for a while. The page's other pane has no key, and its other
        requests have the key in their body, which is read only after their turn has come.
        """
        sender = caller.browser or caller.address
        if sender is None or caller.is_owner:
            return Client(sender)
        if live_key is None:
            client = Client(sender, Priority.KEYLESS)
        elif live_key.only_content:  # a demo key has many holders, who each get a share
            client = Client(f"{sender} with key {live_key.name}", Priority.DEMO_KEY)
        else:
            client = Client(f"key {live_key.name}")
        if caller.browser is None:
            return client
        with self._lock:
            remembered = self._browsers.get(caller.browser, client)
            if live_key and client.priority <= remembered.priority:
                self._browsers[caller.browser] = remembered = client
        return remembered

    @contextmanager
    def take_turn(self, client: Client) -> Iterator[Callable[[], None]]:
        """Wait until work may be done for a client. Yield a function to call between its steps.

        A key holder never waits. Other clients take turns, one request at a time.
        """
        with self.active.count(client.priority):
            if client.priority is Priority.KEY_HOLDER:
                yield lambda: None
                return
            with self._wait_in_line(client):
                resumed_at = time.monotonic()

                def pause() -> None:
                    nonlocal resumed_at
                    self._time_share.charge(client.priority, time.monotonic() - resumed_at)
                    while self._time_share.must_wait(client.priority):
                        time.sleep(POLL_SECONDS)
                    resumed_at = time.monotonic()

                pause()
                try:
                    yield pause
                finally:
                    self._time_share.charge(client.priority, time.monotonic() - resumed_at)

    @contextmanager
    def _wait_in_line(self, client: Client) -> Iterator[None]:
        waiting = self._waiting[client.priority]
        with self._lock:
            if waiting[client.name] + waiting.total() >= 2 * self._max_waiting:
                raise BusyError(QUEUE_IS_FULL)
            waiting[client.name] += 1
            # With a lock of its own first, a client has only one request in the common line.
            own_lock = self._turn_locks.setdefault(client, threading.Semaphore())
            common_lock = self._turn_locks.setdefault(client.priority, threading.Semaphore())
        try:
            with own_lock, common_lock:
                yield
        finally:
            with self._lock:
                waiting -= Counter([client.name])  # in place, and it drops a count of zero
