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

# A service that has been silent this long is not responsive, and after the longer time its row is deleted.
_HEARTBEAT_TIMEOUT = timedelta(seconds=30)
_ROW_LIFETIME = timedelta(days=7)


def service_machine(settings: Settings) -> str:
    """Returns the name that services announce as their machine: the machine's id, and which database file they serve.

    A copied or moved home has the rows of the original's services, and none of those serves it.
    """
    machine = machine_id(settings.lock_folder)
    if file := database_file(settings):
        return f"{machine}@{files.value_hash(str(file), database_inode(settings))[:12]}"
    return machine


def announce(session: Session, machine: str, pid: int, role: Role, device: str | None = None) -> None:
    """Records that a service on this host is alive now."""
    host = socket.gethostname()
    session.merge(Service(machine=machine, host=host, pid=pid, role=role, device=device, heartbeat_at=now()))


def withdraw(session: Session, machine: str) -> None:
    """Deletes this process's rows, and those of any service that has long been silent."""
    this_one = (Service.machine == machine) & (Service.host == socket.gethostname()) & (Service.pid == os.getpid())
    session.execute(delete(Service).where(or_(this_one, Service.heartbeat_at < now() - _ROW_LIFETIME)))


def alive(session: Session, settings: Settings, role: Role) -> list[Service]:
    """Returns the living services of this role that serve this database."""
    machine = service_machine(settings)
    services = session.scalars(select(Service).where(Service.role == role))
    return [service for service in services if _is_alive(service, machine)]


def is_responsive(service: Service) -> bool:
    """Returns whether the service has reached the database lately."""
    return now() - service.heartbeat_at < _HEARTBEAT_TIMEOUT


def missing_roles(session: Session, settings: Settings) -> list[Role]:
    """Returns the roles for which there is work but no living service."""
    has_schedules = bool(all_schedules(session))
    needed = {Role.WORKER: has_schedules or not queue.is_idle(session), Role.SCHEDULER: has_schedules}
    return [role for role in Role if needed[role] and not alive(session, settings, role)]


def start_worker_if_needed(database: Database, settings: Settings) -> bool:
    """Starts a background worker with a scheduler if work has none, and returns whether it did.

    It never does for users with a broker of their own, who run their own workers.
    """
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
        # The worker takes a second to announce itself, and another submit in that time must not start a second one.
        with database.transaction() as session:
            announce(session, service_machine(settings), process.pid, Role.WORKER, "starting")
            announce(session, service_machine(settings), process.pid, Role.SCHEDULER)
    return True


def _is_alive(service: Service, machine: str) -> bool:
    """A service on this host is judged by its process, and any other by its heartbeat."""
    serves_this_database = service.machine.partition("@")[2] == machine.partition("@")[2]
    if not serves_this_database:
        return False
    if (service.machine, service.host) != (machine, socket.gethostname()):
        return is_responsive(service)
    try:
        process = psutil.Process(service.pid)
        # A process that started after the heartbeat is another one, which has been given the same pid.
        is_the_same = process.create_time() < service.heartbeat_at.timestamp() + 2
        return is_the_same and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
