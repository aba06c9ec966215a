"""Claiming a step for this worker's device, running it, and deciding when it has to stop."""

import logging
import threading
import time

from sqlalchemy.orm import Session

from lrmt.db.connection import Database
from lrmt.db.models import ACTIVE, Step
from lrmt.jobs.steps.registry import step_kind
from lrmt.scheduler import queue
from lrmt.scheduler.run_log import add_to_log, log_path
from lrmt.scheduler.settings import Settings
from lrmt.worker import timing
from lrmt.worker.devices import find_device, machine_id, try_lock
from lrmt.worker.environment import detached_environment
from lrmt.worker.home import HomeWatch, database_inode
from lrmt.worker.recovery import note_holder, recover_local_steps, recover_steps_on
from lrmt.worker.supervision import Supervisor

logger = logging.getLogger(__name__)


class StepRunner:
    """Runs one step at a time on this worker's device. Its methods may be called from any thread."""

    def __init__(self, database: Database, settings: Settings, home: HomeWatch) -> None:
        self.machine = machine_id(settings.lock_folder)
        self.device = find_device()
        self.closing = threading.Event()
        self._database = database
        self._settings = settings
        self._home = home
        self._database_inode = database_inode(settings)
        self._environment = detached_environment(settings)
        # `is_free` takes the device's lock for a moment. Without this lock, `run` could then take the device for busy.
        self._thread_lock = threading.Lock()
        self._supervisor: Supervisor | None = None
        self._outranked_since: float | None = None

    def run(self, step_id: int) -> None:
        """Runs the step to its end. Does nothing unless the device is free and the step is the head of the queue."""
        with self._thread_lock, try_lock(self._settings.lock_folder, self.device) as lock:
            if lock is None or self.closing.is_set() or self._home.is_gone():
                return
            note_holder(lock, self._database_inode)
            with self._database.transaction() as session:
                recover_steps_on(session, self.machine, self.device)
            with self._database.transaction() as session:
                if not (attempt := queue.claim(session, step_id, f"{self.machine}/{self.device}")):
                    return
                step = session.get_one(Step, step_id)
                log = log_path(step.run)
            logger.info("Running %s of %s", step.kind, step.run_id)
            self._outranked_since = None
            self._supervisor = Supervisor(attempt, step_kind(step.kind), self._settings, self._environment)
            if self.closing.is_set():
                self._supervisor.stop.set()
            try:
                crash = None if self._home.is_gone() else self._supervisor.run(log, lock)
            except OSError as error:
                crash = f"it could not be started: {error}"
            self._supervisor = None
            with self._database.transaction() as session:
                if crash and not self._home.is_gone():
                    queue.record_crash(session, attempt, crash)
                elif unrecorded := queue.fenced_step(session, attempt):
                    queue.requeue(unrecorded)

    @property
    def is_running(self) -> bool:
        return self._supervisor is not None

    def is_free(self) -> bool:
        """Puts this machine's dead steps back in the queue, and returns whether the device could take a step now."""
        if not self._thread_lock.acquire(blocking=False):
            return False
        try:
            recover_local_steps(self._database, self._settings)
            with try_lock(self._settings.lock_folder, self.device) as lock:
                return lock is not None
        finally:
            self._thread_lock.release()

    def review(self, session: Session) -> None:
        """Renews the running step's lease, and stops the step if it was replaced, paused, cancelled or outranked."""
        if not (supervisor := self._supervisor):
            return
        step = queue.fenced_step(session, supervisor.attempt)
        if step is None or step.run.state not in ACTIVE:
            supervisor.stop.set()
        elif not (urgent := queue.more_urgent_step(session, step)):
            self._outranked_since = None
        elif self._outranked_since is None:
            self._outranked_since = time.monotonic()
        elif time.monotonic() - self._outranked_since > timing.SECONDS_BEFORE_YIELDING and not supervisor.stop.is_set():
            add_to_log(step.run, f"Giving way to {urgent.run_id}")
            supervisor.stop.set()

    def close(self) -> None:
        """Starts no more steps, and asks the running one to stop."""
        self.closing.set()
        if supervisor := self._supervisor:
            supervisor.stop.set()

    def wait(self) -> None:
        """Blocks until the running step, if there is one, has ended."""
        with self._thread_lock:
            pass
