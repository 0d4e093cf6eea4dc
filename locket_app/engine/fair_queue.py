"""The request queue: decides which requests run, wait or are refused. Imports no torch."""

import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Callable

from locket_app.core.errors import BusyError
from locket_app.core.settings import MIN_CONTEXT_TOKENS
from locket_app.engine.generation import GenerationRequest, OutputStream
from locket_app.engine.priority import Priority

QUEUE_IS_FULL = "Locket is busy, and its queue is full. Try again in a moment."

_PANES = 2  # every priority may run the page's two panes together
_KEYLESS_TOKENS_PER_SLOT = 256  # an ordinary question, and an answer of the default length
# This many keyless requests count as a flood, if they wait or were shed within these seconds.
_FLOOD_REQUESTS = 4
_FLOOD_SECONDS = 3
_FLOOD_TOKENS = 1024  # the KV cache budget of all keyless requests, during a flood


class FairQueue:
    """A bounded queue that goes by priority, and is fair between the clients of one priority.

    Anybody may wait while there is room. Once it is full, a newcomer pushes out the newest request
    of a lower priority, or else of a client who has more than their share.
    """

    def __init__(
        self,
        start: Callable[[OutputStream], None],
        max_running: int,
        max_waiting: int,
        max_running_tokens: int = sys.maxsize,
    ) -> None:
        """`start` hands a request to the engine or to another backend, and must not block.

        `max_running_tokens` bounds the KV caches of the running requests of each priority.
        """
        self._start = start
        self._max_running = max_running
        self._max_waiting = max_waiting
        self._token_budgets = dict.fromkeys(Priority, max_running_tokens)
        self._token_budgets[Priority.KEYLESS] = _KEYLESS_TOKENS_PER_SLOT * max_running
        self._running: list[OutputStream] = []
        self._waiting: list[OutputStream] = []
        self._shed_times: deque[float] = deque(maxlen=_FLOOD_REQUESTS)
        self._lock = threading.RLock()

    @property
    def is_empty(self) -> bool:
        return not (self._running or self._waiting)

    @property
    def num_running(self) -> int:
        return len(self._running)

    @property
    def num_waiting(self) -> int:
        return len(self._waiting)

    def require_capacity(self, client: str | None, priority: Priority) -> None:
        """Raise `BusyError` if the queue would refuse a request from this client."""
        with self._lock:
            self._choose_request_to_drop(client, priority)

    def submit(self, request: GenerationRequest) -> OutputStream:
        """Queue the request, and return the stream of its output."""
        with self._lock:
            pushed_out = self._choose_request_to_drop(request.client, request.priority)
            stream = OutputStream(request, on_end=self._on_stream_end)
            self._waiting.append(stream)
            refused = [*filter(None, [pushed_out]), *self._shed_long_prompts()]
            self._waiting = [other for other in self._waiting if other not in refused]
        for other in refused:
            other.is_cancelled = True
            other.end(BusyError(QUEUE_IS_FULL))
        self._start_waiting_requests()
        return stream

    def cancel(self, stream: OutputStream) -> None:
        """Cancel a request. A waiting one ends at once, and a running one at its next step."""
        with self._lock:
            stream.is_cancelled = True
            if stream not in self._waiting:
                return
            self._waiting.remove(stream)
        stream.end(None)
        self._start_waiting_requests()  # smaller ones may have waited behind it

    def _choose_request_to_drop(
        self, client: str | None, priority: Priority
    ) -> OutputStream | None:
        """Return the request that must give way to a new one, if any. Raise if none will."""
        active = [stream for stream in (*self._running, *self._waiting) if not stream.is_cancelled]
        if len(active) < self._count_slots(priority) + self._max_waiting:
            return None
        counts = Counter(stream.request.client for stream in active)

        def get_rank(stream: OutputStream) -> tuple[Priority, int]:
            return stream.request.priority, counts[stream.request.client]

        last = max(reversed(self._waiting), key=get_rank, default=None)
        if last is None or get_rank(last) <= (priority, counts[client] + 1):
            raise BusyError(QUEUE_IS_FULL)
        return last

    def _is_flooded(self) -> bool:
        """Return whether many keyless requests wait, or were just shed and so no longer wait."""
        now = time.monotonic()
        num_waiting = sum(stream.request.priority is Priority.KEYLESS for stream in self._waiting)
        num_shed = sum(now - shed_time < _FLOOD_SECONDS for shed_time in self._shed_times)
        return max(num_waiting, num_shed) >= _FLOOD_REQUESTS

    def _shed_long_prompts(self) -> list[OutputStream]:
        """Return the keyless requests with long prompts, but only during a keyless flood."""
        if not self._is_flooded():
            return []
        shed = [
            stream
            for stream in (*self._running, *self._waiting)
            if stream.request.priority is Priority.KEYLESS
            and len(stream.request.prompt) > MIN_CONTEXT_TOKENS
            and not stream.is_cancelled
        ]
        self._shed_times += [time.monotonic()] * len(shed)
        return shed

    def _count_slots(self, priority: Priority) -> int:
        """Each priority leaves a slot to each higher one, which then waits for no long answer."""
        return min(self._max_running, max(_PANES, self._max_running - priority))

    def _fits(self, request: GenerationRequest) -> bool:
        """Return whether a request may start. One that is over its token budget runs alone."""
        if len(self._running) >= self._count_slots(request.priority):
            return False
        running = [stream.request for stream in self._running]
        peers = [other for other in running if other.priority is request.priority]
        tokens = sum(other.max_total_tokens for other in (request, *peers))
        budget = self._token_budgets[request.priority]
        if request.priority is Priority.KEYLESS and self._is_flooded():
            budget = min(budget, _FLOOD_TOKENS)
        return not peers or tokens <= budget

    def _on_stream_end(self, stream: OutputStream) -> None:
        if self._free_slot(stream):
            self._start_waiting_requests()

    def _free_slot(self, stream: OutputStream) -> bool:
        """Remove the stream from the running ones, and return whether it was among them."""
        with self._lock:
            was_running = stream in self._running
            if was_running:
                self._running.remove(stream)
            return was_running

    def _start_waiting_requests(self) -> None:
        while stream := self._promote_next():
            try:
                self._start(stream)
            except Exception as error:
                # Free the slot first, or `end` would recurse into this loop for each failure.
                self._free_slot(stream)
                stream.end(error)

    def _promote_next(self) -> OutputStream | None:
        """Move the next request from waiting to running and return it, if a slot is free."""
        with self._lock:
            stream = min(self._waiting, key=self._rank, default=None)
            if stream is None or not self._fits(stream.request):
                return None
            self._waiting.remove(stream)
            self._running.append(stream)
            return stream

    def _rank(self, waiting: OutputStream) -> tuple[Priority, int]:
        """Rank a waiting request by its priority, then by how many its client has running.

        The page sends one question to two panes. The second gets -1, so that both stream together.
        """
        request = waiting.request
        from_same_client = [
            stream.request for stream in self._running if stream.request.client == request.client
        ]
        if len(from_same_client) == 1 and request.messages:
            is_same_question = from_same_client[0].messages[-1:] == request.messages[-1:]
            if is_same_question:
                return request.priority, -1
        return request.priority, len(from_same_client)
