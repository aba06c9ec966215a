"""The order of the queue and every change of a step's state. The database is the truth, not the broker."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Select, exists, select, update
from sqlalchemy.orm import Session, aliased, contains_eager

from lrmt.db.models import UNFINISHED, Run, State, Step, now

MOST_CRASHES = 3


class Attempt(NamedTuple):
    step_id: int
    number: int


def _in_order(state: State) -> Select[Any]:
    query = select(Step).join(Run).options(contains_eager(Step.run)).where(Step.state == state)
    return query.order_by(Run.priority.desc(), Run.created_at, Run.id, Step.position)


def running_steps(session: Session) -> Sequence[Step]:
    return session.scalars(_in_order(State.RUNNING)).all()


def waiting_steps(session: Session) -> Sequence[Step]:
    return session.scalars(_in_order(State.QUEUED)).all()


def head(session: Session) -> Step | None:
    """The first waiting step whose run has finished every step before it."""
    earlier = aliased(Step)
    blocked = exists().where(
        earlier.run_id == Step.run_id, earlier.position < Step.position, earlier.state != State.SUCCEEDED
    )
    step: Step | None = session.scalar(_in_order(State.QUEUED).where(~blocked).limit(1))
    return step


def is_idle(session: Session) -> bool:
    return not session.scalar(select(exists().where(Step.state.in_(UNFINISHED))))


def claim(session: Session, step_id: int, device: str) -> Attempt | None:
    """Start the step if it is the head of the queue. The caller holds the device's lock."""
    step = head(session)
    if step is None or step.id != step_id:
        return None
    attempt = Attempt(step_id, step.attempts + 1)
    changes = {"state": State.RUNNING, "attempts": attempt.number, "device": device, "detail": {"activity": "starting"}}
    if not _compare_and_set(session, Attempt(step_id, step.attempts), State.QUEUED, changes):
        return None
    step.run.state = State.RUNNING
    return attempt


def fenced_step(session: Session, attempt: Attempt) -> Step | None:
    """The step, locked for this transaction, unless the attempt has ended or been replaced."""
    if not _compare_and_set(session, attempt, State.RUNNING, {}):
        return None
    return session.get_one(Step, attempt.step_id, populate_existing=True)


def succeed(step: Step) -> None:
    step.state, step.progress, step.detail, step.error = State.SUCCEEDED, 1.0, {}, None
    if step is step.run.steps[-1]:
        step.run.state, step.run.finished_at = State.SUCCEEDED, now()


def fail(step: Step, cause: str) -> None:
    step.state, step.detail, step.error = State.FAILED, {}, cause
    step.run.state, step.run.finished_at = State.FAILED, now()
    for later in step.run.steps[step.position + 1 :]:
        later.state = State.CANCELLED


def requeue(step: Step) -> None:
    step.state = step.run.state = State.QUEUED
    step.detail = {}


def record_crash(session: Session, attempt: Attempt, cause: str) -> None:
    """The attempt's process is gone. Does nothing if it recorded an ending of its own."""
    if step := fenced_step(session, attempt):
        step.crashes += 1
        if step.crashes < MOST_CRASHES:
            requeue(step)
        else:
            fail(step, f"died {step.crashes} times without a new checkpoint; the last time, {cause}")


def _compare_and_set(session: Session, attempt: Attempt, state: State, changes: dict[str, Any]) -> bool:
    matching = update(Step).where(Step.id == attempt.step_id, Step.attempts == attempt.number, Step.state == state)
    return session.connection().execute(matching.values(heartbeat_at=now(), **changes)).rowcount == 1
