"""Stands between the network and Gradio: issues the visitor's cookie, refuses some requests."""

import hmac
import secrets

import gradio as gr
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 2_000_000

_VISITOR = "locket.visitor"
# Deep links write every component's value to disk, the key field's too. The page takes no files.
_CLOSED_ROUTES = ("/gradio_api/deep_link", "/gradio_api/upload", "/gradio_api/process_recording")


def visitor_of(request: gr.Request) -> str | None:
    """None unless the request carried a cookie that this server signed."""
    return request.request.scope.get(_VISITOR) if request.request else None


class Guard:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._secret = secrets.token_bytes(32)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        connection = HTTPConnection(scope)
        if refusal := _refusal(connection):
            return await refusal(scope, receive, send)
        # Browsers share cookies between ports, and two servers would overwrite each other's.
        name = f"locket_visitor_{scope['server'][1]}"
        offered = connection.cookies.get(name, "")
        visitor = offered.partition(".")[0]
        if offered.isascii() and hmac.compare_digest(offered, self._signed(visitor)):
            scope[_VISITOR] = visitor
            return await self._app(scope, receive, send)
        # A Space is shown in another site's frame, where only a partitioned cookie comes back.
        secure = "https" in (scope["scheme"], connection.headers.get("x-forwarded-proto"))
        same_site = "SameSite=None; Secure; Partitioned" if secure else "SameSite=Lax"
        cookie = f"{name}={self._signed(secrets.token_hex(16))}; Path=/; HttpOnly; {same_site}"

        async def send_with_cookie(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).append("set-cookie", cookie)
            await send(message)

        return await self._app(scope, receive, send_with_cookie)

    def _signed(self, visitor: str) -> str:
        return f"{visitor}.{hmac.digest(self._secret, visitor.encode(), 'sha256').hex()}"


def _refusal(connection: HTTPConnection) -> PlainTextResponse | None:
    if connection.scope["path"].rstrip("/").endswith(_CLOSED_ROUTES):
        return PlainTextResponse("Not found", 404)
    if int(connection.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        return PlainTextResponse(
            f"The request is larger than {MAX_BODY_BYTES:,} bytes. Shorten the message.", 413
        )
    return None
