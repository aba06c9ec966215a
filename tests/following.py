"""Waiting for a run in the real queue to reach some point."""

import psutil

from lrmt import api
from testbed.servers import eventually


def training(run):
    return api.show(run)["steps"][1]


def newest_checkpoint(run):
    return max((each["step"] for each in api.show(run)["checkpoints"]), default=0)


def await_new_checkpoint(run, attempt=None):
    """One that the running attempt, or the given one, has written."""
    eventually(lambda: (step := training(run))["attempts"] >= (attempt or 1) and "step" in step["detail"])
    before = newest_checkpoint(run)
    return eventually(lambda: (step := newest_checkpoint(run)) > before and step)


def step_process(*workers):
    return eventually(lambda: [child for worker in workers for child in psutil.Process(worker.pid).children()])[0]


def finish(run, state="succeeded"):
    eventually(lambda: api.show(run)["finished_at"], seconds=240)
    shown = api.show(run)
    assert shown["state"] == state, "\n".join(api.logs(run))
    return shown
