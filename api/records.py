"""Reading the run database."""

import time
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import Any

from sqlalchemy.orm import Session

from lrmt.api.context import find_run, patiently, timestamp, transaction, watch_home
from lrmt.api.verdicts import verdict_on
from lrmt.db import queries
from lrmt.db.models import UNFINISHED, Evaluation, Run, Schedule, State, Step
from lrmt.jobs.core.errors import InputError, suggest
from lrmt.jobs.scoring.history import STARTING_STEP, is_start_best
from lrmt.jobs.scoring.names import CHRF_METRICS, LABELS
from lrmt.jobs.steps.registry import TRAIN_PHASE
from lrmt.scheduler.run_log import log_path


def runs() -> list[dict[str, Any]]:
    """Every run, oldest first."""
    with transaction() as session:
        summaries = queries.run_summaries(session)
    return [each | {key: timestamp(each[key]) for key in ("created_at", "finished_at")} for each in summaries]


def show(run: str) -> dict[str, Any]:
    """All that is recorded of one run, apart from its scores, and the verdict on it."""
    with transaction() as session:
        found = find_run(session, run)
        metrics = queries.curves_by_phase(session, found)
        best = best_steps(found, metrics)
        scores = queries.scores(session, [found.id], (), ())
        record = {
            "run": found.id,
            "name": found.name,
            "state": found.state,
            "priority": found.priority,
            "created_at": timestamp(found.created_at),
            "finished_at": timestamp(found.finished_at),
            "folder": found.folder,
            "evaluates": found.evaluation and found.evaluation.subject_id,
            "schedule": found.evaluation and found.evaluation.schedule,
            "recipe": found.recipe,
            "steps": [describe_step(step) | {"facts": _plain_facts(step.facts)} for step in found.steps],
            "notes": [note for step in found.steps for note in step.notes],
            "data_report": found.steps[0].facts.get("data_report"),
            "probes": [{"phase": step.phase} | each for step in found.steps for each in step.facts.get("probes", ())],
            "checkpoints": [
                {"phase": step.phase, "step": each.training_step, "path": each.path}
                | {"best": each.training_step == best.get(step.phase), "dev_score": each.dev_score}
                for step in found.steps
                for each in step.checkpoints
            ],
            "artifacts": [artifact.path for step in found.steps for artifact in step.artifacts],
            "metrics": metrics,
        }
    verdict = verdict_on(record, scores)
    return record | {"verdict": verdict.sentences, "outlook": verdict.outlook}


def results(
    runs: Sequence[str] = (),
    *,
    recipes: Sequence[str] = (),
    test_sets: Sequence[str] = (),
    metrics: Sequence[str] = (),
    since: date | None = None,
    until: date | None = None,
) -> list[dict[str, Any]]:
    """One entry for each model, test set, direction and metric of these runs and their evaluations, or of all runs.

    A schedule's name stands for the evaluations that it queued. Dates are local, and include both ends.
    """
    if isinstance(runs, str):
        raise InputError("give a list of runs")
    for metric in set(metrics) - set(LABELS):
        raise InputError(f"there is no metric '{metric}'. {suggest(metric, LABELS)}")
    with transaction() as session:
        run_ids, evaluations = _runs_and_evaluations(session, runs)
        origins = {
            each.run_id: {"evaluates": each.subject_id, "schedule": each.schedule}
            | {"evaluated_at": timestamp(each.run.finished_at)}
            for each in evaluations
        }
        about = {
            run: {"recipe": recipe, "date": timestamp(moment)} | origins.get(run, {})
            for run, recipe, moment in queries.run_dates(session, [*run_ids, *origins] if runs else None)
            if recipe in (recipes or [recipe])
            and (since or date.min) <= moment.astimezone().date() <= (until or date.max)
        }
        scores = queries.scores(session, [*run_ids, *origins] if runs else None, test_sets, metrics)
    for score in scores:
        if score["metric"] in CHRF_METRICS:
            score["mismatched"] = score["details"].get("mismatched")  # Scores from before version 0.5 have none.
    return [score | about[score["run"]] for score in scores if score["run"] in about]


def failed_evaluations(runs: Sequence[str] = ()) -> list[dict[str, Any]]:
    """The evaluations that failed, oldest first, with their causes. `runs` is as for `results`, which lacks them."""
    with transaction() as session:
        _, evaluations = _runs_and_evaluations(session, runs)
        return [
            {"run": each.run_id, "evaluates": each.subject_id, "schedule": each.schedule}
            | {"evaluated_at": timestamp(each.run.finished_at), "error": first_error(each.run)}
            for each in evaluations
            if each.run.state == State.FAILED
        ]


def first_error(run: Run) -> str | None:
    return next((step.error for step in run.steps if step.error), None)


def _runs_and_evaluations(session: Session, names: Sequence[str]) -> tuple[list[str], list[Evaluation]]:
    """Returns the ids of the named runs, and the evaluations of those and of the named schedules, or else all."""
    run_ids, evaluations = [], [] if names else list(queries.evaluations(session))
    for name in names:
        history = queries.evaluations(session, Evaluation.schedule == name)
        if not history and not session.get(Schedule, name):
            run_ids.append(find_run(session, name).id)
            of_run = (Evaluation.subject_id == run_ids[-1]) | (Evaluation.run_id == run_ids[-1])
            history = queries.evaluations(session, of_run)
        evaluations += history
    return run_ids, evaluations


def logs(run: str, follow: bool = False) -> Iterator[str]:
    """The lines of a run's log; with `follow`, until the run ends."""
    position = 0
    with transaction() as session:
        found = find_run(session, run)
    run, home = found.id, watch_home()
    while True:
        home.require_present()
        more_to_come = follow and patiently(lambda session: find_run(session, run).state) in UNFINISHED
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


def best_steps(run: Run, metrics: Mapping[str, Mapping[str, Any]]) -> dict[str | None, int]:
    """Returns the best step of each phase. Version 0.3.0 never marked the starting model, so the curves are asked."""
    best = {step.phase: each.training_step for step in run.steps for each in step.checkpoints if each.best}
    for step in run.steps:
        if step.kind == TRAIN_PHASE.name and step.phase and step.state == State.SUCCEEDED:
            curves = {name: dict(curve) for name, curve in metrics[step.phase].items()}
            if is_start_best(curves):
                best[step.phase] = STARTING_STEP
    return best


def describe_step(step: Step) -> dict[str, Any]:
    fields = ("kind", "phase", "state", "attempts", "progress", "seconds", "detail", "error")
    return {field: getattr(step, field) for field in fields}


def _plain_facts(facts: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in facts.items() if name not in ("data_report", "probes")}
