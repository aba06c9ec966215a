"""The order of the queue, and how steps start and end. The database is the truth, not the broker.

Whoever changes a run or its steps locks the run's row first, so changes to one run never interleave.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Select, exists, select, update
from sqlalchemy.orm import Session, aliased, contains_eager

from lrmt.db.models import ACTIVE, Run, State, Step, now
from lrmt.jobs.steps.registry import step_kind
from lrmt.scheduler.run_log import add_to_log

MAX_CRASHES = 3


class Attempt(NamedTuple):
    """One start of one step. Writes carry it as a fencing token, so that those of a replaced attempt are refused."""

    step_id: int
    number: int
    run_id: str  # The step's id alone would not do, since SQLite gives a deleted step's id to a new one.

    @classmethod
    def latest(cls, step: Step) -> "Attempt":
        return cls(step.id, step.attempts, step.run_id)


def _in_order(state: State) -> Select[Any]:
    query = select(Step).join(Run).options(contains_eager(Step.run)).where(Step.state == state)
    return query.order_by(Run.priority.desc(), Run.created_at, Run.id, Step.position)


def steps_in(session: Session, state: State) -> Sequence[Step]:
    """Returns the steps in this state, the most urgent first."""
    return session.scalars(_in_order(state)).all()


def head(session: Session) -> Step | None:
    """Returns the first waiting step whose run has finished every step before it."""
    earlier = aliased(Step)
    blocked = exists().where(
        earlier.run_id == Step.run_id, earlier.position < Step.position, earlier.state != State.SUCCEEDED
    )
    step: Step | None = session.scalar(_in_order(State.QUEUED).where(~blocked).limit(1))
    return step


def is_idle(session: Session) -> bool:
    """Returns whether no step is running or waiting. Paused steps do not count."""
    return not session.scalar(select(exists().where(Step.state.in_(ACTIVE))))


def more_urgent_step(session: Session, step: Step) -> Step | None:
    """Returns the waiting step that this running step should give its device to, if there is one.

    Of all the running steps that can yield, only the least urgent one ever has to.
    """
    waiting = head(session)
    if waiting is None or waiting.run.priority <= step.run.priority:
        return None
    yielding = [each for each in steps_in(session, State.RUNNING) if step_kind(each.kind).can_yield]
    if yielding and yielding[-1] is step:
        return waiting
    return None


def lock_run(session: Session, run_id: str) -> Run | None:
    """Locks the run's row until this transaction ends, and returns the run freshly read, or None if it is deleted.

    The lock is taken by an update that changes nothing, since SQLite has no FOR UPDATE.
    """
    session.flush()
    locked = session.connection().execute(update(Run).where(Run.id == run_id).values(priority=Run.priority)).rowcount
    session.expire_all()
    return session.get_one(Run, run_id) if locked else None


def claim(session: Session, step_id: int, device: str) -> Attempt | None:
    """Marks the step as running if it is the head of the queue, else returns None. The caller holds the device."""
    step = head(session)
    if step is None or step.id != step_id:
        return None
    # Another worker may have claimed the step, or a user paused it, before the lock was ours.
    if not lock_run(session, step.run_id) or step.state != State.QUEUED:
        return None
    # The run comes first, since loading it flushes. A flush in the middle of the lines below would record the step as
    # running on its previous device, which may be in use.
    step.run.state = State.RUNNING
    step.attempts += 1
    step.state = State.RUNNING
    step.device = device
    step.heartbeat_at = now()
    step.detail = {"activity": "starting"}
    return Attempt.latest(step)


def fenced_step(session: Session, attempt: Attempt) -> Step | None:
    """Returns the step, locked and with its lease renewed, or None if the attempt has ended or been replaced."""
    step = session.get(Step, attempt.step_id) if lock_run(session, attempt.run_id) else None
    if step is None or step.state != State.RUNNING or Attempt.latest(step) != attempt:
        return None
    step.heartbeat_at = now()
    return step


def succeed(step: Step) -> None:
    """Marks the step as done, and its run too if it is the last step."""
    step.state = State.SUCCEEDED
    step.progress = 1.0
    step.detail = {}
    step.error = None
    if step is step.run.steps[-1]:
        step.run.state = State.SUCCEEDED
        step.run.finished_at = now()
    elif step.run.state == State.RUNNING:
        step.run.state = State.QUEUED


def fail(step: Step, cause: str) -> None:
    """Marks the step and its run as failed, and cancels the run's later steps."""
    step.state = State.FAILED
    step.detail = {}
    step.error = cause
    step.run.state = State.FAILED
    step.run.finished_at = now()
    for later in step.run.steps[step.position + 1 :]:
        later.state = State.CANCELLED


def requeue(step: Step) -> None:
    """Puts the step back in the queue, unless its run was paused or cancelled meanwhile."""
    if step.run.state == State.RUNNING:
        step.run.state = State.QUEUED
    step.state = step.run.state
    step.detail = {}


def record_crash(session: Session, attempt: Attempt, cause: str) -> None:
    """Requeues the step of an attempt whose process is gone, or fails it if it has crashed too often.

    This does nothing if the attempt recorded an ending of its own.
    """
    if step := fenced_step(session, attempt):
        add_to_log(step.run, f"Attempt {attempt.number} at {step.kind} ended: {cause}")
        if step.run.state in ACTIVE:
            step.crashes += 1
        if step.crashes < MAX_CRASHES:
            requeue(step)
        else:
            fail(step, f"died {step.crashes} times without a new checkpoint; the last time, {cause}")
