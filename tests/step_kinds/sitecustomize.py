"""Runs at the start of every Python process that a test of the queue starts. `tests/queues.py` puts it on the path.

It gives the process the test's own step kinds and waits, so the product needs no settings for tests.
"""

import gc
import json
import os
from pathlib import Path

import psutil

from lrmt.jobs.steps import registry
from lrmt.worker import timing

gc.set_threshold(200_000)  # At the default, collecting takes a sixth of the time that imports do.

_setup = json.loads(os.environ["TEST_QUEUE_SETUP"])
_applies = {kind.name: kind.applies for kind in registry.STEP_KINDS}
registry.STEP_KINDS[:] = [
    registry.StepKind(**kind | {"applies": _applies.get(kind["name"], registry.TRAIN_PHASE.applies)})
    for kind in _setup["kinds"]
]
vars(timing).update(_setup["timing"])

try:
    # The test kills every process that is listed here, including those whose parent has died.
    Path(_setup["processes"], f"{os.getpid()}-{psutil.Process().create_time()}").touch()
except FileNotFoundError:  # The test is over.
    os._exit(1)
