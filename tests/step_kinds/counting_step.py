"""Stands in for training, and imports no torch. It counts, with checkpoints and metrics, until the test ends it.

A test steers it with `Queue.tell`, which leaves a file named after the run: `finish`, `hang`, `fail` or
`skip-checkpoints`.
"""

import os
import time
from pathlib import Path

from lrmt.jobs.core import files
from lrmt.jobs.core.errors import InputError, Stopped
from lrmt.jobs.core.reporting import KeptCheckpoint
from lrmt.jobs.steps.contract import StepResult

_STEPS = 100_000  # It would take half an hour to count this far.
_CHECKPOINT_EVERY = 5


def run(spec, reporter):
    def is_told(signal):
        return any(
            Path(os.environ["TEST_QUEUE_SIGNALS"], f"{run}.{signal}").exists() for run in (spec.folder.name, "all")
        )

    folder = spec.phase_folder(spec.phase or "counting")
    step = max((int(path.name.removeprefix("step-")) for path in folder.glob("step-*")), default=0)
    reporter.log(f"Counting from {step}")
    reporter.restart_metrics({"count": {earlier: earlier for earlier in range(1, step + 1)}})
    while not is_told("finish"):
        if is_told("hang"):
            read_from_a_dead_share()
        if is_told("fail"):
            raise InputError("the test told it to fail")
        time.sleep(0.02)
        step += 1
        reporter.metrics(step, {"count": step})
        reporter.progress(step / _STEPS, "training", step=step, steps=_STEPS, seconds_left=60)
        stopping = reporter.stop_requested()
        if stopping or (step % _CHECKPOINT_EVERY == 0 and not is_told("skip-checkpoints")):
            checkpoint = folder / f"step-{step:06d}"
            files.write_text(checkpoint, "weights")
            reporter.checkpoints([KeptCheckpoint(step, str(checkpoint), None, True)])
        if stopping:
            reporter.log(f"Counted to {step}")
            raise Stopped
    return StepResult(facts={"counted": step})


def read_from_a_dead_share():
    reading, _ = os.pipe()
    os.read(reading, 1)
