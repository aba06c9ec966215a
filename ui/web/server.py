"""Running the dashboard."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from fastapi import Depends, FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBasic, HTTPBasicCredentials
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from lrmt import api
from lrmt.api.context import AmbiguousRunError
from lrmt.jobs.recipes.validation import in_plain_words
from lrmt.ui.web import access, json_api, pages
from lrmt.ui.web.listening import answer_requests, listen


def serve_dashboard(host: str, port: int, token: bytes | None) -> None:
    access.check_token_rule(host, token)
    api.schedules()  # This reports a database that cannot be opened now, and not on the first request.
    with listen(host, port) as listener:
        answer_requests(_create_app(token), listener, host)


def _create_app(token: bytes | None) -> FastAPI:
    def check_token(given: Annotated[HTTPBasicCredentials, Depends(HTTPBasic())]) -> None:
        assert token
        access.check_password(given.password, token)

    handlers: dict[Any, Any] = {
        api.LrmtError: _explain,
        404: _explain_address,
        RequestValidationError: _explain_request,
    }
    app = FastAPI(openapi_url=None, exception_handlers=handlers)
    app.middleware("http")(_limit_size)
    for router in (pages.router, json_api.router):
        app.include_router(router, dependencies=[Depends(check_token if token else access.check_host)])

    @app.get("/health")
    def health() -> str:
        return "ok"

    return app


async def _limit_size(request: Request, respond: Callable[[Request], Awaitable[Response]]) -> Response:
    try:
        access.check_size(request)
    except HTTPException as refusal:
        return PlainTextResponse(refusal.detail, refusal.status_code)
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
