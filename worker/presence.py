"""Which workers and schedulers are alive, and starting one in the background for the embedded broker."""

import fcntl
import os
import socket
import subprocess
import sys
from datetime import timedelta

import psutil
from sqlalchemy import delete, or_, select
from sqlalchemy.orm import Session

from lrmt.db.connection import Database
from lrmt.db.models import Role, Service, now
from lrmt.jobs.core import files
from lrmt.scheduler import queue
from lrmt.scheduler.schedules import all_schedules
from lrmt.scheduler.settings import Settings
from lrmt.worker.devices import machine_id
from lrmt.worker.environment import WORKING_FOLDER, detached_environment
from lrmt.worker.home import database_file, database_inode

_SILENCE_OF_THE_DEAD = timedelta(seconds=30)
_SILENCE_OF_THE_FORGOTTEN = timedelta(days=7)


def post_of(settings: Settings) -> str:
    """Returns the name that services announce as their machine: the machine's id, and which database file they serve.

    A copied or moved home has the rows of the original's services, and none of those serves it.
    """
    machine = machine_id(settings.lock_folder)
    if file := database_file(settings):
        return f"{machine}@{files.value_hash(str(file), database_inode(settings))[:12]}"
    return machine


def announce(session: Session, post: str, pid: int, role: Role, device: str | None = None) -> None:
    host = socket.gethostname()
    session.merge(Service(machine=post, host=host, pid=pid, role=role, device=device, heartbeat_at=now()))


def withdraw(session: Session, post: str) -> None:
    this_one = (Service.machine == post) & (Service.host == socket.gethostname()) & (Service.pid == os.getpid())
    session.execute(delete(Service).where(or_(this_one, Service.heartbeat_at < now() - _SILENCE_OF_THE_FORGOTTEN)))


def alive(session: Session, settings: Settings, role: Role) -> list[Service]:
    post = post_of(settings)
    return [each for each in session.scalars(select(Service).where(Service.role == role)) if _is_alive(each, post)]


def is_responsive(service: Service) -> bool:
    return now() - service.heartbeat_at < _SILENCE_OF_THE_DEAD


def missing_roles(session: Session, settings: Settings) -> list[Role]:
    """Those that have work to do and nothing alive to do it."""
    has_schedules = bool(all_schedules(session))
    needed = {Role.WORKER: has_schedules or not queue.is_idle(session), Role.SCHEDULER: has_schedules}
    return [role for role in Role if needed[role] and not alive(session, settings, role)]


def start_worker_if_needed(database: Database, settings: Settings) -> bool:
    """True if one was started. It is a scheduler too. With a broker of their own, users run their own workers."""
    if settings.broker_url:
        return False
    with (settings.home / "worker.log").open("ab") as log, (settings.home / "worker.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with database.transaction() as session:
            if not missing_roles(session, settings):
                return False
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "lrmt.worker.service"],
            env=detached_environment(settings),
            cwd=WORKING_FOLDER,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        # Announced from here, so that a second submit in the next moment starts no second worker.
        with database.transaction() as session:
            announce(session, post_of(settings), process.pid, Role.WORKER, "starting")
            announce(session, post_of(settings), process.pid, Role.SCHEDULER)
    return True


def _is_alive(service: Service, post: str) -> bool:
    if service.machine.partition("@")[2] != post.partition("@")[2]:
        return False
    if (service.machine, service.host) != (post, socket.gethostname()):
        return is_responsive(service)
    try:
        process = psutil.Process(service.pid)
        # A process younger than the heartbeat has only been given the same number.
        is_the_same = process.create_time() < service.heartbeat_at.timestamp() + 2
        return is_the_same and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
