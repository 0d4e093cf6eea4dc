"""One answer under way: written by whatever generates it, and followed by its caller."""

import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

from locket_app.messages import Message

if TYPE_CHECKING:
    from locket_app.engine.library import Adapter

Finish = Literal["stop", "length"]

_PATIENCE_SECONDS = 0.1


@dataclass(frozen=True)
class Order:
    adapter: "Adapter"
    prompt: list[int] = field(repr=False)
    max_tokens: int
    messages: list[Message] = field(default_factory=list, repr=False)  # that the prompt is of
    client: str | None = None  # whom the queue is fair to; None for this machine's own programs
    scope: bytes = field(default=b"", repr=False)  # nothing is reused from another scope


@dataclass(frozen=True)
class SoFar:
    text: str = ""
    tokens: int = 0
    first_at: float | None = None  # by `time.perf_counter`
    latest_at: float | None = None
    finish: Finish | None = None


class Answer:
    def __init__(self, order: Order, on_end: Callable[["Answer"], None]) -> None:
        self.order, self._on_end = order, on_end
        self.is_cancelled = self._has_ended = False
        self._so_far, self._changed = SoFar(), threading.Condition()
        self._error: Exception | None = None

    def write(self, text: str, tokens: int) -> None:
        now = time.perf_counter()
        with self._changed:
            self._so_far = SoFar(text, tokens, self._so_far.first_at or now, now)
            self._changed.notify_all()

    def end(self, outcome: Finish | Exception | None) -> None:
        """With None if it was cancelled. Only the first call counts."""
        with self._changed:
            if self._has_ended:
                return
            self._has_ended = True
            if isinstance(outcome, Exception):
                self._error = outcome
            else:
                self._so_far = replace(self._so_far, finish=outcome)
            self._changed.notify_all()
        self._on_end(self)

    def follow(self) -> Iterator[SoFar]:
        """At each change, and now and then while there is none, so that the caller can stop."""
        seen = SoFar()
        while True:
            with self._changed:
                if self._so_far == seen and not self._has_ended:
                    self._changed.wait(_PATIENCE_SECONDS)
                seen, has_ended = self._so_far, self._has_ended
            if has_ended and self._error:
                raise self._error
            yield seen
            if has_ended:
                return
