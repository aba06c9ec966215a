"""The Celery worker: four tasks that each claim and run a step, and a thread that repairs the queue."""

import logging
import os
import signal
import threading
import time
from typing import Any

from celery import signals
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from lrmt.db.models import Step
from lrmt.scheduler import queue
from lrmt.scheduler.broker import create_app, nudge
from lrmt.scheduler.planning import STEP_KINDS, log_path
from lrmt.scheduler.settings import Settings
from lrmt.worker import presence
from lrmt.worker.devices import find_device, machine_id, try_lock
from lrmt.worker.supervision import run_attempt

_SECONDS_BETWEEN_CHECKS = 1.0
_IDLE_SECONDS_BEFORE_EXIT = 3.0

logger = logging.getLogger(__name__)


class WorkerService:
    def __init__(self, settings: Settings, exit_when_idle: bool) -> None:
        self._settings = settings
        self._exit_when_idle = exit_when_idle
        self._database = settings.open_database()
        self._app = create_app(settings)
        self._machine = machine_id(settings.lock_folder)
        self._device = find_device()
        self._stopping = threading.Event()
        # Keeps the reconciler's brief use of the device lock from making a task think that the device is busy.
        self._turn = threading.Lock()
        self._busy_at = time.monotonic()

    def serve(self) -> None:
        def task(step_id: int) -> None:
            self._run_step(step_id)

        for kind in STEP_KINDS:
            self._app.task(name=kind, shared=False)(task)
        reconciler = threading.Thread(target=self._keep_reconciling, daemon=True)
        signals.worker_shutting_down.connect(lambda **_: self._stopping.set(), weak=False)
        alone: dict[str, Any] = {"without_gossip": True, "without_mingle": True, "without_heartbeat": True}
        worker = self._app.Worker(pool="threads", concurrency=1, loglevel="WARNING", quiet=True, **alone)
        logger.setLevel(logging.INFO)
        reconciler.start()
        try:
            worker.start()
        finally:
            self._stopping.set()
            reconciler.join()
            with self._database.transaction() as session:
                presence.withdraw(session, self._machine)

    def _run_step(self, step_id: int) -> None:
        with self._turn, try_lock(self._settings.lock_folder, self._device) as lock:
            if lock is None or self._stopping.is_set():
                return
            with self._database.transaction() as session:
                self._recover_steps_on(self._device, session)
                if not (attempt := queue.claim(session, step_id, f"{self._machine}/{self._device}")):
                    return
                step = session.get_one(Step, step_id)
                logger.info("Running %s of %s", step.kind, step.run_id)
                log = log_path(step.run)
            try:
                ending = run_attempt(attempt, self._settings, log, lock, self._stopping)
            except OSError as error:
                ending = f"it could not be started: {error}"
            with self._database.transaction() as session:
                queue.record_crash(session, attempt, ending)
        self._nudge_head()

    def _keep_reconciling(self) -> None:
        while not self._stopping.is_set():
            try:
                self._reconcile()
            except (SQLAlchemyError, OSError) as error:
                logger.warning("Cannot check the queue; will try again: %s", getattr(error, "orig", error))
            self._stopping.wait(_SECONDS_BETWEEN_CHECKS)

    def _reconcile(self) -> None:
        with self._database.transaction() as session:
            presence.announce(session, self._machine, os.getpid(), self._device)
            if not queue.is_idle(session):
                self._busy_at = time.monotonic()
            in_use = [(step.device or "").partition("/") for step in queue.running_steps(session)]
        if self._turn.acquire(blocking=False):
            try:
                for device in {self._device, *(name for machine, _, name in in_use if machine == self._machine)}:
                    self._check_device(device)
            finally:
                self._turn.release()
        if self._exit_when_idle and time.monotonic() - self._busy_at > _IDLE_SECONDS_BEFORE_EXIT:
            self._leave_unless_needed()

    def _check_device(self, device: str) -> None:
        with try_lock(self._settings.lock_folder, device) as lock:
            if lock is None:
                return
            with self._database.transaction() as session:
                self._recover_steps_on(device, session)
        if device == self._device:
            self._nudge_head()

    def _recover_steps_on(self, device: str, session: Session) -> None:
        """The caller holds the device's lock, so no step recorded as running there can be alive."""
        for step in queue.running_steps(session):
            if step.device == f"{self._machine}/{device}":
                queue.record_crash(session, queue.Attempt(step.id, step.attempts), "its worker died with it")

    def _nudge_head(self) -> None:
        with self._database.transaction() as session:
            step = queue.head(session)
        if step:
            nudge(self._app, step)

    def _leave_unless_needed(self) -> None:
        # `submit` queues its run, then looks for a worker. Doing the reverse here leaves no gap between the two.
        with self._database.transaction() as session:
            presence.withdraw(session, self._machine)
        with self._database.transaction() as session:
            if queue.is_idle(session):
                self._stopping.set()
                os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    WorkerService(Settings.from_environment(), exit_when_idle=True).serve()
