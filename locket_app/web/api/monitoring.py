"""Answers `GET /health` for anybody, and `GET /metrics` for the owner."""

from http import HTTPStatus

import anyio
from fastapi import Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from locket_app.core.errors import LocketError, UnavailableError
from locket_app.core.settings import PASSWORD_VARIABLE
from locket_app.web.api.errors import make_error_response
from locket_app.web.api.responses import NO_STORE_HEADERS
from locket_app.web.client import get_bearer_token, get_client_address
from locket_app.web.owner import OwnerAuth
from locket_app.web.startup import Startup
from locket_app.web.status_error import StatusError

HEALTH_PATH = "/health"
METRICS_PATH = "/metrics"


class Monitoring:
    def __init__(self, startup: Startup, owner: OwnerAuth) -> None:
        self._startup = startup
        self._owner = owner
        self._limiter = anyio.CapacityLimiter(1)  # so that a flood of checks holds one thread

    async def report_health(self) -> Response:
        """Say whether a request would be answered. The cause of a failure is for the owner."""
        status = await anyio.to_thread.run_sync(self._find_status, limiter=self._limiter)
        code = HTTPStatus.OK if status == "ok" else HTTPStatus.SERVICE_UNAVAILABLE
        return JSONResponse({"status": status}, code.value, NO_STORE_HEADERS)

    async def report_metrics(self, request: Request) -> Response:
        try:
            self._require_owner(request)
            if self._startup.service is None:
                raise UnavailableError("Locket has not started. Try again in a minute.")
        except LocketError as error:
            return make_error_response(error)
        content = generate_latest(self._startup.service.metrics.registry)
        return Response(content, headers=NO_STORE_HEADERS, media_type=CONTENT_TYPE_LATEST)

    def _find_status(self) -> str:
        if not self._startup.finished.is_set():
            return "starting"
        service = self._startup.service
        return "ok" if service and service.can_answer() else "unavailable"

    def _require_owner(self, request: Request) -> None:
        token = get_bearer_token(request)
        if not (token and self._owner.accepts_token(token, get_client_address(request))):
            raise StatusError(
                f"The metrics are for the owner. Send {PASSWORD_VARIABLE} as the bearer token, or "
                "the token in the sign-in link.",
                HTTPStatus.UNAUTHORIZED,
            )
