"""Putting work on the queue, serving it and waiting for it. Celery is imported only where it is used."""

import logging
import time
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lrmt.api.context import DatabaseDownError, database, find_run, transaction
from lrmt.api.records import describe_step
from lrmt.db.models import UNFINISHED
from lrmt.jobs.errors import LrmtError
from lrmt.scheduler.planning import plan_run
from lrmt.scheduler.settings import Settings
from lrmt.worker.devices import find_device, try_lock
from lrmt.worker.isolation import call_isolated
from lrmt.worker.presence import live_workers, start_worker_if_needed

if TYPE_CHECKING:
    from lrmt.jobs.recipes.schema import Recipe

_POLL_SECONDS = 0.25
_MOST_WORKER_STARTS = 5

logger = logging.getLogger(__name__)


def dry_run(recipe: str | Path, overrides: Sequence[str] = ()) -> dict[str, Any]:
    """Check a recipe as `submit` would, and forecast its memory, disk and time. Queues nothing."""
    resolved = _checked(recipe, overrides)[1].as_json()
    settings = Settings.from_environment()
    with try_lock(settings.lock_folder, find_device()) as lock:
        if lock is not None:
            call_isolated("lrmt.jobs.training.calibration:examine_device", str(settings.cache))
    return {
        "recipe": resolved,
        "forecast": call_isolated("lrmt.jobs.steps.forecast:forecast", resolved, str(settings.cache)),
    }


def submit(recipe: str | Path, overrides: Sequence[str] = (), priority: int = 0) -> dict[str, Any]:
    """Check a built-in recipe or a YAML file and queue it. `overrides` are KEY=VALUE strings."""
    from lrmt.scheduler.broker import create_app, nudge

    settings = Settings.from_environment()
    run = plan_run(*_checked(recipe, overrides), settings.home, priority)
    app = create_app(settings)
    with transaction() as session:
        session.add(run)
    start_worker_if_needed(database(settings), settings)
    if not nudge(app, run.steps[0]):
        logger.warning("The broker at LRMT_BROKER_URL did not answer. The run is saved, and starts when it is back.")
    with transaction() as session:
        if not live_workers(session, settings):
            logger.warning("No worker is alive. The run waits until you start one with `lrmt-jobs worker`.")
    return {"run": run.id, "state": run.state}


def watch(run: str) -> Iterator[dict[str, Any]]:
    """The run's state and steps, several times a second, ending with its final state."""
    settings = Settings.from_environment()
    with transaction() as session:
        run = find_run(session, run).id
    starts, last_steps = 0, None
    while True:
        try:
            with transaction() as session:
                found = find_run(session, run)
                steps = [describe_step(step) for step in found.steps]
        except DatabaseDownError:
            time.sleep(1)  # the run carries on through an outage, so waiting does too
            continue
        yield {"run": run, "state": found.state, "steps": steps}
        if found.state not in UNFINISHED:
            return
        # A reboot or a kill may have taken the background worker.
        starts = (starts if steps == last_steps else 0) + start_worker_if_needed(database(settings), settings)
        if starts > _MOST_WORKER_STARTS:
            raise LrmtError(f"the worker keeps exiting; {settings.home / 'worker.log'} says why. {run} stays queued.")
        last_steps = steps
        time.sleep(_POLL_SECONDS)


def wait(run: str) -> dict[str, Any]:
    """Block until the run has ended, and return its state and steps."""
    return deque(watch(run), maxlen=1)[0]


def run_worker(exit_when_idle: bool = False) -> None:
    """Serve the queue in this process until SIGTERM or Ctrl-C."""
    from lrmt.worker.service import WorkerService

    WorkerService(Settings.from_environment(), exit_when_idle).serve()


def _checked(recipe: str | Path, overrides: Sequence[str]) -> tuple[str, "Recipe"]:
    from lrmt.jobs.recipes.loading import find_recipe, load_recipe
    from lrmt.jobs.steps.preflight import preflight

    path = find_recipe(str(recipe))
    return path.stem, preflight(load_recipe(path, overrides))
