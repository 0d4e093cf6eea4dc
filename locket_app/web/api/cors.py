"""Lets the pages of chosen origins call the API from a browser."""

from collections.abc import Sequence

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp, Receive, Scope, Send

from locket_app.web.api.routes import is_api_path


class ApiCorsMiddleware:
    """Applies the allowed origins to `/v1`, in place of Gradio's rule. It must wrap Gradio's."""

    def __init__(self, app: ASGIApp, allowed_origins: Sequence[str]) -> None:
        self._app = app
        self._app_with_cors = CORSMiddleware(
            self._call_without_origin,
            allow_origins=allowed_origins,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],  # OpenAI's clients send several of their own
            expose_headers=["retry-after"],
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_api = scope["type"] == "http" and is_api_path(scope["path"])
        await (self._app_with_cors if is_api else self._app)(scope, receive, send)

    async def _call_without_origin(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Hide the origin from Gradio, which would allow any unless the host is loopback."""
        headers = [(name, value) for name, value in scope["headers"] if name != b"origin"]
        await self._app({**scope, "headers": headers}, receive, send)
