"""Bounds what requests to the page and the API cost, before any handler sees them."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext
from http import HTTPStatus

import anyio
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from locket_app.engine.priority import ActiveRequests, Priority, TimeShare
from locket_app.web.client import MAX_BODY_BYTES
from locket_app.web.status_error import StatusError

# While a higher priority is served, the others may send 200 requests at once, and then 20 a second.
_SECONDS_PER_REQUEST = 0.005
_OUTRANKED_SHARE = 0.1
_OUTRANKED_BURST_SECONDS = 1
_POLL_SECONDS = 0.05
_COSTLY_SECONDS = 0.03  # a quicker response may only have waited for other threads
_MAX_TURN_SECONDS = 1  # a route that waits for something must not hold up the others

# A large body is held in memory and parsed, so callers without a private key share a bandwidth.
_SMALL_BODY_BYTES = 16_000
_SHARED_BYTES_PER_SECOND = 1_000_000
_MAX_WAIT_SECONDS = 10
_BODY_TIMEOUT_SECONDS = 20


class RequestLimits:
    """The limits that the page and the API share. Use it on the server's event loop."""

    def __init__(self) -> None:
        self._time_share: TimeShare | None = None  # made once the service has started
        self._bandwidth_free_at = 0.0
        self._turns = {priority: asyncio.Semaphore() for priority in Priority}

    async def wait_for_turn(self, active: ActiveRequests, priority: Priority) -> None:
        """Hold a request back while a flood of its priority would slow a higher one down."""
        time_share = await self._wait_for_credit(active, priority)
        time_share.charge(priority, _SECONDS_PER_REQUEST)

    async def respond_in_turn(
        self,
        respond: Callable[[Send], Awaitable[None]],
        send: Send,
        active: ActiveRequests,
        priority: Priority,
    ) -> None:
        """Prepare one response of a priority at a time, and charge a costly one its real cost.

        Rendering the page or compressing a script takes as long as dozens of ordinary requests.
        """
        turn = self._turns[priority]
        await turn.acquire()
        has_turn = True

        def end_turn() -> None:
            nonlocal has_turn
            if has_turn:
                has_turn = False
                turn.release()

        async def send_and_charge(message: Message) -> None:
            if has_turn and (seconds := time.monotonic() - start_time) > _COSTLY_SECONDS:
                time_share.charge(priority, seconds)
            end_turn()
            cpu_time = time.thread_time()
            await send(message)
            time_share.charge(priority, min(time.thread_time() - cpu_time, _MAX_TURN_SECONDS))

        try:
            time_share = await self._wait_for_credit(active, priority)
            start_time = time.monotonic()
            asyncio.get_running_loop().call_later(_MAX_TURN_SECONDS, end_turn)
            await respond(send_and_charge)
        finally:
            end_turn()

    async def read_body(
        self, scope: Scope, receive: Receive, priority: Priority, max_bytes: int = MAX_BODY_BYTES
    ) -> Receive:
        """Read a whole body within the limits, and return a `receive` that gives it again."""
        declared_bytes = int(Headers(scope=scope).get("content-length", 0))
        if declared_bytes > max_bytes:
            raise _make_size_error(max_bytes)
        messages: deque[Message] = deque()

        async def read_beyond(num_bytes: int) -> bool:
            """Read until there is more than this, and return whether there is."""
            size = sum(len(message.get("body", b"")) for message in messages)
            while size <= num_bytes and (not messages or messages[-1].get("more_body")):
                messages.append(await receive())
                if messages[-1]["type"] == "http.disconnect":
                    raise ClientDisconnect
                size += len(messages[-1].get("body", b""))
            return size > num_bytes

        if await read_beyond(_SMALL_BODY_BYTES):
            # A chunked body declares no length, so it may have any.
            shared = self._share_bandwidth(declared_bytes or max_bytes)
            async with nullcontext() if priority is Priority.KEY_HOLDER else shared:
                if await read_beyond(max_bytes):
                    raise _make_size_error(max_bytes)

        async def receive_again() -> Message:
            return messages.popleft() if messages else await receive()

        return receive_again

    async def _wait_for_credit(self, active: ActiveRequests, priority: Priority) -> TimeShare:
        if self._time_share is None:
            self._time_share = TimeShare(active, _OUTRANKED_SHARE, _OUTRANKED_BURST_SECONDS)
        while self._time_share.must_wait(priority):
            await anyio.sleep(_POLL_SECONDS)
        return self._time_share

    @asynccontextmanager
    async def _share_bandwidth(self, num_bytes: int) -> AsyncIterator[None]:
        """Wait for a turn to send this much, and allow it only so much time."""
        now = time.monotonic()
        wait_seconds = max(0, self._bandwidth_free_at - now)
        if wait_seconds > _MAX_WAIT_SECONDS:
            await anyio.sleep(1)  # or a client that retries at once would keep the server reading
            raise StatusError(
                "Locket is busy with other large requests. Try again in a moment.",
                HTTPStatus.TOO_MANY_REQUESTS,
            )
        self._bandwidth_free_at = now + wait_seconds + num_bytes / _SHARED_BYTES_PER_SECOND
        await anyio.sleep(wait_seconds)
        with anyio.move_on_after(_BODY_TIMEOUT_SECONDS) as timeout:
            yield
        if timeout.cancelled_caught:
            raise StatusError(
                "The request arrived too slowly. Send it again.", HTTPStatus.REQUEST_TIMEOUT
            )


def _make_size_error(max_bytes: int) -> StatusError:
    message = f"The request is larger than {max_bytes:,} bytes. Shorten it."
    return StatusError(message, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
