"""Reading the run database."""

import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from lrmt.api.context import find_run, transaction
from lrmt.db import queries
from lrmt.db.models import UNFINISHED, Step
from lrmt.scheduler import queue
from lrmt.scheduler.planning import log_path
from lrmt.scheduler.settings import Settings
from lrmt.worker.presence import live_workers


def runs() -> list[dict[str, Any]]:
    """Every run, oldest first."""
    with transaction() as session:
        summaries = queries.run_summaries(session)
    return [each | {key: _timestamp(each[key]) for key in ("created_at", "finished_at")} for each in summaries]


def show(run: str) -> dict[str, Any]:
    """All that is recorded of one run, apart from its scores."""
    with transaction() as session:
        found = find_run(session, run)
        return {
            "run": found.id,
            "state": found.state,
            "priority": found.priority,
            "created_at": _timestamp(found.created_at),
            "finished_at": _timestamp(found.finished_at),
            "folder": found.folder,
            "recipe": found.recipe,
            "steps": [describe_step(step) | {"facts": step.facts} for step in found.steps],
            "notes": [note for step in found.steps for note in step.notes],
            "checkpoints": [
                {"phase": step.phase, "step": each.training_step, "path": each.path}
                | {"best": each.best, "dev_score": each.dev_score}
                for step in found.steps
                for each in step.checkpoints
            ],
            "artifacts": [artifact.path for step in found.steps for artifact in step.artifacts],
            "metrics": {step.phase: queries.curves(session, step.id) for step in found.steps if step.phase},
        }


def results(runs: Sequence[str] = ()) -> list[dict[str, Any]]:
    """One entry for each model, test set, direction and metric of these runs, or of all runs."""
    with transaction() as session:
        return queries.scores(session, [find_run(session, run).id for run in runs])


def status() -> dict[str, Any]:
    """Live workers, running steps, and waiting steps in the order they will run."""
    with transaction() as session:
        workers = live_workers(session, Settings.from_environment())
        return {
            "workers": [{"pid": worker.pid, "host": worker.host, "device": worker.device} for worker in workers],
            "running": [{"run": step.run_id, **describe_step(step)} for step in queue.running_steps(session)],
            "queued": [{"run": step.run_id, **describe_step(step)} for step in queue.waiting_steps(session)],
            "schedules": [],
        }


def logs(run: str, follow: bool = False) -> Iterator[str]:
    """The lines of a run's log; with `follow`, until the run ends."""
    position = 0
    while True:
        with transaction() as session:
            found = find_run(session, run)
        run, more_to_come = found.id, follow and found.state in UNFINISHED
        if log_path(found).exists():
            with log_path(found).open("rb") as log:
                log.seek(position)
                for line in log:
                    if line.endswith(b"\n") or not more_to_come:
                        position += len(line)
                        yield line.decode(errors="replace").rstrip("\n")
        if not more_to_come:
            return
        time.sleep(0.25)


def describe_step(step: Step) -> dict[str, Any]:
    fields = ("kind", "phase", "state", "attempts", "progress", "seconds", "detail", "error")
    return {field: getattr(step, field) for field in fields}


def _timestamp(moment: datetime | None) -> str | None:
    return moment.isoformat(timespec="seconds") if moment else None
