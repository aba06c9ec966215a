"""What the pages show, as JSON, and translation."""

import threading
from collections.abc import Callable, Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Header
from pydantic import BaseModel, ConfigDict, Field

from lrmt import api
from lrmt.api.comparing import compare_runs
from lrmt.ui.web.access import MOST_CHARACTERS

router = APIRouter(prefix="/api")
router.get("/status")(api.status)
router.get("/runs")(api.runs)
router.get("/runs/{run}")(api.show)
router.get("/compare")(compare_runs)
router.get("/schedules")(api.schedules)

_one_at_a_time = threading.Lock()
_loaded: dict[object, Callable[[Sequence[str]], list[str]]] = {}


class Text(BaseModel):
    model_config = ConfigDict(extra="forbid")

    text: str = Field(max_length=MOST_CHARACTERS)
    backward: bool | None = None
    keyboard: bool = False
    source: str | None = None
    target: str | None = None


@router.get("/results/{name}")
def results(name: str) -> list[dict[str, Any]]:
    return api.results([name])


@router.post("/runs/{run}/translate")
def translate(
    run: str,
    given: Text,
    # A page on another site can post a form, but cannot send this type.
    content_type: Annotated[str, Header(pattern=r"^application/json")],
) -> dict[str, str]:
    """One model is held in memory at a time."""
    record = api.show(run)
    options = (given.backward, given.keyboard, given.source, given.target)
    key = (record["run"], *options, *(step["state"] == "succeeded" for step in record["steps"]))
    with _one_at_a_time:
        if key not in _loaded:
            _loaded.clear()
            _loaded[key] = api.translator(record["run"], *options)
        return {"run": record["run"], "translation": "\n".join(_loaded[key](given.text.split("\n")))}
