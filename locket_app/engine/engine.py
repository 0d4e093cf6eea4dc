"""Generates with one adapter over the one base. Knows nothing of keys."""

import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from locket_app.engine.base import Base
from locket_app.engine.decoding import decode_steps
from locket_app.engine.hardware import explain_out_of_memory
from locket_app.engine.library import Adapter, AdapterLibrary
from locket_app.errors import InputError
from locket_app.messages import Message

T = TypeVar("T")

_QUIET_SECONDS = 0.5  # with no token for this long, nobody is being answered


@dataclass(frozen=True)
class Prompt:
    tokens: list[int]
    dropped_messages: int  # the oldest, which did not fit


class Engine:
    def __init__(self, base: Base, adapters: Path) -> None:
        self.base = base
        self.library = AdapterLibrary(base, adapters)
        # One thread runs every forward pass, in order of arrival. Callers take turns a token at
        # a time, and do not fight over the cores.
        self._worker = ThreadPoolExecutor(max_workers=1, thread_name_prefix="locket-engine")
        self._last_token_at = self._answers_turn_ends_at = 0.0

    def run(self, work: Callable[[], T]) -> T:
        with explain_out_of_memory():
            return self._worker.submit(work).result()

    def run_in_background(self, work: Callable[[], T]) -> T:
        """For a short piece of a long job. While anyone is answered, it gets half the time."""
        while time.monotonic() < min(
            self._answers_turn_ends_at, self._last_token_at + _QUIET_SECONDS
        ):
            time.sleep(0.01)

        def timed() -> T:
            started = time.monotonic()
            result = work()
            self._answers_turn_ends_at = 2 * time.monotonic() - started
            self._last_token_at += time.monotonic() - started  # holding an answer up is no quiet
            return result

        return self.run(timed)

    def prompt(self, messages: Sequence[Message], limit: int) -> Prompt:
        """The system messages and as many of the latest turns as fit in `limit` tokens."""
        # On the worker too: encoding sets options on the one shared tokenizer.
        return self.run(lambda: self._fit(messages, limit))

    def _fit(self, messages: Sequence[Message], limit: int) -> Prompt:
        system = [message for message in messages if message["role"] == "system"]
        turns = [message for message in messages if message["role"] != "system"]
        starts = [index for index, turn in enumerate(turns) if turn["role"] == "user" or index == 0]
        fitting = None
        for start in reversed(starts):
            tokens = self.base.encode_prompt([*system, *turns[start:]])
            if len(tokens) > limit:
                break
            fitting = Prompt(tokens, start)
        if fitting is None:
            raise InputError(
                f"The message is too long: with the chat template it takes {len(tokens):,} tokens, "
                f"and the limit is {limit:,}. Shorten it."
            )
        return fitting

    def generate(
        self, adapter: Adapter, prompt: Prompt, max_tokens: int
    ) -> Generator[int | None, None, None]:
        """Yields each token, or None while a long prompt is read. It works only while pulled."""
        steps = decode_steps(adapter.model, [prompt.tokens], self.base.stop_tokens, max_tokens)
        self._last_token_at = time.monotonic()
        while (step := self.run(lambda: next(steps, None))) is not None:
            self._last_token_at = time.monotonic()
            yield step.get(0)
