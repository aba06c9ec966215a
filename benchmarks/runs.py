"""Running a recipe through the queue, as a user would."""

from datetime import datetime
from pathlib import Path
from typing import Any

import yaml

from benchmarks.harness import Bench
from lrmt import api
from lrmt.ui.cli import views


def run_recipe(recipe: str | Path, *overrides: str) -> dict[str, Any]:
    """Submits the recipe, and returns its run as `finished` does."""
    return finished(api.submit(recipe, overrides)["run"])


def earlier_run(name: str) -> dict[str, Any] | None:
    """Returns the newest run of this name once it has ended, or None if there is no such run."""
    try:
        return finished(api.show(name)["run"])
    except api.InputError:
        return None


def finished(run: str) -> dict[str, Any]:
    """Waits for a run. Returns what `show` gives, with the scores under "results". Exits on failure."""
    api.wait(run)
    record = api.show(run) | {"results": api.results([run])}
    if record["state"] != "succeeded":
        raise SystemExit(views.outcome(record, record["results"]))
    return record


def run_document(bench: Bench, name: str, recipe: dict[str, Any]) -> dict[str, Any]:
    """Does what `run_recipe` does, for a recipe that is not yet in a file."""
    path = bench.work / f"{name}.yaml"
    path.write_text(yaml.safe_dump(recipe, sort_keys=False), encoding="utf-8")
    return run_recipe(path)


def seconds_of(run: dict[str, Any]) -> float:
    """Returns the time from when a run was queued until it ended."""
    return (datetime.fromisoformat(run["finished_at"]) - datetime.fromisoformat(run["created_at"])).total_seconds()
