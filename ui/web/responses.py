"""Pages and their scripts, as responses."""

from http import HTTPStatus
from importlib import resources
from typing import Any

from starlette.responses import HTMLResponse, Response

from lrmt.api.views.pages import render

_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'self'; connect-src 'self'; img-src data:; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


def page_response(template: str, status_code: int = HTTPStatus.OK, /, **values: Any) -> HTMLResponse:
    page = render(template, with_links=True, **values)
    return HTMLResponse(page, status_code, headers={"Content-Security-Policy": _POLICY})


def script_response(name: str) -> Response:
    """Returns a page's script, after the one for the box of text that every such page has."""
    scripts = [resources.files("lrmt.ui.web").joinpath(each).read_bytes() for each in ("text_box.js", name)]
    return Response(b"\n".join(scripts), media_type="text/javascript")
