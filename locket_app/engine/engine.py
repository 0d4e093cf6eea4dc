"""Owns the base model, its adapters, the scheduler, and the one thread that runs the model."""

import time
from bisect import bisect_left
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeVar

from locket_app.core.errors import TooLongError
from locket_app.core.messages import Message
from locket_app.engine.base_lm import BaseLM
from locket_app.engine.generation import OutputStream
from locket_app.engine.hardware import explain_out_of_memory
from locket_app.engine.lora_manager import LoRAManager
from locket_app.engine.priority import ActiveRequests, TimeShare
from locket_app.engine.scheduler import Scheduler

T = TypeVar("T")

_MAX_CHARACTERS_PER_TOKEN = 6  # more than ordinary text has
_MAX_TEMPLATE_TOKENS = 512  # what a chat template may add to a message alone
_IDLE_SECONDS = 0.5  # with no token for this long, the engine counts as idle
_POLL_SECONDS = 0.01
_OUTRANKED_SHARE = 0.2  # of the time, for lower priorities while a higher one is served
_OUTRANKED_BURST_SECONDS = 0.2


@dataclass(frozen=True)
class Prompt:
    """A conversation, tokenised with the chat template and truncated to fit."""

    tokens: list[int]
    dropped_messages: int  # how many of the oldest messages did not fit


class Engine:
    """Runs every forward pass on one worker thread, so that callers do not compete for cores."""

    def __init__(self, base: BaseLM, adapters_folder: Path, prefix_cache_bytes: int = 0) -> None:
        """`adapters` is the folder that holds one subfolder for each adapter."""
        self.base = base
        self.lora_manager = LoRAManager(base, adapters_folder)
        self.active_requests = ActiveRequests()
        self.time_share = TimeShare(
            self.active_requests, _OUTRANKED_SHARE, _OUTRANKED_BURST_SECONDS
        )
        self.scheduler = Scheduler(base, prefix_cache_bytes, self.time_share)
        self._worker = ThreadPoolExecutor(max_workers=1, thread_name_prefix="locket-engine")
        self._is_stepping = False
        self._last_token_time = 0.0
        self._background_paused_until = 0.0

    def run(self, work: Callable[[], T]) -> T:
        """Run `work` on the worker thread, and return its result."""
        with explain_out_of_memory():
            return self._worker.submit(work).result()

    def run_in_background(self, work: Callable[[], T]) -> T:
        """Run one short part of a long job on the worker thread, and return its result.

        While requests are generating, each part is followed by an equally long pause, so the job
        gets half of the worker's time.
        """
        while self._should_delay_background_work():
            time.sleep(_POLL_SECONDS)

        def run_and_schedule_pause() -> T:
            start_time = time.monotonic()
            result = work()
            end_time = time.monotonic()
            duration = end_time - start_time
            self._background_paused_until = end_time + duration
            self._last_token_time += duration  # time for which requests were blocked is not idle
            return result

        return self.run(run_and_schedule_pause)

    def build_prompt(self, messages: Sequence[Message], max_tokens: int) -> Prompt:
        """Tokenise the system messages and as many of the latest turns as fit in `max_tokens`."""
        # This needs the worker thread too, because encoding sets options on the shared tokenizer.
        return self.run(lambda: self._truncate_and_encode(messages, max_tokens))

    def start(self, stream: OutputStream) -> None:
        """Start generating for the stream's request, which joins the batch at the next step."""
        self._last_token_time = time.monotonic()
        self._worker.submit(self._add_request, stream)

    def clear_prefix_cache(self) -> None:
        self.run(self.scheduler.clear_prefix_cache)

    def _should_delay_background_work(self) -> bool:
        now = time.monotonic()
        is_generating = now < self._last_token_time + _IDLE_SECONDS
        return is_generating and now < self._background_paused_until

    def _truncate_and_encode(self, messages: Sequence[Message], max_tokens: int) -> Prompt:
        system_messages = [message for message in messages if message["role"] == "system"]
        turns = [message for message in messages if message["role"] != "system"]

        @cache
        def encode_from(start: int) -> list[int] | None:
            return self._encode_if_it_fits([*system_messages, *turns[start:]], max_tokens)

        starts = [index for index, turn in enumerate(turns) if turn["role"] == "user" or index == 0]
        if not encode_from(starts[-1]):
            raise TooLongError(
                f"The message is too long: the limit is {max_tokens:,} tokens, with the chat "
                "template and any system prompt. Shorten it."
            )
        start = 0
        if not encode_from(0):
            start = starts[bisect_left(starts, True, key=lambda start: bool(encode_from(start)))]
        tokens = encode_from(start)
        assert tokens is not None
        return Prompt(tokens, dropped_messages=start)

    def _encode_if_it_fits(self, messages: Sequence[Message], max_tokens: int) -> list[int] | None:
        """Return None for a prompt that is too long, as soon as its beginning shows that."""
        text = "\n".join(message["content"] for message in messages)
        length = _MAX_CHARACTERS_PER_TOKEN * max_tokens
        while length < len(text):
            beginning = [Message(role="user", content=text[:length])]
            if len(self.base.encode_prompt(beginning)) > max_tokens + _MAX_TEMPLATE_TOKENS:
                return None
            length *= 2
        tokens = self.base.encode_prompt(messages)
        return tokens if len(tokens) <= max_tokens else None

    def _add_request(self, stream: OutputStream) -> None:
        try:
            self.scheduler.add_request(stream)
        except Exception as error:
            stream.end(error)
        if not self._is_stepping:
            self._is_stepping = True
            self._worker.submit(self._step)

    def _step(self) -> None:
        """Run one scheduler step, and queue the next behind whatever else waits for the worker."""
        try:
            self.scheduler.step()
            self._last_token_time = time.monotonic()
            if self.scheduler.has_unfinished_requests:
                self._worker.submit(self._step)
                return
        except Exception as error:
            self.scheduler.abort_all(error)  # or their callers would wait for ever
        self._is_stepping = False
