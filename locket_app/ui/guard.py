"""Stands between the network and Gradio: issues the visitor's cookie, refuses some requests."""

import hmac
import secrets
from collections.abc import Mapping

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

COOKIE = "locket_visitor"
MAX_BODY_BYTES = 2_000_000

# Deep links write every component's value to disk, the key field's too. The page takes no files.
_CLOSED_ROUTES = ("/gradio_api/deep_link", "/gradio_api/upload", "/gradio_api/process_recording")


class Visitors:
    """Issues signed cookies, so that a client cannot choose whose history it gets."""

    def __init__(self) -> None:
        self._secret = secrets.token_bytes(32)

    def issue(self) -> str:
        return self._signed(secrets.token_hex(16))

    def identify(self, cookies: Mapping[str, str]) -> str | None:
        cookie = cookies.get(COOKIE, "")
        visitor = cookie.partition(".")[0]
        return (
            visitor
            if cookie.isascii() and hmac.compare_digest(cookie, self._signed(visitor))
            else None
        )

    def _signed(self, visitor: str) -> str:
        return f"{visitor}.{hmac.digest(self._secret, visitor.encode(), 'sha256').hex()}"


class Guard:
    def __init__(self, app: ASGIApp, visitors: Visitors) -> None:
        self._app, self._visitors = app, visitors

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        connection = HTTPConnection(scope)
        if refusal := _refusal(connection):
            return await refusal(scope, receive, send)
        if self._visitors.identify(connection.cookies):
            return await self._app(scope, receive, send)
        # A Space is shown in another site's frame, where only a partitioned cookie comes back.
        secure = "https" in (scope["scheme"], connection.headers.get("x-forwarded-proto"))
        same_site = "SameSite=None; Secure; Partitioned" if secure else "SameSite=Lax"

        async def send_with_cookie(message: Message) -> None:
            if message["type"] == "http.response.start":
                cookie = f"{COOKIE}={self._visitors.issue()}; Path=/; HttpOnly; {same_site}"
                MutableHeaders(scope=message).append("set-cookie", cookie)
            await send(message)

        return await self._app(scope, receive, send_with_cookie)


def _refusal(connection: HTTPConnection) -> PlainTextResponse | None:
    if connection.scope["path"].rstrip("/").endswith(_CLOSED_ROUTES):
        return PlainTextResponse("Not found", 404)
    if int(connection.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        return PlainTextResponse(
            f"The request is larger than {MAX_BODY_BYTES:,} bytes. Shorten the message.", 413
        )
    return None
