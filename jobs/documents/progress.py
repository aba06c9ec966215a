"""Telling the user how far a long translation has come."""

import logging
import time

_SECONDS_BETWEEN_MESSAGES = 10

logger = logging.getLogger(__name__)


class Progress:
    """Counts lines over many calls, and logs the count now and then. `expected` is the total, if that is known."""

    def __init__(self, expected: int = 0) -> None:
        self._expected = expected
        self._given = 0
        self._done = 0.0
        self._started_at = self._told_at = time.monotonic()

    def begin(self, lines: int) -> None:
        """Notes that more lines were handed to the model."""
        self._given += lines

    def advance(self, lines: float) -> None:
        """Notes that more lines are done. A fraction stands for some of a line's sentences."""
        self._done += lines
        now = time.monotonic()
        if now - self._told_at < _SECONDS_BETWEEN_MESSAGES or self._done < 1:
            return
        self._told_at = now
        total = max(self._expected, self._given)
        minutes_left = (now - self._started_at) * (total - self._done) / self._done / 60
        left = f"about {minutes_left:.0f} min left" if minutes_left >= 1 else "under a minute left"
        logger.info("Translated %s of %s lines, %s", f"{self._done:,.0f}", f"{total:,}", left)
