"""The dashboard's pages."""

from collections import deque
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from fastapi import APIRouter
from starlette.responses import HTMLResponse, Response

from lrmt import api
from lrmt.api.comparing import comparable_models, compare_runs
from lrmt.api.deletion import reading_runs
from lrmt.api.models import special_keys, trained_directions
from lrmt.api.overview import MISSING_ROLE_WARNINGS, STALLED
from lrmt.api.reports import nights_picture, run_page_values
from lrmt.db.models import ACTIVE, Role
from lrmt.jobs.core.names import BASELINE
from lrmt.ui.web.access import MOST_CHARACTERS
from lrmt.ui.web.responses import page_response, script_response

_LOG_LINES = 200

router = APIRouter()


@router.get("/")
def queue_page() -> HTMLResponse:
    return page_response(
        "queue.html", status=api.status(), runs=[run for run in reversed(api.runs()) if not run["schedule"]]
    )


@router.get("/runs/{run}")
def run_page(run: str) -> HTMLResponse:
    with reading_runs(run):
        values = run_page_values(api.show(run))
        run = values["run"]["run"]
        directions = trained_directions(run)
        sources = {direction.source for direction in directions}
        keys = {code: letters for code, letters in special_keys(run).items() if code in sources} if sources else {}
        trial = {"directions": directions, "keys": keys, "most_characters": MOST_CHARACTERS}
        trouble = _trouble_with(run) if values["run"]["state"] in ACTIVE else {}
        return page_response("run.html", **values, **trial, **trouble, log=deque(api.logs(run), _LOG_LINES))


@router.get("/compare")
def comparison_page(first: str = "", second: str = "") -> HTMLResponse:
    groups = comparable_models()
    listed = {choice for choices in groups.values() for choice in choices}
    newest = next(iter(groups), "")
    values: dict[str, Any] = {"chosen": {"first": first or f"{newest}:{BASELINE}", "second": second or newest}}
    try:
        values["comparison"] = compare_runs(first, second) if first and second else None
    except api.InputError as error:
        values["problem"] = str(error)
    if typed := [name for name in dict.fromkeys((first, second)) if name and name not in listed]:
        groups["From the address"] = typed
    return page_response("compare.html", groups=groups, **values)


@router.get("/schedules/{name}")
def schedule_page(name: str) -> HTMLResponse:
    scores, failures = api.results([name]), api.failed_evaluations([name])
    return page_response("schedule.html", name=name, scores=scores, failures=failures, pictures=nights_picture(scores))


@router.get("/dashboard.js")
def script() -> Response:
    return script_response("dashboard.js")


def problem_page(problem: str, status: int, runs: Sequence[str] = ()) -> HTMLResponse:
    """Says why a page cannot be shown. `runs` are those that an ambiguous name could mean, the newest last."""
    title = "Which run?" if runs else "Not found" if status == HTTPStatus.NOT_FOUND else "This page cannot be shown"
    return page_response("problem.html", status, title=title, problem=problem, runs=runs[::-1])


def _trouble_with(run: str) -> dict[str, Any]:
    """Returns what keeps an unfinished run from advancing, if anything does."""
    status = api.status()
    is_stalled = any(step["run"] == run and step["stalled"] for step in status["running"])
    warnings = [f"This run {STALLED}"] if is_stalled else []
    if not status["workers"]:
        warnings.append(MISSING_ROLE_WARNINGS[Role.WORKER])
    return {"is_stalled": is_stalled, "warnings": warnings}
