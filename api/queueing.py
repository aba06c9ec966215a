"""Putting work on the queue, serving it and waiting for it. Celery is imported only where it is used."""

import logging
import time
import unicodedata
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sqlalchemy.orm import Session

from lrmt.api.context import (
    DatabaseDownError,
    database,
    find_and_lock_run,
    find_run,
    patiently,
    transaction,
    watch_home,
)
from lrmt.api.inputs import reading_corpora, reporting_fetcher
from lrmt.api.overview import MISSING_ROLE_WARNINGS
from lrmt.api.records import describe_step
from lrmt.db.connection import OUTAGES
from lrmt.db.models import UNFINISHED, Run, now
from lrmt.jobs.core import files
from lrmt.jobs.core.errors import LrmtError
from lrmt.jobs.tasks import task_for
from lrmt.scheduler import queue
from lrmt.scheduler.planning import check_name, check_priority, plan_run
from lrmt.scheduler.settings import Settings
from lrmt.worker.card_check import require_usable_card
from lrmt.worker.devices import find_device, try_lock
from lrmt.worker.isolation import call_isolated
from lrmt.worker.presence import missing_roles, start_worker_if_needed

if TYPE_CHECKING:
    from lrmt.jobs.data.readers.streams import Fetcher
    from lrmt.jobs.recipes.schema import Recipe

POLL_SECONDS = 0.25
_MOST_WORKER_STARTS = 5

logger = logging.getLogger(__name__)


def dry_run(recipe: str | Path, overrides: Sequence[str] = ()) -> dict[str, Any]:
    """Check a recipe as `submit` would, and forecast its memory, disk and time. Queues nothing."""
    from lrmt.jobs.data.store import local_part, prepare_corpora

    fetcher = reporting_fetcher()
    checked = checked_recipe(recipe, overrides, fetcher)[1]
    task, local = task_for(checked), local_part(checked)
    if task.splits_cheaply and local.corpora:
        _split_and_review(checked, partial(prepare_corpora, local, write_split=task.data.write_split))
    resolved = checked.as_json()
    settings = Settings.from_environment()
    with try_lock(settings.lock_folder, find_device()) as lock:
        if lock is not None:
            call_isolated("lrmt.jobs.runtime.calibration:examine_device", str(settings.cache))
    return {
        "recipe": resolved,
        "forecast": call_isolated("lrmt.jobs.steps.forecast:forecast", resolved, str(settings.cache)),
    }


def submit(
    recipe: str | Path, overrides: Sequence[str] = (), priority: int = 0, name: str | None = None
) -> dict[str, Any]:
    """Check a built-in recipe or a YAML file and queue it. `overrides` are KEY=VALUE strings.

    The run is named after the recipe, unless it is given a `name`.
    """
    check_priority(priority)
    given_name = name if name is None else check_name(name)
    require_usable_card(Settings.from_environment())
    recipe_name, checked = checked_recipe(recipe, overrides, reporting_fetcher())
    if checked.model.parent:
        from lrmt.api.lineage import warn_of_what_is_not_inherited

        warn_of_what_is_not_inherited(checked)
    return queue_recipe(given_name or recipe_name, checked, priority)


def queue_recipe(name: str, checked: "Recipe", priority: int) -> dict[str, Any]:
    """Stores a new run of a checked recipe, with its local corpora, and wakes a worker."""
    settings = Settings.from_environment()
    run = plan_run(name, checked, settings.home, priority)
    with files.scratch_folder(settings.home / "runs") as scratch:
        keep_inputs(checked, scratch / run.id)
        with submitting() as session:
            store_runs(session, [run], [checked], scratch)
    return {"run": run.id, "state": run.state}


def keep_inputs(recipe: "Recipe", draft: Path) -> None:
    """Makes the draft of a run's folder, with the split of its local corpora and the hash of a local base model."""
    from lrmt.jobs.data.store import keep_local_corpora, local_part
    from lrmt.jobs.steps.base_check import record_submitted_base

    task_data, local = task_for(recipe).data, local_part(recipe)
    if local != recipe:  # Local corpora are measured anyway, when they are about to be split.
        task_data.require_room(recipe, reporting_fetcher())
    draft.mkdir()
    if local.corpora:
        split = partial(keep_local_corpora, recipe, run_folder=draft, write_split=task_data.write_split)
        _split_and_review(recipe, split)
    record_submitted_base(recipe.model, draft, Settings.from_environment().cache)


def store_runs(session: Session, runs: Sequence[Run], recipes: Sequence["Recipe"], drafts: Path) -> None:
    """Adds runs of these recipes to the queue, in order. Each has the draft of its folder in `drafts`, under its id."""
    for earlier in sorted({each.run for recipe in recipes for each in recipe.earlier_runs}):
        find_and_lock_run(session, earlier)  # `delete` then sees the new runs, or has already won.
    queued_at = now()
    for position, run in enumerate(runs):
        run.created_at = queued_at + timedelta(microseconds=position)
    session.add_all(runs)
    session.flush()
    for run in runs:
        files.publish(drafts / run.id, Path(run.folder))


@contextmanager
def submitting() -> Iterator[Session]:
    """A transaction that adds work, after which a worker is started, woken, or reported missing."""
    from lrmt.scheduler.broker import create_app, is_reachable, notify_workers

    settings = Settings.from_environment()
    app = create_app(settings)
    with transaction() as session:
        yield session
    # The work is stored, so an outage from here on must not look like a refusal.
    with suppress(DatabaseDownError, *OUTAGES):
        start_worker_if_needed(database(settings), settings)
        with transaction() as session:
            step, missing = queue.head(session), missing_roles(session, settings)
        if not (notify_workers(app, step) if step else is_reachable(app)):
            logger.warning("The broker did not answer. The work is saved, and a worker will find it in the database.")
        for role in missing:
            logger.warning(MISSING_ROLE_WARNINGS[role])


def watch(run: str) -> Iterator[dict[str, Any]]:
    """The run's state and steps, several times a second, ending with its final state. A pause does not end it."""
    with transaction() as session:
        run = find_run(session, run).id

    def look(session: Session) -> dict[str, Any]:
        found = find_run(session, run)
        return {"run": run, "state": found.state, "steps": [describe_step(step) for step in found.steps]}

    starts, last, home = 0, None, watch_home()
    while True:
        yield (snapshot := patiently(look))
        if snapshot["state"] not in UNFINISHED:
            return
        home.require_present()
        starts = keep_worker_running(starts if snapshot == last else 0, run)
        last = snapshot
        time.sleep(POLL_SECONDS)
        home.require_present()


def keep_worker_running(starts: int, work: str) -> int:
    """Starts a background worker if a reboot or a kill has taken it.

    `starts` counts the workers that were started since `work` last advanced, and the new count is returned.
    """
    settings = Settings.from_environment()
    with suppress(*OUTAGES):
        starts += start_worker_if_needed(database(settings), settings)
    if starts > _MOST_WORKER_STARTS:
        raise LrmtError(f"the worker keeps exiting; {settings.home / 'worker.log'} says why. {work} stays queued.")
    return starts


def wait(run: str) -> dict[str, Any]:
    """Block until the run has ended, and return its state and steps."""
    return deque(watch(run), maxlen=1)[0]


def run_worker(exit_when_idle: bool = False, with_scheduler: bool = False) -> None:
    """Serve the queue in this process until SIGTERM or Ctrl-C."""
    from lrmt.worker.service import WorkerService

    WorkerService(Settings.from_environment(), exit_when_idle, with_scheduler).serve()


def run_scheduler() -> None:
    """Fire schedules in this process until SIGTERM or Ctrl-C."""
    from lrmt.worker.beat import serve_schedules

    serve_schedules(Settings.from_environment())


def checked_recipe(recipe: str | Path, overrides: Sequence[str], fetcher: "Fetcher") -> tuple[str, "Recipe"]:
    """Returns the name that a recipe's runs get, and the recipe as they store it."""
    from lrmt.jobs.recipes.loading import find_recipe, load_document

    path = find_recipe(str(recipe))
    return unicodedata.normalize("NFC", path.stem), check_document(load_document(path, overrides), fetcher)


def check_document(document: dict[str, Any], fetcher: "Fetcher") -> "Recipe":
    """Returns a recipe's document as a run stores it, or raises InputError for a fault that is quick to find."""
    from lrmt.api.lineage import with_parent
    from lrmt.jobs.recipes.loading import recipe_from
    from lrmt.jobs.steps.preflight import preflight

    checked = preflight(with_parent(recipe_from(document)), fetcher)
    return task_for(checked).fit_defaults(checked, document, fetcher)


def _split_and_review(recipe: "Recipe", split: Callable[..., Path | None]) -> None:
    """Splits the local corpora with one of the store's functions, refuses what that shows, and logs its warnings."""
    from lrmt.jobs.data.lineage import inherited_lineage
    from lrmt.jobs.data.run_data import runs_folder
    from lrmt.jobs.steps.preflight import review_local_corpora

    def work() -> list[str]:
        fetcher = reporting_fetcher()
        inherited = inherited_lineage(recipe, runs_folder(fetcher.cache))
        prepared = split(fetcher=fetcher, inherited=inherited)
        return review_local_corpora(recipe, prepared, inherited) if prepared else []

    for warning in reading_corpora(work):
        logger.warning("Warning: %s", warning)
