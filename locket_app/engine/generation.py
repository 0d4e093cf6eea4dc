"""A generation request, and the stream that carries its output to the caller. Imports no torch."""

import threading
import time
from collections.abc import Callable, Iterator
from contextvars import Context, copy_context
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, Protocol

from locket_app.core.messages import Message
from locket_app.engine.priority import Priority

if TYPE_CHECKING:
    from locket_app.engine.lora_manager import LoadedAdapter

FinishReason = Literal["stop", "length"]

_HEARTBEAT_SECONDS = 0.1
_MIN_TEMPERATURE = 1e-4  # dividing by a lower temperature could overflow


@dataclass(frozen=True)
class SamplingParams:
    """How tokens are sampled, and which strings end the output."""

    temperature: float = 0  # 0 is greedy
    top_p: float = 1
    seed: int | None = None
    stop: tuple[str, ...] = ()  # the output ends before the first of these
    penalize_repeats: bool = False  # an inference server ignores this
    # OpenAI's penalties on a token's logit: for each time that it was output, and for any time.
    frequency_penalty: float = 0
    presence_penalty: float = 0

    @property
    def is_greedy(self) -> bool:
        return self.temperature < _MIN_TEMPERATURE


GREEDY = SamplingParams()
GREEDY_WITH_PENALTY = SamplingParams(penalize_repeats=True)  # how the page's chats are decoded


@dataclass(frozen=True)
class GenerationRequest:
    """One prompt to complete with one adapter."""

    adapter: "LoadedAdapter"
    prompt: list[int] = field(repr=False)
    max_tokens: int
    # The conversation that `prompt` encodes. Without it, the prefix cache keeps nothing.
    messages: list[Message] = field(default_factory=list, repr=False)
    # Whom the queue is fair to. None stands for programs on this machine.
    client: str | None = None
    # Requests with different salts never share a KV cache.
    cache_salt: bytes = field(default=b"", repr=False)
    sampling_params: SamplingParams = GREEDY
    priority: Priority = Priority.KEY_HOLDER
    # The caller's context variables, for a backend that works on another thread.
    context: Context = field(default_factory=copy_context, repr=False, compare=False)

    @property
    def max_total_tokens(self) -> int:
        """The most tokens that its KV cache can come to hold."""
        return len(self.prompt) + self.max_tokens


@dataclass(frozen=True)
class RequestOutput:
    """All that a request has generated so far. Times come from `time.perf_counter`."""

    text: str = ""
    num_tokens: int = 0
    first_token_time: float | None = None
    last_token_time: float | None = None
    finish_reason: FinishReason | None = None


class OutputStream:
    """Carries one request's output from the thread that generates it to the caller's thread."""

    def __init__(
        self, request: GenerationRequest, on_end: Callable[["OutputStream"], None]
    ) -> None:
        self.request = request
        self.is_cancelled = False
        self._on_end = on_end
        self._changed = threading.Condition()
        self._output = RequestOutput()
        self._full_text = ""  # including an ending that is held back as a possible stop string
        self._has_ended = False
        self._error: Exception | None = None

    def write(self, text: str, num_tokens: int) -> bool:
        """Publish the whole text so far, and return whether it contains a stop string.

        If it does, the text is cut there, and the writer must call `end`.
        """
        now = time.perf_counter()
        stop_strings = self.request.sampling_params.stop
        stop_positions = [text.index(stop) for stop in stop_strings if stop in text]
        with self._changed:
            if stop_positions:
                self._full_text = text[: min(stop_positions)]
                visible_text = self._full_text
            else:
                self._full_text = text
                visible_text = _strip_partial_stop_string(text, stop_strings)
            first_token_time = self._output.first_token_time or now
            self._output = RequestOutput(visible_text, num_tokens, first_token_time, now)
            self._changed.notify_all()
        return bool(stop_positions)

    def end(self, outcome: FinishReason | Exception | None) -> None:
        """End the stream with a finish reason, an error, or None if it was cancelled.

        Only the first call has an effect.
        """
        with self._changed:
            if self._has_ended:
                return
            self._has_ended = True
            if isinstance(outcome, Exception):
                self._error = outcome
            else:
                self._output = replace(self._output, text=self._full_text, finish_reason=outcome)
            self._changed.notify_all()
        self._on_end(self)

    def iter_outputs(self) -> Iterator[RequestOutput]:
        """Yield the output whenever it changes, until it ends. Raise the writer's error, if any.

        An unchanged output is repeated at short intervals, so that the caller can stop waiting.
        """
        output = RequestOutput()
        while True:
            with self._changed:
                if self._output == output and not self._has_ended:
                    self._changed.wait(_HEARTBEAT_SECONDS)
                output = self._output
                has_ended = self._has_ended
            if has_ended and self._error:
                raise self._error
            yield output
            if has_ended:
                return


class GenerationBackend(Protocol):
    """Generates outputs in place of the built-in engine."""

    description: str

    def start(self, stream: OutputStream) -> None:
        """Start writing to the stream, and return without waiting."""


def _strip_partial_stop_string(text: str, stop_strings: tuple[str, ...]) -> str:
    """Remove the longest ending of the text that could still grow into a stop string."""
    max_stop_length = max(map(len, stop_strings), default=0)
    for position in range(max(0, len(text) - max_stop_length), len(text)):
        ending = text[position:]
        if any(stop.startswith(ending) for stop in stop_strings):
            return text[:position]
    return text
