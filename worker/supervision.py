"""Running one attempt at a step in a process of its own, whose exit returns all GPU memory."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

from lrmt.jobs.training.device import STEP_ENVIRONMENT
from lrmt.scheduler.queue import Attempt
from lrmt.scheduler.settings import Settings

GRACE_SECONDS = 120  # to finish an update and write a checkpoint


def run_attempt(attempt: Attempt, settings: Settings, log: Path, device_lock: int, stopping: threading.Event) -> str:
    """Returns how the process ended, in words, for the case that it recorded no ending itself."""
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("ab") as output:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "lrmt.worker.step_process", str(attempt.step_id), str(attempt.number)],
            env=STEP_ENVIRONMENT | settings.child_environment(),
            stdin=subprocess.PIPE,  # end of file is the one stop signal; it also comes if this worker dies
            stdout=output,
            stderr=output,
            pass_fds=[device_lock],
            start_new_session=True,
        )
    assert process.stdin
    with process.stdin:
        while process.poll() is None and not stopping.wait(0.05):
            pass
    with suppress(subprocess.TimeoutExpired):
        process.wait(GRACE_SECONDS)
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)  # anything it left behind would keep the device locked
    status = process.wait()
    if status == -signal.SIGKILL:
        return "it was killed, which often means that the machine ran out of memory"
    return f"it ended with {signal.Signals(-status).name}" if status < 0 else f"it exited with status {status}"
