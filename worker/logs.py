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
_last_warned_at: dict[str, float] = {}


def log_to_stderr(home: HomeWatch) -> None:
    """Sends this process's log to standard error, with passwords and tokens removed."""
    handler = logging.StreamHandler(RedactedStream(sys.stderr))
    # Once the home is gone everything fails, and those errors would bury the one message that gives the cause.
    handler.addFilter(lambda _: not home.is_gone())
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S", handlers=[handler])
    logger.setLevel(logging.INFO)


@contextmanager
def logging_errors(task: str) -> Iterator[None]:
    """Logs any error in the block, at most once a minute for each `task`, and does not raise it.

    This is for work that a thread repeats. If the thread died of the error, nothing would serve the queue.
    """
    try:
        yield
    except Exception as error:
        if time.monotonic() - _last_warned_at.get(task, -_SECONDS_BETWEEN_REPEATS) >= _SECONDS_BETWEEN_REPEATS:
            _last_warned_at[task] = time.monotonic()
            expected = isinstance(error, (*OUTAGES, OSError))
            logger.warning("Cannot %s; will try again: %s", task, getattr(error, "orig", error), exc_info=not expected)
