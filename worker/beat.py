"""Celery beat, reading its schedules from the database.

The scheduler queues evaluations itself and sends no task to do so, since a task would wait behind training.
"""

import logging
import os
import signal
from contextlib import suppress
from functools import partial
from typing import Any

from celery import Celery, beat

from lrmt.db.connection import OUTAGES, Database
from lrmt.db.models import Role, now
from lrmt.scheduler.broker import create_app, notify_workers
from lrmt.scheduler.schedules import fire_due
from lrmt.scheduler.settings import Settings
from lrmt.worker import presence, timing
from lrmt.worker.home import HomeWatch
from lrmt.worker.logs import log_to_stderr, logging_errors

logger = logging.getLogger(__name__)


class DatabaseScheduler(beat.Scheduler):
    """Fires the schedules that are due. With `announce_on`, it also records that it is alive on that machine."""

    def __init__(self, database: Database, home: HomeWatch, announce_on: str | None, **options: Any) -> None:
        super().__init__(**options)
        self._database = database
        self._home = home
        self._announce_on = announce_on

    def tick(self, *_: Any, **__: Any) -> float:
        self._home.require_present()
        with logging_errors("fire the schedules"):
            with self._database.transaction() as session:
                queued = fire_due(session, now())
                steps = [run.steps[0] for run in queued]
                if self._announce_on:
                    presence.announce(session, self._announce_on, os.getpid(), Role.SCHEDULER)
            for step in steps:
                logger.info("Queued %s", step.run_id)
                notify_workers(self.app, step)
        return timing.SECONDS_BETWEEN_TICKS


def beat_service(app: Celery, database: Database, home: HomeWatch, announce_on: str | None = None) -> beat.Service:
    """Returns a beat service that has not been started. A worker announces its own, so it gives no `announce_on`."""
    scheduler: Any = partial(DatabaseScheduler, database, home, announce_on)
    return beat.Service(app, scheduler_cls=scheduler)


def serve_schedules(settings: Settings) -> None:
    """Fires schedules in this process until SIGTERM or Ctrl-C. Raises HomeGoneError if the home is removed or moved."""
    home = HomeWatch(settings.home)
    database = settings.open_database()
    home.include_database(settings)
    log_to_stderr(home)
    machine = presence.service_machine(settings)
    service = beat_service(create_app(settings), database, home, announce_on=machine)
    signal.signal(signal.SIGTERM, lambda *_: service.stop())
    try:
        service.start()
    finally:
        with suppress(*OUTAGES), database.transaction() as session:
            presence.withdraw(session, machine)
