"""Pausing, cancelling, continuing and reordering runs. Each returns the run's id and its state afterwards."""

import logging
import time
from collections.abc import Callable
from typing import Any

from lrmt.api.context import database, find_and_lock_run, find_run, transaction
from lrmt.api.queueing import submitting
from lrmt.db.models import ACTIVE, UNFINISHED, Run, State
from lrmt.jobs.core.errors import InputError
from lrmt.scheduler import control
from lrmt.scheduler.planning import check_priority
from lrmt.scheduler.settings import Settings
from lrmt.worker.recovery import recover_local_steps
from lrmt.worker.timing import CHECKPOINT_GRACE_SECONDS

_POLL_SECONDS = 0.1

logger = logging.getLogger(__name__)


def pause(run: str) -> dict[str, Any]:
    """Returns once its step has saved a checkpoint and left the device."""
    return _stop(run, control.pause)


def cancel(run: str) -> dict[str, Any]:
    """As `pause`, but for good. Its checkpoints stay, and `retry` would continue from them."""
    return _stop(run, control.cancel)


def resume(run: str) -> dict[str, Any]:
    """Put a paused run back in the queue."""
    return _continue(run, control.resume)


def retry(run: str) -> dict[str, Any]:
    """Continue a failed or cancelled run from its last checkpoint."""
    return _continue(run, control.retry)


def set_priority(run: str, priority: int) -> dict[str, Any]:
    """Higher runs sooner, and takes the device from training of a lower priority."""
    check_priority(priority)
    with transaction() as session:
        found = find_and_lock_run(session, run)
        if found.state not in UNFINISHED:
            raise InputError(f"{found.id} has ended, so its priority no longer matters")
        found.priority = priority
    return {"run": found.id, "state": found.state, "priority": priority}


def _continue(run: str, change: Callable[[Run], None]) -> dict[str, Any]:
    with submitting() as session:
        change(found := find_and_lock_run(session, run))
    return {"run": found.id, "state": found.state}


def _stop(run: str, change: Callable[[Run], None]) -> dict[str, Any]:
    settings = Settings.from_environment()
    with transaction() as session:
        change(found := find_and_lock_run(session, run, newest=False))
    deadline = time.monotonic() + CHECKPOINT_GRACE_SECONDS + 5
    while time.monotonic() < deadline:
        with transaction() as session:
            found = find_run(session, found.id)
            if found.state in ACTIVE or all(step.state != State.RUNNING for step in found.steps):
                break
        recover_local_steps(database(settings), settings)  # there may be no worker to notice that the step is dead
        time.sleep(_POLL_SECONDS)
    else:
        logger.warning("Its step has not stopped. If its machine is gone, the next worker will notice.")
    return {"run": found.id, "state": found.state}
