"""Validates the body of an OpenAI chat completion request.

A demand that Locket cannot meet is refused by name, and a mere offer or hint is ignored. Pydantic's
errors quote the input, which may hold a key, so each is replaced by a message of ours.
"""

import json
import re
from typing import Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PositiveInt,
    StrictStr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticCustomError

from locket_app.core.errors import InputError
from locket_app.core.settings import MAX_ANSWER_TOKENS
from locket_app.engine.generation import SamplingParams
from locket_app.serving.request import (
    MAX_MESSAGES,
    parse_request,
    parse_sampling_params,
    require_question,
)

# An answer that disregards these is still a valid one. A model need not call the tools that it is
# offered, unless `tool_choice` says so. `model` never selects an adapter.
_IGNORED_FIELDS = {
    "model",
    "user",
    "metadata",
    "service_tier",
    "safety_identifier",
    "parallel_tool_calls",
    "prompt_cache_key",
    "prompt_cache_retention",
    "store",
    "tools",
    "functions",
    "reasoning_effort",
    "verbosity",
    "prediction",
}
# Unsupported features. Clients often send them switched off, so these values are accepted.
_NO_OP_VALUES: dict[str, tuple[Any, ...]] = {
    "n": (1,),
    "min_p": (0,),
    "logit_bias": ({},),
    "logprobs": (False,),
    "top_logprobs": (0,),
    "tool_choice": ("none", "auto"),
    "function_call": ("none", "auto"),
    "response_format": ({"type": "text"},),
    "modalities": (["text"],),
}
# An error quotes an unknown field only if its name looks like this. Any other name may be a key.
_QUOTABLE_FIELD_NAME = re.compile(r"[a-z]{1,16}(_[a-z]{1,16}){0,3}")
_OWN_ERROR_TYPE = "locket"  # marks a validation error whose message is ours, and safe to show
_TYPE_ERROR_MESSAGES = {
    "max_tokens": "max_tokens must be a whole number, from 1 up.",
    "stream": "stream must be true or false.",
    "stream_options": 'stream_options must be like {"include_usage": true}.',
    "messages": 'messages must be a list of {"role", "content"}.',
}


class FieldError(InputError):
    """An error in one field. `param` and `code` go into OpenAI's error object."""

    def __init__(self, message: str, param: str | None, code: str | None = None) -> None:
        super().__init__(message)
        self.param = param
        self.code = code


class _TextPart(BaseModel):
    type: Literal["text"]
    text: StrictStr


class ChatCompletionRequest(BaseModel):
    """The fields of a chat completion request that Locket acts on, under OpenAI's names."""

    # Strict mode keeps `true` and "12" from passing as numbers.
    model_config = ConfigDict(strict=True, frozen=True, hide_input_in_errors=True)

    max_tokens: PositiveInt | None = None
    max_completion_tokens: PositiveInt | None = None
    stream: bool = False
    stream_options: dict[Any, Any] = {}
    messages: list[Any] = Field(repr=False)  # in Locket's own format, once validated
    # `parse_sampling_params` validates these, by the same rules as for the Python API.
    temperature: Any = None
    top_p: Any = None
    seed: Any = None
    stop: Any = None
    frequency_penalty: Any = None
    presence_penalty: Any = None

    @property
    def token_limit(self) -> int | None:
        """The smaller of the two limits, or None if the request gives neither."""
        limits = [limit for limit in (self.max_tokens, self.max_completion_tokens) if limit]
        if not limits:
            return None
        # Clients ask for thousands of tokens by default, so a large limit is capped, not refused.
        # The finish reason says whether the answer was cut.
        return min(*limits, MAX_ANSWER_TOKENS)

    @property
    def include_usage(self) -> bool:
        return self.stream_options.get("include_usage") is True

    def to_sampling_params(self) -> SamplingParams:
        return parse_sampling_params(
            self.temperature,
            self.top_p,
            self.seed,
            self.stop,
            self.frequency_penalty,
            self.presence_penalty,
        )

    @model_validator(mode="before")
    @classmethod
    def _keep_supported_fields(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """Drop nulls and fields that have no effect, and refuse any other unknown field."""
        supported = {}
        for name, value in fields.items():
            if value is None or name in _IGNORED_FIELDS or value in _NO_OP_VALUES.get(name, ()):
                continue
            if name not in cls.model_fields:
                raise _make_unsupported_field_error(name)
            supported[name] = value
        return supported

    @field_validator("messages")
    @classmethod
    def _convert_messages(cls, messages: list[Any]) -> list[Any]:
        """Convert the messages to Locket's format, and check them before any wait for the model."""
        try:
            if len(messages) <= MAX_MESSAGES:  # `parse_request` refuses a longer list
                messages = [
                    _convert_message(message, number)
                    for number, message in enumerate(messages, start=1)
                ]
            require_question(parse_request(None, messages))
        except InputError as error:
            raise PydanticCustomError(_OWN_ERROR_TYPE, str(error)) from None
        return messages

    @model_validator(mode="after")
    def _check_sampling_params(self) -> Self:
        self.to_sampling_params()
        return self


def parse_chat_completion_request(body: bytes) -> ChatCompletionRequest:
    """Parse and validate a request body. Raise an `InputError` that quotes no value from it."""
    try:
        # Unlike pydantic's parser, `json` accepts a byte-order mark and UTF-16.
        fields = json.loads(body, parse_float=_parse_number)
    except (ValueError, RecursionError):
        raise InputError("The body is not valid JSON. Send one object, in UTF-8.") from None
    if not isinstance(fields, dict):
        raise InputError('The body must be a JSON object, with "messages" in it.')
    try:
        return ChatCompletionRequest.model_validate(fields)
    except ValidationError as error:
        raise _to_field_error(error) from None


def _parse_number(text: str) -> int | float:
    """Parse a JSON float, as an int if it is whole. Some languages write 12 as 12.0."""
    number = float(text)
    return int(number) if number.is_integer() else number


def _to_field_error(error: ValidationError) -> FieldError:
    """Describe the first problem that pydantic found, without quoting the input."""
    problem = error.errors(include_input=False)[0]
    param = str(problem["loc"][0])
    if param == "max_completion_tokens":  # OpenAI's newer name for the same limit
        param = "max_tokens"
    if problem["type"] == _OWN_ERROR_TYPE:
        return FieldError(problem["msg"], param)
    return FieldError(_TYPE_ERROR_MESSAGES[param], param)


def _make_unsupported_field_error(name: str) -> FieldError:
    param = name if _QUOTABLE_FIELD_NAME.fullmatch(name) else None
    fix = "Leave it out"
    if name in _NO_OP_VALUES:
        fix += f", or send {json.dumps(_NO_OP_VALUES[name][0])}"
    message = f"Locket does not support {param or 'one of the fields'}. {fix}."
    return FieldError(message, param, "unsupported_parameter")


def _convert_message(message: Any, number: int) -> Any:
    """Map the role `developer` to `system`, join content parts, and refuse tool messages."""
    if not isinstance(message, dict):
        return message  # `parse_request` explains what is wrong with it
    role = message.get("role")
    if role in ("tool", "function") or message.get("tool_calls") or message.get("function_call"):
        raise InputError(f"Message {number} is a tool's call or result. Locket has no tools.")
    content = message.get("content")
    if isinstance(content, list):
        content = _join_text_parts(content, number)
    return {"role": "system" if role == "developer" else role, "content": content}


def _join_text_parts(parts: list[Any], message_number: int) -> str:
    try:
        return "\n".join(_TextPart.model_validate(part).text for part in parts)
    except ValidationError:
        raise InputError(
            f"Message {message_number} has a part that is not text. Locket reads no images, audio "
            'or files: send only {"type": "text", "text": "..."}.'
        ) from None
