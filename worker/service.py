"""The Celery worker: a task for each kind of step, and a thread that keeps the queue moving."""

import os
import signal
import sys
import threading
import time
from contextlib import suppress

from celery import signals

from lrmt.db.connection import OUTAGES
from lrmt.db.models import Role, Step
from lrmt.jobs.core import disk
from lrmt.jobs.steps.registry import STEP_KINDS
from lrmt.scheduler import queue
from lrmt.scheduler.broker import create_app, notify_workers
from lrmt.scheduler.schedules import all_schedules
from lrmt.scheduler.settings import Settings
from lrmt.scheduler.sweeps import advance_sweeps
from lrmt.worker import presence, timing
from lrmt.worker.beat import beat_service
from lrmt.worker.devices import ask_for
from lrmt.worker.home import HomeGoneError, HomeWatch
from lrmt.worker.logs import log_to_stderr, logging_errors
from lrmt.worker.recovery import Leases
from lrmt.worker.runner import StepRunner


class WorkerService:
    """Serves the queue on one device, and fires the schedules too if `with_scheduler` is set."""

    def __init__(self, settings: Settings, exit_when_idle: bool, with_scheduler: bool) -> None:
        self._settings = settings
        self._exit_when_idle = exit_when_idle
        self._home = HomeWatch(settings.home)
        self._database = settings.open_database()
        self._home.include_database(settings)
        self._machine = presence.service_machine(settings)
        self._app = create_app(settings)
        self._beat = beat_service(self._app, self._database, self._home) if with_scheduler else None
        self._runner = StepRunner(self._database, settings, self._home)
        self._leases = Leases(settings)
        self._finished = threading.Event()
        self._busy_at = time.monotonic()
        self._announced_at = -timing.SECONDS_BETWEEN_ANNOUNCEMENTS
        self._offered: queue.Attempt | None = None
        self._offered_at = 0.0

    def serve(self) -> None:
        """Serves until SIGTERM or Ctrl-C, or until it is idle if it was told to exit then.

        Raises HomeGoneError, after stopping its step, if the home is removed or moved.
        """

        def task(step_id: int) -> None:
            self._run_step(step_id)

        for kind in STEP_KINDS:
            self._app.task(name=kind.name, shared=False)(task)
        signals.setup_logging.connect(lambda **_: log_to_stderr(self._home), weak=False)
        signals.worker_shutting_down.connect(lambda **_: self._runner.close(), weak=False)
        worker = self._app.Worker(
            pool="threads",
            concurrency=1,
            quiet=True,
            redirect_stdouts=False,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        )
        # Celery's signal handlers must be in place before the thread below can start a step.
        worker.install_platform_tweaks(worker)
        reconciler = threading.Thread(target=self._keep_reconciling, daemon=True)
        reconciler.start()
        threading.Thread(target=self._fire_schedules, daemon=True).start()
        try:
            worker.start()
        finally:
            self._runner.close()
            self._runner.wait()
            self._finished.set()
            reconciler.join()
            if self._beat:
                self._beat.stop()
            with suppress(*OUTAGES), self._database.transaction() as session:
                presence.withdraw(session, self._machine)
        self._home.require_present()

    def _fire_schedules(self) -> None:
        if self._beat:
            with suppress(HomeGoneError):  # `serve` reports it.
                self._beat.start()

    def _run_step(self, step_id: int) -> None:
        with logging_errors("run a step"):
            self._runner.run(step_id)
            with self._database.transaction() as session:
                advance_sweeps(session)
            if following := self._step_to_offer():
                notify_workers(self._app, following)

    def _keep_reconciling(self) -> None:
        while not self._finished.is_set():
            if self._home.is_gone():
                self._leave()
                return
            with logging_errors("check the queue"):
                try:
                    self._reconcile()
                except Exception:
                    self._leases.forget()
                    raise
            self._finished.wait(timing.SECONDS_BETWEEN_CHECKS)

    def _reconcile(self) -> None:
        """Compares the database with what is running, and stops, requeues or offers steps to match."""
        disk.keep_reserve(self._settings.home)
        with self._database.transaction() as session:
            self._runner.review(session)
        if self._runner.closing.is_set():
            return
        self._announce()
        with self._database.transaction() as session:
            self._leases.reclaim_expired(session)
        with self._database.transaction() as session:
            advance_sweeps(session)
        step = self._step_to_offer()
        self._run_if_undelivered(step)  # This comes first, because sending blocks while the broker does not answer.
        if step:
            notify_workers(self._app, step)
        if self._is_needed():
            self._busy_at = time.monotonic()
        elif time.monotonic() - self._busy_at > timing.IDLE_SECONDS_BEFORE_EXIT:
            self._leave_unless_needed()

    def _announce(self) -> None:
        if time.monotonic() - self._announced_at >= timing.SECONDS_BETWEEN_ANNOUNCEMENTS:
            with self._database.transaction() as session:
                presence.announce(session, self._machine, os.getpid(), Role.WORKER, self._runner.device)
                if self._beat:
                    presence.announce(session, self._machine, os.getpid(), Role.SCHEDULER)
            self._announced_at = time.monotonic()

    def _step_to_offer(self) -> Step | None:
        """Returns the head of the queue, if this worker's device is free to take it. If it is not, asks for it."""
        if self._runner.closing.is_set() or self._runner.is_running:
            return None
        is_free = self._runner.is_free()
        with self._database.transaction() as session:
            head = queue.head(session)
        if head and not is_free:
            ask_for(self._settings.lock_folder, self._runner.device)
        return head if is_free else None

    def _run_if_undelivered(self, step: Step | None) -> None:
        """The one fallback from Celery: calls the task directly for a step that its messages have not started in time.

        The broker may be down, a busy worker may hold the message, or Celery may be waiting to reconnect, which takes
        up to half a minute. Calling the task twice is harmless, since only one call can claim the step.
        """
        offered = queue.Attempt.latest(step) if step else None
        if offered != self._offered:
            self._offered, self._offered_at = offered, time.monotonic()
        elif offered and time.monotonic() - self._offered_at > timing.SECONDS_FOR_A_MESSAGE:
            threading.Thread(target=self._run_step, args=[offered.step_id], daemon=True).start()

    def _is_needed(self) -> bool:
        if not self._exit_when_idle:
            return True
        with self._database.transaction() as session:
            return not queue.is_idle(session) or bool(self._beat and all_schedules(session))

    def _leave_unless_needed(self) -> None:
        # `submit` stores its work and then looks for a worker. This withdraws the worker and then looks for work, so
        # at least one of the two sees the other.
        with self._database.transaction() as session:
            presence.withdraw(session, self._machine)
        self._announced_at = -timing.SECONDS_BETWEEN_ANNOUNCEMENTS
        if not self._is_needed():
            self._leave()

    def _leave(self) -> None:
        if not self._runner.closing.is_set():
            self._runner.close()
            os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    try:
        HomeWatch.inherited().forbid_recreating()
        WorkerService(Settings.from_environment(), exit_when_idle=True, with_scheduler=True).serve()
    except HomeGoneError as error:
        sys.exit(f"Stopped: {error}")
