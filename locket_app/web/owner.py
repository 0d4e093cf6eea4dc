"""Signs the owner in and out, and checks whether a request comes from them."""

import hmac
import secrets
import time
from dataclasses import dataclass
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection, Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response

from locket_app.core.key_format import hash_key
from locket_app.core.settings import PASSWORD_LENGTHS, PASSWORD_VARIABLE, read_owner_password
from locket_app.store.keys.throttle import RateLimitError, Throttle
from locket_app.web.client import format_set_cookie, get_client_address, read_cookie

SIGN_IN_PATH = "/owner"

_STATUS_HEADER = "locket-signed-in"  # `assets/owner_session.js` reads it
_SESSION_SECONDS = 12 * 3600
_MAX_PASSWORD_BYTES = 4 * PASSWORD_LENGTHS[-1]  # a character takes up to 4 bytes in UTF-8


@dataclass(frozen=True)
class _Session:
    host: str  # the Host header at sign-in; the session is valid under no other
    expires_at: float

    @property
    def has_expired(self) -> bool:
        return time.time() >= self.expires_at


class OwnerAuth:
    """The owner's sessions, and the two ways to open one: a sign-in link, or the password."""

    def __init__(self, listen_host: str) -> None:
        password = read_owner_password()
        self._password_digest = hash_key(password) if password else None
        # The link is printed at start-up. A server's output is often collected and shared, so only
        # an app that listens on loopback gets one.
        self._link_token = secrets.token_hex(24) if _is_loopback(listen_host) else None
        self._sessions: dict[str, _Session] = {}  # by the session ID in the owner's cookie
        self._throttle = Throttle("passwords", free_tries=5, interval=5)

    @property
    def has_password(self) -> bool:
        return self._password_digest is not None

    def make_sign_in_link(self, url: str) -> str | None:
        """Return the link that signs the owner in to the page at `url`, if there is one."""
        if self._link_token is None:
            return None
        return f"{url.rstrip('/')}{SIGN_IN_PATH}?token={self._link_token}"

    def is_signed_in(self, connection: HTTPConnection) -> bool:
        """Check that the request has a live session, and passes the Host and Origin checks."""
        session = self._sessions.get(read_cookie(connection, "owner"))
        return (
            session is not None
            and not session.has_expired
            and session.host == connection.headers.get("host")
            and _is_same_origin(connection)
        )

    def accepts_token(self, token: str, address: str) -> bool:
        """Check a password or the link's token. Raise `RateLimitError` after too many wrong."""
        link_digest = hash_key(self._link_token) if self._link_token else None
        return self._check_guess(token, [self._password_digest, link_digest], address)

    async def handle_request(self, request: Request) -> Response:
        """Serve `SIGN_IN_PATH`: GET follows the link, POST sends the password, DELETE signs out.

        HEAD tells an open page whether its browser is still signed in.
        """
        if request.method == "HEAD":
            status = "yes" if self.is_signed_in(request) else "no"
            headers = {_STATUS_HEADER: status, "cache-control": "no-store"}
            return Response(status_code=204, headers=headers)
        if request.method == "GET":
            return self._sign_in_with_link(request)
        if not _is_same_origin(request):
            return _forbid(
                "The request's Origin is not its Host. Sign in from Locket's own page. "
                "A proxy in front must pass the Host header on."
            )
        if request.method == "DELETE":
            self._sessions.pop(read_cookie(request, "owner"), None)
            return Response(status_code=204)
        return await self._sign_in_with_password(request)

    def _sign_in_with_link(self, request: Request) -> Response:
        offered_digest = hash_key(request.query_params.get("token", ""))
        if (
            self._link_token
            and hmac.compare_digest(offered_digest, hash_key(self._link_token))
            and _is_loopback(request.url.hostname)
        ):
            return self._open_session(request, RedirectResponse("./?tab=gate", 303))
        return _forbid("This link is not valid. Use the one that Locket printed at its start.")

    async def _sign_in_with_password(self, request: Request) -> Response:
        if self._password_digest is None:
            return _forbid(f"No password is set. Start Locket with {PASSWORD_VARIABLE}.")
        password = await _read_password(request)
        address = get_client_address(request)
        try:
            if self._check_guess(password, [self._password_digest], address):
                return self._open_session(request, Response(status_code=204))
        except RateLimitError as error:
            return PlainTextResponse(str(error), 429)
        return _forbid(f"That is not the password. Use the server's {PASSWORD_VARIABLE}.")

    def _check_guess(self, guess: str, digests: list[bytes | None], address: str) -> bool:
        """Return whether `guess` has one of the digests. A wrong one counts against the address."""
        self._throttle.check(address)
        if any(digest and hmac.compare_digest(hash_key(guess), digest) for digest in digests):
            return True
        self._throttle.record_failure(address)
        return False

    def _open_session(self, request: Request, response: Response) -> Response:
        """Start a session, forget the expired ones, and return `response` with the new cookie."""
        self._sessions = {
            session_id: session
            for session_id, session in self._sessions.items()
            if not session.has_expired
        }
        new_id = secrets.token_hex(24)
        self._sessions[new_id] = _Session(
            host=request.headers.get("host", ""), expires_at=time.time() + _SESSION_SECONDS
        )
        response.headers.append("set-cookie", format_set_cookie(request, "owner", new_id))
        response.headers["cache-control"] = "no-store"
        return response


async def _read_password(request: Request) -> str:
    """Return the request's body as text. Stop reading once it is too long to be a password."""
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MAX_PASSWORD_BYTES:
            break
    return body.decode(errors="replace").strip()


def _is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


def _is_same_origin(connection: HTTPConnection) -> bool:
    """Check that no other site's page sent the request.

    A browser names the sending page in these headers. Other clients send neither, and pass.
    """
    if connection.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        return False
    origin = connection.headers.get("origin")
    try:
        return origin is None or urlsplit(origin).netloc == connection.headers.get("host")
    except ValueError:
        return False


def _forbid(message: str) -> Response:
    return PlainTextResponse(message, 403)
