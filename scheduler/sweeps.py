"""Ranking a sweep's settings by their dev scores, and giving the winner its test."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any, NamedTuple

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from lrmt.db.models import UNFINISHED, Run, State, Step, Sweep, Trial, now
from lrmt.jobs.scoring.names import LOWER_IS_BETTER
from lrmt.jobs.steps.registry import SCORING_KINDS, TRAIN_PHASE
from lrmt.jobs.tasks import task_named
from lrmt.scheduler import control, queue
from lrmt.scheduler.run_log import add_to_log


class Standing(NamedTuple):
    """How one combination of settings has done."""

    settings: dict[str, Any]
    runs: list[Run]  # There is one for each seed.
    scores: dict[str, float]  # These are the dev scores of those that were trained to the end, by their ids.


def lead_metric(sweep: Sweep) -> str:
    return task_named(sweep.trials[0].run.recipe["task"]).metrics[0]


def standings(sweep: Sweep) -> list[Standing]:
    """Returns the sweep's settings, with the best mean dev score first and those without a score last."""
    by_direction = {
        trial.run_id: scores for trial in sweep.trials if (scores := _last_facts(trial.run).get("dev_scores"))
    }
    # Runs may differ in their directions, and only those that they all have can be compared.
    shared = set.intersection(*map(set, by_direction.values())) if by_direction else set()
    found: list[Standing] = []
    for trial in sweep.trials:
        standing = next((each for each in found if each.settings == trial.settings), None)
        if standing is None:
            found.append(standing := Standing(trial.settings, [], {}))
        standing.runs.append(trial.run)
        if shared and trial.run_id in by_direction:
            standing.scores[trial.run_id] = fmean(by_direction[trial.run_id][each] for each in sorted(shared))

    def rank(standing: Standing) -> tuple[bool, bool, float]:
        # A setting that was hopeless with one seed is not saved by its luck with another.
        was_stopped = any(map(was_hopeless, standing.runs))
        return not standing.scores, was_stopped, _sign(sweep) * fmean(standing.scores.values() or [0.0])

    return sorted(found, key=rank)


def was_hopeless(run: Run) -> bool:
    """Returns whether the run was stopped early for being far behind another of its sweep."""
    return bool(_last_facts(run).get("hopeless"))


def undecided_sweeps(session: Session) -> Sequence[Sweep]:
    return session.scalars(select(Sweep).where(Sweep.decided_at.is_(None))).all()


def advance_sweeps(session: Session) -> None:
    """Cancels the further seeds of hopeless settings, and decides each sweep whose runs have all ended.

    Any number of processes may call it at any time, and only one of them decides a sweep.
    """
    for sweep in undecided_sweeps(session):
        hopeless = [trial.settings for trial in sweep.trials if was_hopeless(trial.run)]
        for trial in sweep.trials:
            if trial.settings in hopeless and _has_not_begun(trial.run):
                run = queue.lock_run(session, trial.run_id)
                if run and _has_not_begun(run):
                    run.steps[0].notes = ["Its settings were hopeless with another seed, so it was cancelled."]
                    control.cancel(run)
        if sweep.trials and not any(trial.run.state in UNFINISHED for trial in sweep.trials):
            _decide(session, sweep)


def _decide(session: Session, sweep: Sweep) -> None:
    """A sweep in which no run has a score stays undecided, since its runs can be retried."""
    scores = standings(sweep)[0].scores
    if not scores:
        return
    best = min(scores, key=lambda run: _sign(sweep) * scores[run])
    winner = queue.lock_run(session, best)
    undecided = update(Sweep).where(Sweep.id == sweep.id, Sweep.decided_at.is_(None))
    if winner and session.connection().execute(undecided.values(decided_at=now(), winner_id=best)).rowcount:
        add_to_log(winner, f"It is the best of {sweep.id} on dev, so it is now scored on test")
        for kind in SCORING_KINDS:
            winner.steps.append(Step(position=len(winner.steps), kind=kind.name))
        winner.state = State.QUEUED
        winner.finished_at = None


def _sign(sweep: Sweep) -> int:
    """A score times this is lowest for the best."""
    return 1 if lead_metric(sweep) in LOWER_IS_BETTER else -1


def _has_not_begun(run: Run) -> bool:
    """A run that has a note was cancelled here before, and its user has since asked for it with `retry`."""
    return run.state == State.QUEUED and not run.steps[0].attempts and not run.steps[0].notes


def _last_facts(run: Run) -> dict[str, Any]:
    """Returns the facts of the run's last phase, or nothing if that has not finished."""
    step = [each for each in run.steps if each.kind == TRAIN_PHASE.name][-1]
    return step.facts if step.state == State.SUCCEEDED else {}


def sibling_folders(session: Session, run: Run) -> tuple[list[str], list[str]]:
    """Returns the folders of the other runs of this run's sweep, and those among them that have other settings.

    Only the latter are its rivals. Stopping a seed for losing to another seed would hide how much the seeds differ.
    """
    own = session.get(Trial, run.id)
    if own is None:
        return [], []
    others = [trial for trial in own.sweep.trials if trial is not own]
    return [each.run.folder for each in others], [each.run.folder for each in others if each.settings != own.settings]
