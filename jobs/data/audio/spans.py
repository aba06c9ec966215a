"""Finds the rows of a manifest whose times describe only a part of a recording.

A recording is always used whole, so such a row would be trained on with sound that its transcript lacks.
"""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.readers.columns import parse_number
from lrmt.jobs.data.readers.headings import heading_words

_START_WORDS = {"start", "starttime", "begin", "onset", "tmin", "xmin", "stime", "offset"}
_END_WORDS = {"end", "endtime", "stop", "tmax", "xmax", "etime"}
_DURATION_WORDS = {"duration", "dur", "seconds"}
_OTHER_WORDS = {"time", "timestamp", "s", "sec", "secs", "second", "seconds", "ms", "msec", "milliseconds", "hh", "mm"}
_OTHER_WORDS |= {"ss", "sample", "samples", "segment", "seg", "audio", "clip", "utterance", "in", "at"}
_CLOCK_TIME = re.compile(r"(?:(\d+):)?(\d+):(\d+(?:[.,]\d+)?)")
_UNITS_PER_SECOND = (1, 1000, 8000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000)  # seconds, milliseconds, samples
_MOST_SECONDS = 600  # A larger number is in another unit.
_TOLERANCE_SECONDS = 0.3  # Encoders pad a recording, and people round its length.
_TOLERANCE_SHARE = 0.05


class PartialRowError(InputError):
    """A row stands for a part of its recording."""

    def __init__(self, manifest: str, line: int, cause: str) -> None:
        super().__init__(
            f"{manifest}, line {line}: {cause}. Recordings cannot be cut by `start`, `end`, `offset` or `duration`, "
            "so cut each row's sound into its own file. If each file is one row's already, remove those columns."
        )


class Span(NamedTuple):
    """A row's times as they are written. A cell is empty if the manifest lacks its column."""

    start: str = ""
    end: str = ""
    duration: str = ""

    def covers(self, seconds: float) -> bool:
        """Returns whether the row may stand for the whole of a recording of this length.

        A clip that was cut from a longer recording often keeps its old start and end, so only their distance counts.
        """
        start = _time(self.start)
        is_late = start > 0
        stated = _time(self.end) - (start if is_late else 0)
        tolerance = max(_TOLERANCE_SECONDS, _TOLERANCE_SHARE * seconds)
        if not stated > 0:
            stated = _time(self.duration)
            if self.duration.isdecimal() and stated <= _MOST_SECONDS:  # It may have been rounded down.
                tolerance = max(tolerance, 0.99)
        if not stated > 0:
            return not is_late
        if any(abs(stated / units - seconds) <= tolerance for units in _UNITS_PER_SECOND):
            return True
        return not is_late and seconds < stated <= _MOST_SECONDS  # Times that run past the end leave no sound out.

    def __str__(self) -> str:
        return ", ".join(f"{name} {cell}" for name, cell in self._asdict().items() if cell)


def span_positions(header: Sequence[str]) -> list[int | None]:
    """Returns the index of the column for each field of a `Span`, such as `start_ms` or `End Time - ss.msec`."""
    headings = [set(heading_words(name)) for name in header]

    def find(words: set[str]) -> int | None:
        fitting = (index for index, found in enumerate(headings) if found & words and found <= words | _OTHER_WORDS)
        return next(fitting, None)

    return [find(_START_WORDS), find(_END_WORDS), find(_DURATION_WORDS)]


def _time(cell: str) -> float:
    """Returns the number in a cell such as 62.5 or 62.5s, or the seconds of one such as 00:01:02,5, or NaN."""
    if clock := _CLOCK_TIME.fullmatch(cell):
        return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + parse_number(clock[3])
    return parse_number(cell.rstrip("ms ")) if cell else math.nan
