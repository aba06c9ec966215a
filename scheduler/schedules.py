"""Turning schedules that are due into evaluations in the queue."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from sqlalchemy import ColumnElement, or_, select, update
from sqlalchemy.orm import Session

from lrmt.db import queries
from lrmt.db.models import UNFINISHED, Evaluation, Run, Schedule, State, Step, Sweep, Trial
from lrmt.jobs.core.names import BASELINE
from lrmt.jobs.steps.registry import PREPARE, TRAIN_PHASE
from lrmt.scheduler.cron import next_after
from lrmt.scheduler.planning import plan_evaluation

_CLOCK_TOLERANCE = timedelta(days=1)


def all_schedules(session: Session) -> Sequence[Schedule]:
    return session.scalars(select(Schedule).order_by(Schedule.name)).all()


def fire_due(session: Session, moment: datetime) -> list[Run]:
    """Queues an evaluation for each schedule that is due at `moment`, and returns the new runs.

    A schedule fires once, however many firings it missed and however many schedulers call this.
    """
    queued = []
    for schedule in all_schedules(session):
        if schedule.next_run_at <= moment:
            if _advance(session, schedule, moment) and (run := _fire(session, schedule, moment)):
                queued.append(run)
        elif schedule.next_run_at > next_after(schedule.cron, schedule.timezone, moment + _CLOCK_TOLERANCE):
            # Its next time was set by a clock that ran far ahead, and that has since been corrected.
            _advance(session, schedule, moment)
    return queued


def subject_of(session: Session, schedule: Schedule) -> Run | None:
    """Returns the run that the schedule would score now, if any has a checkpoint."""
    which = Run.id == schedule.run_id
    if schedule.run_id is None:
        which = (Run.name == schedule.recipe) & (Run.state != State.CANCELLED)
        # Of a sweep's runs, only the winner may be scored on test.
        which &= Run.id.not_in(select(Trial.run_id)) | Run.id.in_(select(Sweep.winner_id))
        for side, code in (schedule.request.get("languages") or {}).items():
            which &= Run.recipe["languages"][side].as_string() == code
    return latest_trained(session, which, schedule.request["checkpoint"])


def latest_trained(session: Session, which: ColumnElement[bool], checkpoint: str) -> Run | None:
    """Returns the latest run matching `which` that has that checkpoint, or will write it as it yields."""
    has_checkpoint = Step.state == State.SUCCEEDED
    if checkpoint != "best":
        has_checkpoint = or_(Step.checkpoints.any(), (Step.state == State.RUNNING) & (Step.progress > 0))
    is_training = (Step.kind == TRAIN_PHASE.name) & (Step.phase != BASELINE)
    is_prepared = (Step.kind == PREPARE.name) & (Step.state == State.SUCCEEDED)
    scores_its_base = Run.steps.any(is_prepared) & ~Run.steps.any(is_training)
    query = select(Run).where(which, Run.steps.any(is_training & has_checkpoint) | scores_its_base)
    return session.scalar(query.order_by(Run.created_at.desc()).limit(1))


def _advance(session: Session, schedule: Schedule, moment: datetime) -> bool:
    """Moves the schedule's next time past `moment`, and returns False if another scheduler has just done so."""
    unchanged = update(Schedule).where(Schedule.name == schedule.name, Schedule.next_run_at == schedule.next_run_at)
    following = next_after(schedule.cron, schedule.timezone, moment)
    return session.connection().execute(unchanged.values(next_run_at=following)).rowcount == 1


def _fire(session: Session, schedule: Schedule, moment: datetime) -> Run | None:
    session.refresh(schedule)
    schedule.last_fired_at = moment
    schedule.skipped = None
    subject = subject_of(session, schedule)
    if waiting := queries.evaluations(session, Evaluation.schedule == schedule.name, Run.state.in_(UNFINISHED)):
        schedule.skipped = f"{waiting[0].run_id} had not finished"
    elif subject is None:
        schedule.skipped = "there was no checkpoint to score"
    else:
        run = plan_evaluation(subject, schedule.request, schedule.name)
        session.add(run)
        session.flush()
        return run
    return None
