"""The routes under `/v1` and for monitoring, and the middleware that serves them."""

from http import HTTPStatus

from fastapi import APIRouter, FastAPI, Request
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from locket_app.core.settings import Settings
from locket_app.engine.priority import Priority
from locket_app.web.api.completions import ChatCompletions
from locket_app.web.api.errors import make_error_response
from locket_app.web.api.monitoring import HEALTH_PATH, METRICS_PATH, Monitoring
from locket_app.web.api.responses import MODEL_CARD
from locket_app.web.owner import OwnerAuth
from locket_app.web.request_limits import RequestLimits
from locket_app.web.startup import Startup
from locket_app.web.status_error import StatusError

_PREFIX = "/v1"
_COMPLETIONS_PATH = "/chat/completions"


class ApiMiddleware:
    """Hands the API's requests to the API, and all others to the page.

    The API is not mounted inside Gradio's app, so that its requests bypass the page's `Guard`.
    It neither reads nor sets cookies: only the bearer token counts.
    """

    def __init__(
        self,
        app: ASGIApp,
        startup: Startup,
        settings: Settings,
        limits: RequestLimits,
        owner: OwnerAuth,
    ) -> None:
        self._startup = startup
        self._limits = limits
        self._page_app = app
        self._api_app = _build_api_app(startup, settings, limits, owner)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and is_api_path(scope["path"]):
            # A trailing slash is dropped here, because not every client follows a redirect.
            path = scope["path"].rstrip("/")
            is_chat = (scope["method"], path) == ("POST", _PREFIX + _COMPLETIONS_PATH)
            if not is_chat and (service := self._startup.service):  # a chat goes by its key
                await self._limits.wait_for_turn(service.engine.active_requests, Priority.KEYLESS)
            await self._api_app({**scope, "path": path}, receive, send)
        else:
            await self._page_app(scope, receive, send)


def is_api_path(path: str) -> bool:
    is_under_prefix = path.startswith(f"{_PREFIX}/")
    return is_under_prefix or path.rstrip("/") in (_PREFIX, HEALTH_PATH, METRICS_PATH)


def _build_api_app(
    startup: Startup, settings: Settings, limits: RequestLimits, owner: OwnerAuth
) -> FastAPI:
    router = APIRouter(prefix=_PREFIX)
    router.post(_COMPLETIONS_PATH)(ChatCompletions(startup, settings, limits).create)
    router.get("/models")(_list_models)
    router.get(f"/models/{MODEL_CARD['id']}")(_retrieve_model)

    app = FastAPI(
        openapi_url=None,  # which also turns off /docs and /redoc
        redirect_slashes=False,
        exception_handlers={
            HTTPStatus.NOT_FOUND: _handle_unknown_route,
            HTTPStatus.METHOD_NOT_ALLOWED: _handle_wrong_method,
        },
    )
    app.include_router(router)
    monitoring = Monitoring(startup, owner)
    app.api_route(HEALTH_PATH, methods=["GET", "HEAD"])(monitoring.report_health)
    app.get(METRICS_PATH)(monitoring.report_metrics)
    return app


async def _list_models() -> JSONResponse:
    return JSONResponse({"object": "list", "data": [MODEL_CARD]})


async def _retrieve_model() -> JSONResponse:
    return JSONResponse(MODEL_CARD)


async def _handle_unknown_route(request: Request, error: HTTPException) -> JSONResponse:
    message = "Locket serves only POST /v1/chat/completions and GET /v1/models."
    return make_error_response(StatusError(message, HTTPStatus.NOT_FOUND))


async def _handle_wrong_method(request: Request, error: HTTPException) -> JSONResponse:
    assert error.headers is not None  # the router names the method that it allows
    message = f"This route takes {error.headers['Allow']}."
    return make_error_response(StatusError(message, HTTPStatus.METHOD_NOT_ALLOWED))
