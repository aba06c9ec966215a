"""How a running step talks to whoever started it."""

import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from lrmt.jobs.core.errors import Stopped
from lrmt.jobs.core.redaction import escape_controls, redact


class KeptCheckpoint(NamedTuple):
    step: int
    path: str
    dev_score: float | None
    best: bool


def log_line(message: str) -> str:
    return f"{time.strftime('%Y-%m-%d %H:%M:%S')} {escape_controls(redact(message))}"


class Reporter:
    """Logs to standard error. The worker's subclass also writes to the database."""

    def log(self, message: str) -> None:
        with suppress(OSError):  # a log on a full disk must not keep the failure from being recorded
            print(log_line(message), file=sys.stderr, flush=True)

    def progress(self, fraction: float, activity: str, **detail: float) -> None:
        """May be called many times a second. A step that stops calling it is taken to have hung."""

    def metrics(self, step: int, values: Mapping[str, float]) -> None:
        self.log(f"step {step}: " + ", ".join(f"{name} {value:.5g}" for name, value in values.items()))

    def restart_metrics(self, curves: Mapping[str, Mapping[int, float]]) -> None:
        """Replace everything reported so far: training has gone back to a checkpoint."""

    def probes(self, by_step: Mapping[int, Sequence[Mapping[str, str]]]) -> None:
        """Every probe sentence's output so far."""

    def checkpoints(self, kept: Sequence[KeptCheckpoint]) -> None:
        """The phase's checkpoints that are on disk now."""

    def stop_requested(self) -> bool:
        return False


def report_or_stop(reporter: Reporter, fraction: float, activity: str, **detail: float) -> None:
    """Report progress at a point where the step can stop."""
    reporter.progress(fraction, activity, **detail)
    if reporter.stop_requested():
        raise Stopped
