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
from lrmt.scheduler.queue import Attempt
from lrmt.scheduler.settings import Settings
from lrmt.worker.environment import WORKING_FOLDER

CHECKPOINT_GRACE_SECONDS = 120  # to finish an update and write a checkpoint
SECONDS_BETWEEN_PULSES = 0.5
_OTHER_GRACE_SECONDS = 3
_SECONDS_FOR_TRACEBACK = 2  # a hung step logs where it is and exits by itself, unless it is frozen


def grace_seconds(kind: str) -> float:
    """Only training has unsaved work that is worth waiting for."""
    return CHECKPOINT_GRACE_SECONDS if kind == "train_phase" else _OTHER_GRACE_SECONDS


class Supervisor:
    def __init__(self, attempt: Attempt, kind: str, settings: Settings, environment: dict[str, str]) -> None:
        self.attempt = attempt
        self.stop = threading.Event()
        self._grace = grace_seconds(kind)
        self._settings = settings
        self._environment = environment

    def run(self, log: Path, device_lock: int) -> str | None:
        """How the process ended, for the case that it recorded no ending itself. None if it was told to stop."""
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
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)  # anything it left behind would keep the device locked
        status = process.wait()
        if hung:
            return f"it hung: it made no progress for {self._settings.hang_seconds:.0f} seconds (LRMT_HANG_SECONDS)"
        return None if self.stop.is_set() else _describe_exit(status)

    def _watch(self, process: subprocess.Popen[bytes], line: socket.socket) -> bool:
        """Until it ends, hangs or has to stop. True if it hung. This clock stands still while the machine sleeps."""
        line.setblocking(False)
        heard_at, limit = time.monotonic(), self._settings.hang_seconds
        while process.poll() is None and not self.stop.wait(0.02):
            with suppress(BlockingIOError):
                if line.recv(4096):
                    heard_at = time.monotonic()
            if time.monotonic() - heard_at > limit + _SECONDS_FOR_TRACEBACK:
                break
        return time.monotonic() - heard_at > limit - SECONDS_BETWEEN_PULSES


def _describe_exit(status: int) -> str:
    if status == -signal.SIGKILL:
        return "it was killed, which often means that the machine ran out of memory"
    return f"it ended with {signal.strsignal(-status)}" if status < 0 else f"it exited with status {status}"
