"""A step's end of the socket to its worker. `supervision.py` has the other end."""

import faulthandler
import os
import signal
import socket
import sys
import threading
import time
from contextlib import suppress

from lrmt.worker import timing


class Lifeline:
    """Sets `stop` when the worker asks for that or dies.

    It also ends this process if the step hangs, or outlasts its grace time, since the worker may not be there to do so.
    """

    def __init__(self, hang_seconds: float) -> None:
        self.stop = threading.Event()
        self.grace_seconds = timing.CHECKPOINT_GRACE_SECONDS
        self._line = socket.socket(fileno=os.dup(sys.stdin.fileno()))
        self._hang_seconds = hang_seconds
        self._pulsed_at = -timing.SECONDS_BETWEEN_PULSES
        # When the machine shuts down, every process gets SIGTERM, and not only the worker.
        signal.signal(signal.SIGTERM, lambda *_: self.stop.set())
        threading.Thread(target=self._await_stop_signal, daemon=True).start()
        self.pulse()

    def pulse(self) -> None:
        """Tells the worker that the step is advancing, and restarts the timer for a hang."""
        if time.monotonic() - self._pulsed_at >= timing.SECONDS_BETWEEN_PULSES:
            self._pulsed_at = time.monotonic()
            with suppress(OSError):
                self._line.send(b".", socket.MSG_DONTWAIT)
            # This timer fires even while a hung thread holds the GIL.
            faulthandler.dump_traceback_later(self._hang_seconds, exit=True)

    def _await_stop_signal(self) -> None:
        with suppress(OSError):
            self._line.recv(1)
        self.stop.set()
        time.sleep(self.grace_seconds)
        os.killpg(0, signal.SIGKILL)
