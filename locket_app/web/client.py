"""Identifies the client of a connection, by address and by cookie, and limits what it may send."""

from ipaddress import IPv6Address, ip_address, ip_network
from typing import Literal

from starlette.requests import HTTPConnection

from locket_app.data.readers.limits import MAX_BYTES

MAX_BODY_BYTES = 2_000_000
MAX_UPLOAD_BYTES = MAX_BYTES  # for the owner's data files

_IPV6_SUBSCRIBER_PREFIX = 64

CookieRole = Literal["owner", "visitor"]


def get_client_address(connection: HTTPConnection) -> str:
    """Return the address that rate limits count the client under.

    Behind a trusted proxy, uvicorn has already replaced the peer's address with X-Forwarded-For.
    """
    try:
        address = ip_address(connection.client.host if connection.client else "")
    except ValueError:
        return "unknown"
    if not isinstance(address, IPv6Address):
        return str(address)
    if address.ipv4_mapped:
        return str(address.ipv4_mapped)
    # One subscriber has a whole IPv6 network, and could use a new address for every request.
    return str(ip_network((int(address), _IPV6_SUBSCRIBER_PREFIX), strict=False))


def get_bearer_token(connection: HTTPConnection) -> str | None:
    scheme, _, token = connection.headers.get("authorization", "").strip().partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def read_cookie(connection: HTTPConnection, role: CookieRole) -> str:
    """Return the value of Locket's cookie for `role`, or "" if the client sent none."""
    return connection.cookies.get(_make_cookie_name(connection, role), "")


def format_set_cookie(connection: HTTPConnection, role: CookieRole, value: str) -> str:
    """Return the value of a Set-Cookie header that gives the client its cookie for `role`."""
    is_https = "https" in (connection.scope["scheme"], connection.headers.get("x-forwarded-proto"))
    # A Space is shown in another site's frame, from where only a partitioned cookie comes back.
    same_site = "SameSite=None; Secure; Partitioned" if is_https else "SameSite=Lax"
    return f"{_make_cookie_name(connection, role)}={value}; Path=/; HttpOnly; {same_site}"


def _make_cookie_name(connection: HTTPConnection, role: CookieRole) -> str:
    # Browsers share cookies between ports, so two servers on one host would overwrite each other's.
    port = connection.scope["server"][1]
    return f"locket_{role}_{port}"
