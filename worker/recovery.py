"""Finding steps that are recorded as running but are not: here by the device's lock, elsewhere by a lease."""

import os
import time
from contextlib import suppress
from datetime import datetime

from sqlalchemy.orm import Session

from lrmt.db.connection import Database
from lrmt.db.models import State
from lrmt.scheduler import queue
from lrmt.scheduler.settings import Settings
from lrmt.worker.devices import machine_id, try_lock
from lrmt.worker.home import database_inode


def recover_steps_on(session: Session, machine: str, device: str) -> None:
    """Records as crashed any step that is running on the device. The caller holds its lock, so none can be alive."""
    for step in queue.steps_in(session, State.RUNNING):
        if step.device == f"{machine}/{device}":
            queue.record_crash(session, queue.Attempt.latest(step), "its worker or its machine went down")


def note_holder(device_lock: int, inode: str) -> None:
    """Writes into a device's lock which database its holder works for, before the holder claims a step."""
    os.ftruncate(device_lock, 0)
    with suppress(OSError):  # The disk may be full, and an empty note only makes others wait for the lock.
        os.write(device_lock, inode.encode())


def recover_local_steps(database: Database, settings: Settings) -> None:
    """Records as crashed the steps that are recorded as running on this machine but do not hold their device."""
    machine = machine_id(settings.lock_folder)
    with database.transaction() as session:
        running = queue.steps_in(session, State.RUNNING)
    for step in running:
        owner, _, device = (step.device or "").partition("/")
        if owner != machine:
            continue
        with try_lock(settings.lock_folder, device) as lock, database.transaction() as session:
            if lock is not None:
                recover_steps_on(session, machine, device)
            elif _is_held_for_another_database(settings, device):
                queue.record_crash(session, queue.Attempt.latest(step), "it is not running in this copy of the home")


def _is_held_for_another_database(settings: Settings, device: str) -> bool:
    """A home that was copied during a step records that step as running, while the original's holds the device."""
    holder = (settings.lock_folder / f"{device}.lock").read_text()
    own = database_inode(settings)
    return bool(holder and own) and holder != own


class Leases:
    """Takes over the steps of other machines that have gone silent.

    It times how long a heartbeat has stood still on this machine's own clock, so the hosts' clocks need not agree.
    """

    def __init__(self, settings: Settings) -> None:
        self._machine = machine_id(settings.lock_folder)
        self._seconds = settings.lease_seconds
        self._first_seen: dict[tuple[queue.Attempt, datetime | None], float] = {}

    def forget(self) -> None:
        """Starts every lease afresh. Call this after an outage of the database, in which nobody could renew one."""
        self._first_seen = {}

    def reclaim_expired(self, session: Session) -> None:
        """Records as crashed any step elsewhere whose heartbeat has not changed for the length of a lease."""
        running = queue.steps_in(session, State.RUNNING)
        moment = time.monotonic()
        elsewhere = [step for step in running if not (step.device or "").startswith(f"{self._machine}/")]
        beats = [(queue.Attempt.latest(step), step.heartbeat_at) for step in elsewhere]
        self._first_seen = {beat: self._first_seen.get(beat, moment) for beat in beats}
        for (attempt, _), since in self._first_seen.items():
            if moment - since > self._seconds:
                queue.record_crash(session, attempt, f"its machine was silent for {self._seconds:.0f} seconds")
