"""Formats errors as OpenAI's error object, with the matching HTTP status."""

import logging
from http import HTTPStatus
from typing import Any

from fastapi.responses import JSONResponse

from locket_app.core.errors import BusyError, InputError, LocketError, TooLongError
from locket_app.core.redaction import redact_keys
from locket_app.store.keys.throttle import RateLimitError
from locket_app.web.api.requests import FieldError
from locket_app.web.api.responses import NO_STORE_HEADERS
from locket_app.web.status_error import StatusError

_log = logging.getLogger(__name__)
_RETRY_SECONDS_WHEN_BUSY = 1


def to_public_error(error: Exception) -> LocketError:
    """Return an error that is safe to show to the caller.

    The message of an unexpected exception may quote a key, so only its type is logged and shown.
    """
    if isinstance(error, LocketError):
        return error
    error_type = type(error).__name__
    _log.error("An API request failed (%s)", error_type)
    message = f"Locket failed ({error_type}). Try again."
    return StatusError(message, HTTPStatus.INTERNAL_SERVER_ERROR)


def format_error(error: LocketError) -> dict[str, Any]:
    """Return OpenAI's error object."""
    status = _choose_status(error)
    error_type = "invalid_request_error"
    param = None
    code = None
    if isinstance(error, FieldError):
        param = error.param
        code = error.code
    elif isinstance(error, TooLongError):
        param = "messages"
        code = "context_length_exceeded"
    elif status == HTTPStatus.TOO_MANY_REQUESTS:
        error_type = "rate_limit_error"
        code = "rate_limit_exceeded"
    elif status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        error_type = "server_error"
    message = redact_keys(str(error))
    return {"error": {"message": message, "type": error_type, "param": param, "code": code}}


def make_error_response(error: LocketError) -> JSONResponse:
    """Return the error in OpenAI's shape, with the HTTP status that fits it."""
    status = _choose_status(error)
    headers = dict(NO_STORE_HEADERS)
    if status == HTTPStatus.TOO_MANY_REQUESTS:
        seconds = (
            error.retry_after_seconds
            if isinstance(error, RateLimitError)
            else _RETRY_SECONDS_WHEN_BUSY
        )
        headers["retry-after"] = str(seconds)
    return JSONResponse(format_error(error), status.value, headers)


def _choose_status(error: LocketError) -> HTTPStatus:
    if isinstance(error, StatusError):
        return error.status
    if isinstance(error, BusyError | RateLimitError):
        return HTTPStatus.TOO_MANY_REQUESTS
    if isinstance(error, InputError):
        return HTTPStatus.BAD_REQUEST
    return HTTPStatus.SERVICE_UNAVAILABLE
