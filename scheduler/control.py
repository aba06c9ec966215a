"""What a user can do to a locked run. A running step is left to its worker, which sees the run's state and stops it."""

from collections.abc import Collection

from lrmt.db.models import UNFINISHED, Run, State, now
from lrmt.jobs.core.errors import InputError
from lrmt.scheduler.run_log import add_to_log


def pause(run: Run) -> None:
    _require(run, UNFINISHED, "only an unfinished run can be paused")
    _set_state(run, State.PAUSED, "Paused")


def cancel(run: Run) -> None:
    _require(run, (*UNFINISHED, State.CANCELLED), "only an unfinished run can be cancelled")
    _set_state(run, State.CANCELLED, "Cancelled")


def resume(run: Run) -> None:
    _require(run, UNFINISHED, "`resume` is for a paused run, and `retry` for a failed or cancelled one")
    if run.state == State.PAUSED:
        _set_state(run, State.QUEUED, "Resumed")


def retry(run: Run) -> None:
    _require(run, (State.FAILED, State.CANCELLED), "`retry` is for a failed or cancelled run")
    for step in run.steps:
        step.crashes = 0
        step.error = None
    _set_state(run, State.QUEUED, "Retrying")


def _require(run: Run, states: Collection[State], rule: str) -> None:
    if run.state not in states:
        verb = "has" if run.state in (State.SUCCEEDED, State.FAILED) else "is"
        raise InputError(f"{run.id} {verb} {run.state}; {rule}")


def _set_state(run: Run, state: State, event: str) -> None:
    if run.state == state:
        return
    add_to_log(run, event)
    run.state = state
    run.finished_at = now() if state == State.CANCELLED else None
    for step in run.steps:
        if step.state not in (State.RUNNING, State.SUCCEEDED):
            step.state = state
        elif step.state == State.RUNNING and state == State.QUEUED:
            run.state = State.RUNNING
