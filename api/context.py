"""What every API call starts from: the settings, the database, and the run that the user named."""

import time
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import cache
from typing import TypeVar

from sqlalchemy.orm import Session

from lrmt.db import queries
from lrmt.db.connection import OUTAGES, Database
from lrmt.db.models import Run, Sweep
from lrmt.jobs.core.errors import InputError, LrmtError
from lrmt.jobs.core.redaction import redact
from lrmt.scheduler import queue
from lrmt.scheduler.settings import Settings
from lrmt.worker.home import HomeWatch

Result = TypeVar("Result")


class DatabaseDownError(LrmtError):
    pass


@cache
def database(settings: Settings) -> Database:
    return settings.open_database()


@contextmanager
def transaction() -> Iterator[Session]:
    try:
        with database(Settings.from_environment()).transaction() as session:
            yield session
    except OUTAGES as error:
        raise DatabaseDownError(redact(f"the database did not answer: {error.orig}")) from None


def watch_home() -> HomeWatch:
    """Watches the home for a command that polls, which would otherwise create an empty home once it is moved."""
    settings = Settings.from_environment()
    database(settings)
    (home := HomeWatch(settings.home)).include_database(settings)
    return home


def patiently(read: Callable[[Session], Result]) -> Result:
    """Repeats `read` through an outage of the database, since the run that is being followed survives one too."""
    while True:
        try:
            with transaction() as session:
                return read(session)
        except DatabaseDownError:
            time.sleep(1)


class AmbiguousRunError(InputError):
    """What the user typed fits several runs, whose ids are in `runs`, the newest last."""

    def __init__(self, name: str, runs: list[str]) -> None:
        super().__init__(f"'{name}' fits {len(runs)} runs; name one in full. The newest are: {', '.join(runs[-5:])}")
        self.runs = runs


def find_run(session: Session, name: str, newest: bool = True) -> Run:
    """Returns the run with this id, the newest with this name, or the only one whose id starts with it.

    Without `newest`, a name too must fit only one run. That suits a command that deletes or stops it.
    """
    if exact := session.get(Run, name):
        return exact
    named = queries.runs_named(session, unicodedata.normalize("NFC", name))
    if newest and (standing := [run for run in named if not queries.has_lost_its_sweep(session, run)]):
        return standing[-1]
    matches = sorted({*named, *queries.runs_starting_with(session, name)}, key=lambda run: run.created_at)
    if not matches and session.get(Sweep, name) is not None:
        raise InputError(f"{name} is a sweep, and this takes one run. `lrmt-jobs show {name}` lists its runs.")
    if not matches or not name:
        raise InputError(f"there is no run '{name}'. `lrmt-jobs runs` lists them.")
    if len(matches) > 1:
        raise AmbiguousRunError(name, [run.id for run in matches])
    return matches[0]


def find_and_lock_run(session: Session, name: str, newest: bool = True) -> Run:
    return queue.lock_run(session, find_run(session, name, newest).id) or find_run(session, name, newest)


def timestamp(moment: datetime | None) -> str | None:
    return moment.isoformat(timespec="seconds") if moment else None
