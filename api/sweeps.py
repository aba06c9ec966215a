"""Trying several settings and seeds of one recipe, and choosing among them on dev."""

import shutil
import time
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean, stdev
from typing import TYPE_CHECKING, Any, NamedTuple

from sqlalchemy.orm import Session

from lrmt.api.context import patiently, transaction, watch_home
from lrmt.api.inputs import reporting_fetcher
from lrmt.api.queueing import (
    POLL_SECONDS,
    checked_recipe,
    keep_inputs,
    keep_worker_running,
    store_runs,
    submitting,
)
from lrmt.api.records import describe_step, first_error
from lrmt.db.models import UNFINISHED, Run, State, Sweep, Trial
from lrmt.jobs.core import files
from lrmt.jobs.core.errors import InputError
from lrmt.scheduler import control, queue
from lrmt.scheduler.planning import check_priority, new_id, plan_run
from lrmt.scheduler.settings import Settings
from lrmt.scheduler.sweeps import Standing, advance_sweeps, lead_metric, standings, was_hopeless
from lrmt.worker.card_check import require_usable_card

if TYPE_CHECKING:
    from lrmt.jobs.recipes.schema import Recipe


class _Variant(NamedTuple):
    """One combination of the settings, with the recipe that it gives."""

    settings: dict[str, Any]
    recipe: "Recipe"


def sweep(
    recipe: str | Path, vary: Sequence[str] = (), seeds: int = 1, overrides: Sequence[str] = (), priority: int = 0
) -> dict[str, Any]:
    """Queues a run for each combination of `vary`, which are KEY=V1,V2 strings, and for each of `seeds` seeds.

    Every combination is checked before anything is queued. Only the run that wins on dev is scored on test.
    """
    from lrmt.jobs.recipes.variations import as_overrides, combinations

    check_priority(priority)
    settings, fetcher = Settings.from_environment(), reporting_fetcher()
    require_usable_card(settings)
    variants: list[_Variant] = []
    for varied in combinations(vary, seeds):
        name, checked = checked_recipe(recipe, [*overrides, *as_overrides(varied)], fetcher)
        for earlier in variants:
            if earlier.recipe == checked:
                raise InputError(f"--vary: {earlier.settings} and {varied} come to the same recipe; give one of them")
        variants.append(_Variant(varied, checked))

    record = Sweep(id=new_id(f"sweep-{name}"))
    with files.scratch_folder(settings.home / "runs") as scratch:
        inputs = _keep_shared_inputs(variants, scratch)
        # Every setting gets its first seed before any gets a second, so that hopeless ones are found early.
        for offset in range(seeds):
            for variant, folder in zip(variants, inputs, strict=True):
                run = plan_run(name, _with_seed(variant.recipe, offset), settings.home, priority, is_scored=False)
                shutil.copytree(folder, scratch / run.id, copy_function=files.link_or_copy)
                record.trials.append(Trial(run=run, position=len(record.trials), settings=variant.settings))
        runs = [trial.run for trial in record.trials]
        with submitting() as session:
            store_runs(session, runs, [variant.recipe for variant in variants], scratch)
            session.add(record)
    return {"sweep": record.id, "runs": [run.id for run in runs]}


def is_sweep(name: str) -> bool:
    with transaction() as session:
        return session.get(Sweep, name) is not None


def show_sweep(sweep: str) -> dict[str, Any]:
    """Returns the sweep's runs, each setting's dev scores with the best first, and the winner once there is one."""
    with transaction() as session:
        return _describe(_find(session, sweep))


def watch_sweep(sweep: str) -> Iterator[dict[str, Any]]:
    """Yields `show_sweep` several times a second, ending once the winner has been scored or nothing is left to run."""

    def look(session: Session) -> dict[str, Any]:
        advance_sweeps(session)  # A worker does this too, but there is none if the last run was cancelled.
        session.expire_all()
        return _describe(_find(session, sweep))

    starts, last, home = 0, None, watch_home()
    while True:
        yield (snapshot := patiently(look))
        if snapshot["has_ended"]:
            return
        home.require_present()
        starts = keep_worker_running(starts if snapshot == last else 0, sweep)
        last = snapshot
        time.sleep(POLL_SECONDS)


def wait_for_sweep(sweep: str) -> dict[str, Any]:
    """Blocks until the sweep has ended, and returns `show_sweep`."""
    return deque(watch_sweep(sweep), maxlen=1)[0]


def cancel_sweep(sweep: str) -> dict[str, Any]:
    """Cancels the runs that have not ended. The best of those that have is still scored on test."""
    with submitting() as session:
        for trial in _find(session, sweep).trials:
            if (run := queue.lock_run(session, trial.run_id)) and run.state in UNFINISHED:
                control.cancel(run)
        advance_sweeps(session)
    return show_sweep(sweep)


def _with_seed(recipe: "Recipe", offset: int) -> "Recipe":
    """The held-out rows are still drawn by the recipe's own seed, so that every run is measured on the same ones."""
    from lrmt.jobs.data.splitting import seeded_holdout

    corpora = {
        name: corpus.model_copy(update={"holdout": seeded_holdout(recipe, name)})
        for name, corpus in recipe.corpora.items()
    }
    return recipe.model_copy(update={"seed": (recipe.seed + offset) % 2**32, "corpora": corpora})


def _keep_shared_inputs(variants: Sequence[_Variant], scratch: Path) -> list[Path]:
    """Returns a folder of `keep_inputs` for each variant. Those that differ only in how they train share one."""
    from lrmt.jobs.steps.preflight import require_comparable_on_dev
    from lrmt.jobs.steps.prepare_reuse import preparation_key

    folders = []
    for variant in variants:
        folder = scratch / f"inputs-{preparation_key(variant.recipe)}"
        if not folder.exists():
            keep_inputs(variant.recipe, folder)
        folders.append(folder)
    require_comparable_on_dev([variant.recipe for variant in variants], folders)
    return folders


def _find(session: Session, name: str) -> Sweep:
    found = session.get(Sweep, name)
    if found is None or not found.trials:
        raise InputError(f"there is no sweep '{name}'")
    return found


def _describe(sweep: Sweep) -> dict[str, Any]:
    ranked = standings(sweep)
    runs = [trial.run for trial in sweep.trials]
    is_pending = any(run.state in UNFINISHED for run in runs) or (sweep.decided_at is None and bool(ranked[0].scores))
    steps = [(run, step) for run in runs for step in run.steps if step.state == State.RUNNING]
    return {
        "sweep": sweep.id,
        "runs": [run.id for run in runs],
        "best": sweep.winner_id,
        "is_decided": sweep.decided_at is not None,
        "has_ended": not is_pending,
        "metric": lead_metric(sweep),
        "settings": list(map(_describe_standing, ranked)),
        "running": [{"run": run.id} | describe_step(step) for run, step in steps],
    }


def _describe_standing(standing: Standing) -> dict[str, Any]:
    scores = list(standing.scores.values())
    return {
        "varied": standing.settings,
        "dev_mean": fmean(scores) if scores else None,
        # The spread of the seeds that were not stopped would be too small.
        "dev_spread": stdev(scores) if len(scores) > 1 and not any(map(was_hopeless, standing.runs)) else None,
        "runs": [_describe_run(run, standing.scores.get(run.id)) for run in standing.runs],
    }


def _describe_run(run: Run, dev_score: float | None) -> dict[str, Any]:
    outcome = {"state": run.state, "hopeless": was_hopeless(run), "error": first_error(run)}
    return {"run": run.id, "seed": run.recipe["seed"], "dev_score": dev_score} | outcome
