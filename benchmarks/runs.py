"""Running a recipe through the queue, as a user would."""

from pathlib import Path
from typing import Any

from lrmt import api
from lrmt.ui.cli import views


def run_recipe(recipe: str | Path, *overrides: str) -> dict[str, Any]:
    """Submits the recipe and waits. Returns what `show` gives, with the scores under "results". Exits on failure."""
    run = api.submit(recipe, overrides)["run"]
    api.wait(run)
    record = api.show(run) | {"results": api.results([run])}
    if record["state"] != "succeeded":
        raise SystemExit(views.run_page(record, record["results"]))
    return record
