"""Which workers are alive, and starting one in the background for the embedded broker."""

import fcntl
import os
import socket
import subprocess
import sys
from datetime import timedelta

import psutil
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from lrmt.db.connection import Database
from lrmt.db.models import Worker, now
from lrmt.scheduler.settings import Settings
from lrmt.worker.devices import machine_id

_SILENCE_OF_THE_DEAD = timedelta(seconds=30)


def announce(session: Session, machine: str, pid: int, device: str) -> None:
    session.merge(Worker(machine=machine, pid=pid, host=socket.gethostname(), device=device, heartbeat_at=now()))


def withdraw(session: Session, machine: str) -> None:
    session.execute(delete(Worker).where(Worker.machine == machine, Worker.pid == os.getpid()))


def live_workers(session: Session, settings: Settings) -> list[Worker]:
    machine = machine_id(settings.lock_folder)
    return [worker for worker in session.scalars(select(Worker)) if _is_alive(worker, machine)]


def start_worker_if_needed(database: Database, settings: Settings) -> bool:
    """True if one was started. With a broker of their own, users run their own workers."""
    if settings.broker_url:
        return False
    with (settings.home / "worker.log").open("ab") as log, (settings.home / "worker.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with database.transaction() as session:
            if live_workers(session, settings):
                return False
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "lrmt.worker.service"],
            env=settings.child_environment(),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        # Announced from here, so that a second submit in the next moment starts no second worker.
        with database.transaction() as session:
            announce(session, machine_id(settings.lock_folder), process.pid, "starting")
    return True


def _is_alive(worker: Worker, machine: str) -> bool:
    if (worker.machine, worker.host) != (machine, socket.gethostname()):
        return now() - worker.heartbeat_at < _SILENCE_OF_THE_DEAD
    try:
        process = psutil.Process(worker.pid)
        # A process younger than the heartbeat has only been given the same number.
        is_the_same = process.create_time() < worker.heartbeat_at.timestamp() + 2
        return is_the_same and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
