"""The middleware in front of Gradio: it identifies the caller, and refuses unsafe requests."""

import hmac
import secrets
from functools import partial
from http import HTTPStatus

import anyio
import gradio as gr
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from locket_app.engine.priority import Priority
from locket_app.serving.caller import Caller
from locket_app.web.client import (
    MAX_BODY_BYTES,
    MAX_UPLOAD_BYTES,
    format_set_cookie,
    get_client_address,
    read_cookie,
)
from locket_app.web.owner import SIGN_IN_PATH, OwnerAuth
from locket_app.web.request_limits import RequestLimits
from locket_app.web.startup import Startup
from locket_app.web.status_error import StatusError

# The owner's uploads arrive in the request body, in base64 and with the files' names.
_MAX_OWNER_BODY_BYTES = 2 * MAX_UPLOAD_BYTES
_CALLER_SCOPE_KEY = "locket.caller"
# These write to disk. A deep link stores the value of every component, including the key field.
_BLOCKED_ROUTES = ("/gradio_api/deep_link", "/gradio_api/upload", "/gradio_api/process_recording")
_MAX_UNREAD_MESSAGES = 1000
# Gradio refuses everybody once its queue is full, so callers without a key may fill only a part.
_MAX_KEYLESS_QUEUED_EVENTS = 32
_POLL_SECONDS = 0.05


def get_caller(request: gr.Request) -> Caller:
    """Return the caller that the guard identified, or an anonymous one if it saw no request."""
    scope = request.request.scope if request.request else {}
    caller: Caller = scope.get(_CALLER_SCOPE_KEY, Caller(address="unknown"))
    return caller


class Guard:
    """ASGI middleware that attaches a `Caller` to every request for the page.

    It also serves the owner's sign-in, gives each new browser a signed visitor cookie, and refuses
    oversized requests and the Gradio routes that would write a key to disk.
    """

    def __init__(
        self,
        app: ASGIApp,
        owner: OwnerAuth,
        startup: Startup,
        limits: RequestLimits,
        page: gr.Blocks,
    ) -> None:
        self._app = app
        self._startup = startup
        self._limits = limits
        self._page = page
        self._owner = owner
        self._keyless_line = anyio.Lock()
        self._signing_key = secrets.token_bytes(32)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        connection = HTTPConnection(scope)
        visitor_id = self._read_visitor_id(connection)
        is_owner = self._owner.is_signed_in(connection)
        caller = Caller(get_client_address(connection), visitor_id, is_owner)
        service = self._startup.service
        priority = Priority.KEY_HOLDER if is_owner else Priority.KEYLESS
        if service:
            priority = service.identify_client(None, caller).priority
        try:
            receive = await self._admit(scope, receive, caller, priority)
        except ClientDisconnect:
            return
        except StatusError as error:
            await PlainTextResponse(str(error), error.status.value)(scope, receive, send)
            return
        if scope["path"] == SIGN_IN_PATH:
            response = await self._owner.handle_request(Request(scope, receive))
            await response(scope, receive, send)
            return

        scope[_CALLER_SCOPE_KEY] = caller
        if visitor_id is None:
            cookie = self._sign(secrets.token_hex(16))
            send = _add_set_cookie(send, format_set_cookie(connection, "visitor", cookie))
        if scope["method"] == "POST":
            _drop_unread_messages(self._page)
        if service and priority is not Priority.KEY_HOLDER:
            respond = partial(self._app, scope, receive)
            await self._limits.respond_in_turn(
                respond, send, service.engine.active_requests, priority
            )
        else:
            await self._app(scope, receive, send)

    async def _admit(
        self, scope: Scope, receive: Receive, caller: Caller, priority: Priority
    ) -> Receive:
        """Wait for the caller's turn, and read the body. Raise `StatusError` to refuse it."""
        if scope["path"].endswith("/queue/join") and priority is not Priority.KEY_HOLDER:
            async with self._keyless_line:
                while len(self._page._queue) >= _MAX_KEYLESS_QUEUED_EVENTS:
                    await anyio.sleep(_POLL_SECONDS)
        if service := self._startup.service:
            await self._limits.wait_for_turn(service.engine.active_requests, priority)
        if scope["path"].rstrip("/").endswith(_BLOCKED_ROUTES):
            raise StatusError("Not found", HTTPStatus.NOT_FOUND)
        max_bytes = _MAX_OWNER_BODY_BYTES if caller.is_owner else MAX_BODY_BYTES
        return await self._limits.read_body(scope, receive, priority, max_bytes)

    def _read_visitor_id(self, connection: HTTPConnection) -> str | None:
        """Return the ID in the visitor cookie, or None unless this server signed the cookie."""
        cookie = read_cookie(connection, "visitor")
        visitor_id = cookie.partition(".")[0]
        # `compare_digest` raises on text that is not ASCII.
        if cookie.isascii() and hmac.compare_digest(cookie, self._sign(visitor_id)):
            return visitor_id
        return None

    def _sign(self, visitor_id: str) -> str:
        signature = hmac.digest(self._signing_key, visitor_id.encode(), "sha256")
        return f"{visitor_id}.{signature.hex()}"


def _drop_unread_messages(page: gr.Blocks) -> None:
    """Drop the oldest sessions' results if too many pile up. Gradio keeps them until they are read.

    A browser reads its results at once, so they belong to clients that only send.
    """
    queues = list(page._queue.pending_messages_per_session.values())
    excess = sum(queue.qsize() for queue in queues) - _MAX_UNREAD_MESSAGES
    for queue in queues:
        while excess > 0 and not queue.empty():
            queue.get_nowait()
            excess -= 1


def _add_set_cookie(send: Send, header_value: str) -> Send:
    """Wrap `send` so that the response carries one more Set-Cookie header."""

    async def send_with_cookie(message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message).append("set-cookie", header_value)
        await send(message)

    return send_with_cookie
