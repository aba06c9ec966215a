"""What every API call starts from: the settings, the database, and the run that the user named."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from sqlalchemy.exc import OperationalError
from sqlalchemy.orm import Session

from lrmt.db import queries
from lrmt.db.connection import Database
from lrmt.db.models import Run
from lrmt.jobs.errors import InputError, LrmtError
from lrmt.scheduler.settings import Settings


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
    except OperationalError as error:
        raise DatabaseDownError(f"the database did not answer: {error.orig}") from None


def find_run(session: Session, name: str) -> Run:
    """By its id, or by any start of it that fits one run only."""
    matches = [exact] if (exact := session.get(Run, name)) else queries.runs_starting_with(session, name)
    if not matches or not name:
        raise InputError(f"there is no run '{name}'. `lrmt-jobs runs` lists them.")
    if len(matches) > 1:
        newest = ", ".join(run.id for run in matches[-5:])
        raise InputError(f"'{name}' fits {len(matches)} runs; name one in full. The newest are: {newest}")
    return matches[0]
