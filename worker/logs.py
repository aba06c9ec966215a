"""The log of a worker or scheduler."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from lrmt.db.connection import OUTAGES
from lrmt.jobs.core.redaction import RedactedStream
from lrmt.worker.home import HomeWatch

_SECONDS_BETWEEN_REPEATS = 60

logger = logging.getLogger("lrmt.worker")
_told_at: dict[str, float] = {}


def log_to_stderr(home: HomeWatch) -> None:
    handler = logging.StreamHandler(RedactedStream(sys.stderr))
    # Once the home is gone everything fails, and those errors would bury the one message that gives the cause.
    handler.addFilter(lambda _: not home.is_gone())
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S", handlers=[handler])
    logger.setLevel(logging.INFO)


@contextmanager
def surviving(task: str) -> Iterator[None]:
    """For work that is repeated until it succeeds. A thread that died of it would leave the queue unserved."""
    try:
        yield
    except Exception as error:
        if time.monotonic() - _told_at.get(task, -_SECONDS_BETWEEN_REPEATS) >= _SECONDS_BETWEEN_REPEATS:
            _told_at[task], expected = time.monotonic(), isinstance(error, (*OUTAGES, OSError))
            logger.warning("Cannot %s; will try again: %s", task, getattr(error, "orig", error), exc_info=not expected)
