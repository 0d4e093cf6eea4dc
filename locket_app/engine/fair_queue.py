"""Decides which answers run, which wait, and which are refused. Imports no torch."""

import threading
from collections import Counter
from collections.abc import Callable

from locket_app.engine.answer import Answer, Order
from locket_app.errors import BusyError

MOST_A_CLIENT = 4  # running and waiting: both panes, and both again before a stop takes hold


class FairQueue:
    """A free place goes to the client with the fewest answers running, and then to the earliest."""

    def __init__(self, start: Callable[[Answer], None], places: int, most_waiting: int) -> None:
        self._start, self._places, self._most_waiting = start, places, most_waiting
        self._running: list[Answer] = []
        self._waiting: list[Answer] = []
        self._lock = threading.Lock()

    def submit(self, order: Order) -> Answer:
        answer = Answer(order, self._release)
        with self._lock:
            present = [each for each in (*self._running, *self._waiting) if not each.is_cancelled]
            own = sum(each.order.client == order.client for each in present)
            if order.client is not None and own >= MOST_A_CLIENT:
                raise BusyError(
                    f"Locket is busy with {own} of your questions. Wait for one, or stop it."
                )
            if len(present) >= self._places + self._most_waiting:
                raise BusyError("Locket is busy, and its queue is full. Try again in a moment.")
            self._waiting.append(answer)
        self._fill()
        return answer

    def cancel(self, answer: Answer) -> None:
        """One that is running ends at its next step."""
        with self._lock:
            answer.is_cancelled = True
            if answer not in self._waiting:
                return
            self._waiting.remove(answer)
        answer.end(None)

    def _release(self, answer: Answer) -> None:
        with self._lock:
            self._running = [each for each in self._running if each is not answer]
        self._fill()

    def _fill(self) -> None:
        while answer := self._next():
            try:
                self._start(answer)
            except Exception as error:
                answer.end(error)

    def _next(self) -> Answer | None:
        with self._lock:
            if not self._waiting or len(self._running) >= self._places:
                return None
            running = Counter(each.order.client for each in self._running)
            answer = min(self._waiting, key=lambda each: running[each.order.client])
            self._waiting.remove(answer)
            self._running.append(answer)
            return answer
