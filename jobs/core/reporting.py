"""How a running step talks to whoever started it."""

import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from lrmt.jobs.core.errors import Stopped
from lrmt.jobs.core.redaction import escape_controls, redact


class KeptCheckpoint(NamedTuple):
    """A checkpoint that is on disk, with its leading dev score and whether it is the best of its phase."""

    step: int
    path: str
    dev_score: float | None
    best: bool


def log_line(message: str) -> str:
    """Returns a message as a line of a run's log, with the time and without secrets or control characters."""
    return f"{time.strftime('%Y-%m-%d %H:%M:%S')} {escape_controls(redact(message))}"


class Reporter:
    """Receives a step's messages and progress. This class only logs, and the worker's subclass records them too."""

    def log(self, message: str) -> None:
        """Writes a line to standard error."""
        with suppress(OSError):  # A log on a full disk must not keep the failure from being recorded.
            print(log_line(message), file=sys.stderr, flush=True)

    def progress(self, fraction: float, activity: str, **detail: float) -> None:
        """Reports the share of the step that is done, what it is doing, and figures such as its loss or speed.

        It may be called many times a second. A step that stops calling it is taken to have hung.
        """

    def metrics(self, step: int, values: Mapping[str, float]) -> None:
        """Reports the values that were measured at one training step."""
        self.log(f"step {step}: " + ", ".join(f"{name} {value:.5g}" for name, value in values.items()))

    def restart_metrics(self, curves: Mapping[str, Mapping[int, float]]) -> None:
        """Replaces all the metrics reported so far, because training has gone back to a checkpoint."""

    def probes(self, by_step: Mapping[int, Sequence[Mapping[str, str]]]) -> None:
        """Reports every output for the probe sentences so far, by training step."""

    def checkpoints(self, kept: Sequence[KeptCheckpoint]) -> None:
        """Reports the phase's checkpoints that are on disk now."""

    def work_saved(self) -> None:
        """Reports that the step has saved more of its work, other than a checkpoint, and would not repeat it."""

    def stop_requested(self) -> bool:
        """Tells whether the step has been asked to save its work and stop."""
        return False


def report_or_stop(reporter: Reporter, fraction: float, activity: str, **detail: float) -> None:
    """Reports progress at a point where the step can stop, and raises Stopped if it has been asked to."""
    reporter.progress(fraction, activity, **detail)
    if reporter.stop_requested():
        raise Stopped
