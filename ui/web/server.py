"""Who may see the dashboard, and running it."""

import ipaddress
import secrets
import socket
from collections.abc import Awaitable, Callable
from typing import Annotated, Any

import uvicorn
from fastapi import Depends, FastAPI, HTTPException
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBasic, HTTPBasicCredentials
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from lrmt import api
from lrmt.api.context import AmbiguousRunError
from lrmt.jobs.recipes.validation import in_plain_words
from lrmt.ui.web import json_api, pages

_SHORTEST_TOKEN = 16
_MOST_BODY_BYTES = 64 << 10


def serve_dashboard(host: str, port: int, token: bytes | None) -> None:
    if token is None and not _is_loopback(host):
        raise api.InputError(f"other machines could reach {host}; give --token-file, holding a long random password")
    if token is not None and (len(token) < _SHORTEST_TOKEN or not token.isascii()):
        raise api.InputError(f"the token must be at least {_SHORTEST_TOKEN} ASCII characters")
    api.schedules()  # This reports a database that cannot be opened now, and not on the first request.
    is_ipv6 = ":" in host
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET)
    except OSError as error:
        raise api.InputError(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    host_in_url = f"[{host}]" if is_ipv6 else host
    print(f"Serving on http://{host_in_url}:{port}", flush=True)
    uvicorn.Server(uvicorn.Config(_create_app(token), log_level="warning")).run([listener])


def _create_app(token: bytes | None) -> FastAPI:
    def check_host(request: Request) -> None:
        # Another site could otherwise point its own name at loopback, and read the pages from the user's browser.
        if not _is_loopback(request.url.hostname or ""):
            raise HTTPException(400, "open the dashboard as localhost")

    def check_token(given: Annotated[HTTPBasicCredentials, Depends(HTTPBasic())]) -> None:
        if not token or not secrets.compare_digest(given.password.encode(), token):
            raise HTTPException(401, "wrong token", {"WWW-Authenticate": "Basic"})

    handlers: dict[Any, Any] = {
        api.LrmtError: _explain,
        404: _explain_address,
        RequestValidationError: _explain_request,
    }
    app = FastAPI(openapi_url=None, exception_handlers=handlers)
    app.middleware("http")(_limit_size)
    for router in (pages.router, json_api.router):
        app.include_router(router, dependencies=[Depends(check_token if token else check_host)])

    @app.get("/health")
    def health() -> str:
        return "ok"

    return app


async def _limit_size(request: Request, respond: Callable[[Request], Awaitable[Response]]) -> Response:
    """Refuses a large request before its body is read. uvicorn refuses a body that is longer than it claims."""
    if "transfer-encoding" in request.headers:
        return PlainTextResponse("give the request's Content-Length", 411)
    if int(request.headers.get("content-length", 0)) > _MOST_BODY_BYTES:
        return PlainTextResponse(f"a request may hold {_MOST_BODY_BYTES:,} bytes at most", 413)
    return await respond(request)


async def _explain(request: Request, error: Exception) -> Response:
    status = 503
    if isinstance(error, api.InputError):
        status = 404 if request.method == "GET" else 400
    if _is_for_programs(request):
        return PlainTextResponse(str(error), status)
    return pages.problem_page(str(error), status, error.runs if isinstance(error, AmbiguousRunError) else ())


async def _explain_address(request: Request, _error: Exception) -> Response:
    problem = "there is no page at this address."
    return PlainTextResponse(problem, 404) if _is_for_programs(request) else pages.problem_page(problem, 404)


async def _explain_request(_request: Request, error: Exception) -> Response:
    assert isinstance(error, RequestValidationError)
    faults = [f"{problem['loc'][-1]}: {in_plain_words(problem)}" for problem in error.errors()]
    return PlainTextResponse("\n".join(faults), 422)


def _is_for_programs(request: Request) -> bool:
    return request.url.path.startswith("/api/")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
