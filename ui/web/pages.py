"""The dashboard's pages."""

from collections import deque
from importlib import resources
from typing import Any

from fastapi import APIRouter
from starlette.responses import HTMLResponse, Response

from lrmt import api
from lrmt.api.deletion import reading_runs
from lrmt.api.models import trained_directions
from lrmt.api.reports import nights_picture, run_page_values
from lrmt.api.views.pages import render
from lrmt.ui.web.json_api import MOST_CHARACTERS

_LOG_LINES = 200
_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'self'; connect-src 'self'; img-src data:; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

router = APIRouter()


@router.get("/")
def queue_page() -> HTMLResponse:
    return _page("queue.html", status=api.status(), runs=[run for run in reversed(api.runs()) if not run["schedule"]])


@router.get("/runs/{run}")
def run_page(run: str) -> HTMLResponse:
    with reading_runs(run):
        values = run_page_values(api.show(run))
        run = values["run"]["run"]
        trial = {"directions": trained_directions(run), "most_characters": MOST_CHARACTERS}
        return _page("run.html", **values, **trial, log=deque(api.logs(run), _LOG_LINES))


@router.get("/compare")
def comparison_page(first: str = "", second: str = "") -> HTMLResponse:
    runs = [run["run"] for run in reversed(api.runs()) if run["state"] == "succeeded" and not run["evaluates"]]
    second_newest = runs[1] if len(runs) > 1 else ""
    values: dict[str, Any] = {"chosen": {"first": first or second_newest, "second": second}}
    try:
        values["comparison"] = api.compare(first, second) if first and second else None
    except api.InputError as error:
        values["problem"] = str(error)
    return _page("compare.html", runs=list(dict.fromkeys([*runs, *filter(None, (first, second))])), **values)


@router.get("/schedules/{name}")
def schedule_page(name: str) -> HTMLResponse:
    scores = api.results([name])
    return _page("schedule.html", name=name, scores=scores, pictures=nights_picture(scores))


@router.get("/dashboard.js")
def script() -> Response:
    return Response(resources.files("lrmt.ui.web").joinpath("dashboard.js").read_bytes(), media_type="text/javascript")


def _page(template: str, **values: Any) -> HTMLResponse:
    return HTMLResponse(render(template, **values), headers={"Content-Security-Policy": _POLICY})
