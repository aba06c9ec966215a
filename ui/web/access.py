"""Who may use a server, and how much they may send. The dashboard and the translation server share these rules."""

import ipaddress
import secrets
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import Request

from lrmt import api

MOST_CHARACTERS = 5000
MOST_BODY_BYTES = 64 << 10
_SHORTEST_TOKEN = 16


def check_token_rule(host: str, token: bytes | None) -> None:
    """Raises InputError unless the server can be reached only from this machine, or has a long token."""
    if token is None and not _is_loopback(host):
        raise api.InputError(f"other machines could reach {host}; give --token-file, holding a long random password")
    if token is not None and (len(token) < _SHORTEST_TOKEN or not token.isascii()):
        raise api.InputError(f"the token must be at least {_SHORTEST_TOKEN} ASCII characters")


def check_host(request: Request) -> None:
    # Another site could otherwise point its own name at loopback, and read the pages from the user's browser.
    if not _is_loopback(request.url.hostname or ""):
        raise HTTPException(400, "open this server as localhost")


def check_password(password: str | None, token: bytes) -> None:
    """Makes a browser ask for the password, unless it has sent the right one."""
    if password is None or not is_token(password, token):
        raise HTTPException(401, "wrong token", {"WWW-Authenticate": "Basic"})


def is_token(given: str, token: bytes) -> bool:
    return secrets.compare_digest(given.encode(), token)


def check_same_site(request: Request) -> None:
    """Refuses what another site's page has made a browser send, to loopback or with a password that it remembers.

    Only browsers send these headers, and they send the first only to loopback and over HTTPS.
    """
    if site := request.headers.get("sec-fetch-site"):
        is_own = site in ("same-origin", "none")
    else:
        origin = request.headers.get("origin")
        is_own = origin is None or urlsplit(origin).netloc == request.headers.get("host")
    if not is_own:
        raise HTTPException(403, "another site's page may not use this server")


def check_size(request: Request, most_bytes: int = MOST_BODY_BYTES) -> None:
    """Refuses a large request before its body is read. uvicorn refuses a body that is longer than it claims."""
    if "transfer-encoding" in request.headers:
        raise HTTPException(411, "give the request's Content-Length")
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise HTTPException(413, f"a request may hold {most_bytes:,} bytes at most")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
