"""Validates a caller's input, and separates the key from the text. Imports no torch."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from locket_app.core.errors import InputError, TooLongError
from locket_app.core.key_format import parse_keyed_token
from locket_app.core.key_removal import count_possible_keys, remove_formatted_keys
from locket_app.core.messages import Message
from locket_app.core.settings import MAX_ANSWER_TOKENS
from locket_app.core.text_files import replace_surrogates
from locket_app.engine.generation import SamplingParams

MAX_MESSAGES = 200
MAX_CHARACTERS = 100_000
# Bounds the search for stored keys, which hashes 53 substrings for each character of a long word.
MAX_POSSIBLE_KEYS = 1_000_000
MAX_TEMPERATURE = 2
MAX_PENALTY = 2
MAX_STOP_STRINGS = 4
MAX_STOP_CHARACTERS = 200

_ROLES = ("system", "user", "assistant")


@dataclass(frozen=True)
class Request:
    """A validated chat request, before it is routed."""

    key: str | None = field(repr=False)
    messages: list[Message] = field(repr=False)  # stored keys remain until the request is admitted
    indices_with_keys: frozenset[int] = frozenset()  # the messages from which a key was removed

    @property
    def key_was_removed(self) -> bool:
        return bool(self.indices_with_keys)

    def remove_keys_with(self, clean_texts: Callable[[list[str]], list[str]]) -> "Request":
        """Return a copy whose message texts have been passed through `clean_texts`."""
        texts = clean_texts([message["content"] for message in self.messages])
        messages = [
            Message(role=message["role"], content=text)
            for message, text in zip(self.messages, texts, strict=True)
        ]
        changed = {index for index, old in enumerate(self.messages) if old != messages[index]}
        return Request(self.key, messages, self.indices_with_keys | changed)


def parse_request(key: object, messages: object) -> Request:
    """Validate a request, find its key, and remove the keys that need no store to be recognised.

    `messages` is one question, or a list of `{"role", "content"}` that ends with one. If `key` is
    blank, the paper's prefix `[KEYED_TOKEN=...]` at the start of the newest message is used.
    """
    if key is not None and not isinstance(key, str):
        raise InputError("The key must be text. Put it in quotes, or leave it out.")
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    valid_messages = _validate_messages(messages)

    key_value = (key or "").strip()
    if not key_value:
        key_value = parse_keyed_token(valid_messages[-1]["content"]) or ""
    request = Request(key_value or None, valid_messages)
    request = request.remove_keys_with(lambda texts: list(map(remove_formatted_keys, texts)))
    _require_searchable(request.messages)
    return request


def require_question(request: Request) -> None:
    """Raise if the newest message is blank."""
    if not request.messages[-1]["content"].strip():
        held_key = len(request.messages) - 1 in request.indices_with_keys
        cause = "holds only a key" if held_key else "is empty"
        raise InputError(f"The message {cause}. Type a question.")


def require_token_limit(max_tokens: object) -> None:
    # `isinstance` would accept a bool, here and in the checks below.
    if type(max_tokens) is not int or not 1 <= max_tokens <= MAX_ANSWER_TOKENS:
        raise InputError(f"max_tokens must be a whole number from 1 to {MAX_ANSWER_TOKENS}.")


def parse_sampling_params(
    temperature: Any,
    top_p: Any,
    seed: Any,
    stop: Any,
    frequency_penalty: Any = None,
    presence_penalty: Any = None,
) -> SamplingParams:
    """Validate OpenAI-style sampling arguments, any of which may be None.

    The default is greedy decoding. A `top_p` below 1 makes the default temperature 1.
    """
    _require_optional_number("temperature", temperature, 0, MAX_TEMPERATURE)
    _require_optional_number("top_p", top_p, 0, 1)
    _require_optional_number("frequency_penalty", frequency_penalty, -MAX_PENALTY, MAX_PENALTY)
    _require_optional_number("presence_penalty", presence_penalty, -MAX_PENALTY, MAX_PENALTY)
    if seed is not None and type(seed) is not int:
        raise InputError("seed must be a whole number.")
    stop_strings = _parse_stop_strings(stop)
    if top_p is None:
        top_p = 1
    if temperature is None:
        temperature = 1 if top_p < 1 else 0
    return SamplingParams(
        float(temperature),
        float(top_p),
        seed,
        stop_strings,
        frequency_penalty=float(frequency_penalty or 0),
        presence_penalty=float(presence_penalty or 0),
    )


def _require_searchable(messages: list[Message]) -> None:
    """Refuse text that would take too long to search for keys, rather than search a part of it."""
    if sum(count_possible_keys(message["content"]) for message in messages) > MAX_POSSIBLE_KEYS:
        raise TooLongError(
            "The text has too many long, unbroken runs of letters and digits to be checked for "
            "keys. Leave out encoded data or long lists of hashes."
        )


def _require_optional_number(name: str, value: Any, minimum: int, maximum: int) -> None:
    if value is None:
        return
    if type(value) not in (int, float) or not minimum <= value <= maximum:
        raise InputError(f"{name} must be a number from {minimum} to {maximum}.")


def _parse_stop_strings(stop: Any) -> tuple[str, ...]:
    """Accept None, one string or a list of strings, and drop the empty ones."""
    if stop is None:
        return ()
    strings = stop if isinstance(stop, list | tuple) else [stop]
    are_valid = all(isinstance(text, str) and len(text) <= MAX_STOP_CHARACTERS for text in strings)
    if len(strings) > MAX_STOP_STRINGS or not are_valid:
        raise InputError(
            f"stop must be a string, or a list of up to {MAX_STOP_STRINGS}, "
            f"each of at most {MAX_STOP_CHARACTERS} characters."
        )
    return tuple(text for text in strings if text)


def _validate_messages(messages: Any) -> list[Message]:
    """Return copies of the messages with only a role and a text that can be encoded as UTF-8."""
    if not isinstance(messages, list | tuple) or not messages:
        raise InputError('The messages must be a list of {"role", "content"}, with at least one.')
    if len(messages) > MAX_MESSAGES:
        raise InputError(
            f"There are {len(messages):,} messages, and the limit is {MAX_MESSAGES}. "
            "Send only the latest ones."
        )
    for number, message in enumerate(messages, start=1):
        if not isinstance(message, dict) or message.get("role") not in _ROLES:
            raise InputError(f'Message {number} needs a "role" of "system", "user" or "assistant".')
        if not isinstance(message.get("content"), str):
            raise InputError(f'Message {number} needs a "content" that is text.')
    if messages[-1]["role"] != "user":
        raise InputError('The last message must have the role "user". End with the question.')
    length = sum(len(message["content"]) for message in messages)
    if length > MAX_CHARACTERS:
        raise InputError(
            f"The text is too long: {length:,} characters, and the limit is {MAX_CHARACTERS:,}. "
            "Shorten it."
        )
    return [
        Message(role=message["role"], content=replace_surrogates(message["content"]))
        for message in messages
    ]
