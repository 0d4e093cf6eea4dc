"""Answers `POST /v1/chat/completions`, whole or as a stream. The bearer token is the key."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import ExitStack
from functools import partial
from http import HTTPStatus
from typing import TYPE_CHECKING, Annotated

import anyio
from fastapi import Depends, Request, Response
from fastapi.responses import JSONResponse, StreamingResponse
from starlette.requests import ClientDisconnect

from locket_app.core.errors import UnavailableError
from locket_app.core.settings import Settings
from locket_app.engine.priority import Priority
from locket_app.serving.caller import Caller
from locket_app.serving.results import Reply
from locket_app.web.api.errors import (
    format_error,
    make_error_response,
    to_public_error,
)
from locket_app.web.api.requests import parse_chat_completion_request
from locket_app.web.api.responses import (
    DONE_EVENT,
    NO_STORE_HEADERS,
    ChunkFormatter,
    format_completion,
    format_event,
)
from locket_app.web.client import get_bearer_token, get_client_address
from locket_app.web.request_limits import RequestLimits
from locket_app.web.startup import Startup

if TYPE_CHECKING:
    from locket_app.serving.chat_service import ChatService

_STARTUP_TIMEOUT_SECONDS = 120
_STARTUP_POLL_SECONDS = 0.1
# A request holds a thread while it waits for its turn, and in the queue. With these on top, a
# refusal never waits.
_SPARE_THREADS = 16
# Without X-Accel-Buffering, nginx would hold the stream back.
_STREAM_HEADERS = {**NO_STORE_HEADERS, "x-accel-buffering": "no"}


async def _provide_exit_stack() -> AsyncIterator[ExitStack]:
    """Yield a stack that FastAPI unwinds once the response is sent or the client has left."""
    with ExitStack() as exit_stack:
        yield exit_stack


class ChatCompletions:
    """The chat completion endpoint. It runs the blocking `ChatService` in worker threads."""

    def __init__(self, startup: Startup, settings: Settings, limits: RequestLimits) -> None:
        self._startup = startup
        self._limits = limits
        num_threads = 3 * settings.max_requests + _SPARE_THREADS
        # Each priority has threads of its own, which a lower one cannot use up.
        self._thread_limiters = {
            priority: anyio.CapacityLimiter(num_threads) for priority in Priority
        }

    async def create(
        self, request: Request, exit_stack: Annotated[ExitStack, Depends(_provide_exit_stack)]
    ) -> Response:
        """Answer one request. No exception escapes, since the server would log its message."""
        try:
            return await self._answer(request, exit_stack)
        except ClientDisconnect:
            return Response(status_code=HTTPStatus.BAD_REQUEST.value)  # nobody will read it
        except Exception as error:
            return make_error_response(to_public_error(error))

    async def _answer(self, request: Request, exit_stack: ExitStack) -> Response:
        key = get_bearer_token(request)
        caller = Caller(get_client_address(request))
        priority = Priority.KEYLESS
        if service := self._startup.service:
            client = await anyio.to_thread.run_sync(service.identify_client, key, caller)
            priority = client.priority
            await self._limits.wait_for_turn(service.engine.active_requests, priority)
        receive = await self._limits.read_body(request.scope, request.receive, priority)
        # FastAPI is not left to parse the body, because its validation errors quote the input.
        chat_request = parse_chat_completion_request(await Request(request.scope, receive).body())
        service = await self._wait_for_service()
        exit_stack.enter_context(service.engine.active_requests.count(priority))
        limiter = self._thread_limiters[priority]
        replies = await anyio.to_thread.run_sync(
            service.chat,
            key,
            chat_request.messages,
            chat_request.token_limit,
            chat_request.to_sampling_params(),
            caller,
            limiter=limiter,
        )
        exit_stack.callback(replies.close)  # this stops the model if the client has left

        # A refusal, such as a full queue, comes in place of the first reply. Waiting for that
        # reply before a stream begins lets the refusal have its own HTTP status.
        wait_for_reply = partial(_wait_for_reply, request, replies, limiter)
        reply = await wait_for_reply()
        if chat_request.stream:
            formatter = ChunkFormatter(include_usage=chat_request.include_usage)
            events = _stream_events(reply, wait_for_reply, formatter)
            return StreamingResponse(
                events, headers=_STREAM_HEADERS, media_type="text/event-stream"
            )
        while not reply.finish:
            reply = await wait_for_reply()
        return JSONResponse(format_completion(reply), headers=NO_STORE_HEADERS)

    async def _wait_for_service(self) -> "ChatService":
        with anyio.move_on_after(_STARTUP_TIMEOUT_SECONDS):
            while not self._startup.finished.is_set():
                await anyio.sleep(_STARTUP_POLL_SECONDS)
        if self._startup.service is None:
            cause = self._startup.error or f"{self._startup.stage}. Try again in a minute."
            raise UnavailableError(f"Locket has not started. {cause}")
        return self._startup.service


async def _stream_events(
    reply: Reply, wait_for_reply: Callable[[], Awaitable[Reply]], formatter: ChunkFormatter
) -> AsyncIterator[str]:
    """Yield the events of `reply` and all later replies. An error becomes the last event."""
    try:
        yield "".join(formatter.format_update(reply))
        while not reply.finish:
            reply = await wait_for_reply()
            yield "".join(formatter.format_update(reply))
    except ClientDisconnect:
        return
    except Exception as error:
        yield format_event(format_error(to_public_error(error)))
    else:
        yield DONE_EVENT


async def _wait_for_reply(
    request: Request, replies: Iterator[Reply], limiter: anyio.CapacityLimiter
) -> Reply:
    """Return the next reply, or raise `ClientDisconnect` if the client has left.

    A request that is still queued repeats its reply now and then, so the check keeps running.
    """
    if await request.is_disconnected():
        raise ClientDisconnect
    reply = await anyio.to_thread.run_sync(next, replies, None, limiter=limiter)
    if reply is None:
        raise UnavailableError("The answer was broken off. Try again.")
    return reply
