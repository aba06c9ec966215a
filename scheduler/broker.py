"""The Celery app. A message only names a step that may be ready; losing or repeating one is harmless."""

import fcntl
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from celery import Celery
from kombu import Connection, Queue
from kombu.exceptions import KombuError
from kombu.transport.sqlalchemy import Transport as SqlTransport
from redis import RedisError
from sqlalchemy.exc import SQLAlchemyError

from lrmt.db.models import Step
from lrmt.jobs.core.errors import InputError, LrmtError
from lrmt.scheduler.settings import Settings

QUEUE = "lrmt-jobs"

# This transport passes its options on to SQLAlchemy, so the class is the only place to set it.
SqlTransport.polling_interval = 0.1


def create_app(settings: Settings) -> Celery:
    """Returns an app for the user's Redis, or else for the embedded broker, whose file it creates or repairs."""
    embedded = settings.home / "broker.sqlite"
    app = Celery("lrmt-jobs", broker=settings.broker_url or f"sqla+sqlite:///{embedded}", set_as_current=False)
    app.conf.update(
        task_default_queue=QUEUE,
        task_serializer="json",
        accept_content=["json"],
        task_ignore_result=True,
        task_acks_late=False,  # Otherwise Redis redelivers any step that outlasts its visibility timeout.
        worker_cancel_long_running_tasks_on_connection_loss=False,
        task_publish_retry=False,
        broker_connection_max_retries=None,
        worker_enable_remote_control=False,
    )
    if settings.broker_url and not settings.broker_url.startswith(("redis://", "rediss://", "redis+socket://")):
        raise InputError("LRMT_BROKER_URL must look like redis://localhost:6379/0, or be unset for the embedded broker")
    if settings.broker_url:
        app.conf.broker_transport_options = {"socket_timeout": 3, "socket_connect_timeout": 3}
    else:
        # The transport crashes when two processes create its tables at once, and never deletes delivered rows.
        with embedded.with_suffix(".lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                _tidy_embedded(app, embedded)
            except sqlite3.DatabaseError as error:
                if error.sqlite_errorcode not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                    raise LrmtError(f"cannot use {embedded}: {error}") from None
                embedded.unlink()  # It holds only messages, which workers send again.
                _tidy_embedded(app, embedded)
    return app


def _tidy_embedded(app: Celery, path: Path) -> None:
    with closing(sqlite3.connect(path, timeout=30)) as database, database:
        if database.execute("SELECT 1 FROM sqlite_master WHERE name = 'kombu_message'").fetchone():
            database.execute("DELETE FROM kombu_message WHERE NOT visible")
    with app.connection_for_write() as connection:
        channel: Any = connection.default_channel
        Queue(QUEUE).bind(channel).queue_declare()
        # The transport never closes its session. Fifteen that await garbage collection would exhaust its pool.
        channel.session.close()


def is_reachable(app: Celery) -> bool:
    """Returns whether the broker accepts a connection."""
    return _try_connected(app, lambda _: None)


def notify_workers(app: Celery, step: Step) -> bool:
    """Sends the message that a step may be ready, and returns False if the broker is down.

    Workers look at the database too, so the step is not lost in that case.
    """
    return _try_connected(app, lambda connection: app.send_task(step.kind, args=[step.id], connection=connection))


def _try_connected(app: Celery, action: Callable[[Connection], object]) -> bool:
    try:
        with app.connection_for_write() as connection:
            connection.ensure_connection(max_retries=0)
            action(connection)
    except (KombuError, RedisError, SQLAlchemyError, OSError, ValueError):
        return False
    return True
