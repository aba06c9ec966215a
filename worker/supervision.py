"""Running one attempt at a step in a process of its own, whose exit returns all GPU memory.

Its standard input is a socket. End of file there is the one stop signal, which also comes if the worker dies; bytes
sent back say that the step is advancing.
"""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from lrmt.jobs.runtime.device import STEP_ENVIRONMENT
from lrmt.jobs.steps.registry import StepKind
from lrmt.scheduler.queue import Attempt
from lrmt.scheduler.settings import Settings
from lrmt.worker import timing
from lrmt.worker.environment import WORKING_FOLDER


def grace_seconds(kind: StepKind) -> float:
    """Returns how long a step of this kind may carry on after it is told to stop, before it is killed."""
    return timing.CHECKPOINT_GRACE_SECONDS if kind.can_yield else timing.SHORT_GRACE_SECONDS


class Supervisor:
    """Starts an attempt's process and watches it. Setting `stop` from another thread asks the step to stop."""

    def __init__(self, attempt: Attempt, kind: StepKind, settings: Settings, environment: dict[str, str]) -> None:
        self.attempt = attempt
        self.stop = threading.Event()
        self._grace = grace_seconds(kind)
        self._settings = settings
        self._environment = environment

    def run(self, log: Path, device_lock: int) -> str | None:
        """Runs the process to its end, and returns how it ended, or None if it was told to stop.

        The description is needed only if the process recorded no ending of its own.
        """
        log.parent.mkdir(parents=True, exist_ok=True)
        ours, theirs = socket.socketpair()
        with ours:
            with theirs, log.open("ab") as output:
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", "lrmt.worker.step_process", *map(str, self.attempt)],
                    env=STEP_ENVIRONMENT | self._environment,
                    cwd=WORKING_FOLDER,
                    stdin=theirs.fileno(),
                    stdout=output,
                    stderr=output,
                    pass_fds=[device_lock],
                    start_new_session=True,
                )
            hung = self._watch(process, ours)
        with suppress(subprocess.TimeoutExpired):
            process.wait(0 if hung else self._grace)
        # Any process that the step left behind would keep the device locked.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        status = process.wait()
        if hung:
            return f"it hung: it made no progress for {self._settings.hang_seconds:.0f} seconds (LRMT_HANG_SECONDS)"
        return None if self.stop.is_set() else _describe_exit(status)

    def _watch(self, process: subprocess.Popen[bytes], line: socket.socket) -> bool:
        """Waits until the process ends, hangs or has to stop, and returns whether it hung.

        The monotonic clock stands still while the machine sleeps, so sleep is not taken for a hang.
        """
        line.setblocking(False)
        limit = self._settings.hang_seconds
        heard_at = time.monotonic()
        while process.poll() is None and not self.stop.wait(0.02):
            with suppress(BlockingIOError):
                if line.recv(4096):
                    heard_at = time.monotonic()
            if time.monotonic() - heard_at > limit + timing.SECONDS_FOR_TRACEBACK:
                break
        return time.monotonic() - heard_at > limit - timing.SECONDS_BETWEEN_PULSES


def _describe_exit(status: int) -> str:
    if status == -signal.SIGKILL:
        return "it was killed, which often means that the machine ran out of memory"
    if status < 0:
        return f"it ended with {signal.strsignal(-status)}"
    return f"it exited with status {status}"
