"""The error that the page's guard and the API raise to choose an HTTP status."""

from http import HTTPStatus

from locket_app.core.errors import LocketError


class StatusError(LocketError):
    """An error that names its own HTTP status."""

    def __init__(self, message: str, status: HTTPStatus) -> None:
        super().__init__(message)
        self.status = status
