"""Lending the card to work outside the queue, which must give it back as soon as a step needs it.

The work runs in a process of its own, because only the end of a process returns all its memory to the card.
"""

import json
import os
import pkgutil
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from lrmt.jobs.core.errors import LrmtError
from lrmt.jobs.runtime.device import STEP_ENVIRONMENT
from lrmt.worker.devices import is_wanted, try_lock

_SECONDS_BETWEEN_LOOKS = 0.1
_IDLE_SECONDS = 60  # A card that is not being used is given back after this long, for other programs' sake.
_GAVE_IT_BACK = 75  # This is the process's exit status when nothing went wrong.


class BorrowedCard:
    """Calls a function on the card whenever that is free.

    `opener`, given as `module:name`, is called there once with `arguments`, and returns the function. Everything
    travels as JSON.
    """

    def __init__(self, lock_folder: Path, device: str, opener: str, arguments: list[Any]) -> None:
        self._lock_folder = lock_folder
        self._device = device
        self._command = [sys.executable, "-P", "-m", __name__, str(lock_folder), device, opener, json.dumps(arguments)]
        self._process: subprocess.Popen[str] | None = None

    @property
    def is_held(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def call(self, request: Any) -> Any:
        """Returns the function's result, or None if the card is in use or was taken back meanwhile.

        Raises LrmtError if the work fails on the card.
        """
        process = self._process if self.is_held else self._start()
        if process is None:
            return None
        assert process.stdin and process.stdout
        try:
            with suppress(BrokenPipeError):
                print(json.dumps(request), file=process.stdin, flush=True)
            line = process.stdout.readline()
        except BaseException:
            self.give_back()  # Its answer would otherwise be taken for the next request's.
            raise
        answer = json.loads(line) if line.endswith("\n") else {}
        if "result" in answer:
            return answer["result"]
        status = process.wait()
        self.give_back()
        if status != _GAVE_IT_BACK:
            raise LrmtError(answer.get("failure", f"its process ended with status {status}"))
        return None

    def give_back(self) -> None:
        """Ends the process, if there is one."""
        process, self._process = self._process, None
        if process:
            process.kill()
            with suppress(BrokenPipeError), process:  # This closes its pipes, and waits for it.
                pass

    def _start(self) -> "subprocess.Popen[str] | None":
        self.give_back()
        if is_wanted(self._lock_folder, self._device):
            return None
        with try_lock(self._lock_folder, self._device) as lock:
            if lock is not None:
                self._process = subprocess.Popen(
                    self._command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    encoding="utf-8",
                    env=STEP_ENVIRONMENT | os.environ,
                    pass_fds=[lock],
                )
        return self._process


def _serve(lock_folder: str, device: str, opener: str, arguments: str) -> None:
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding="utf-8")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # What a library prints must not be taken for an answer.
    parent = os.getppid()
    idle_since = float("inf")

    def leave_on_demand() -> None:
        while os.getppid() == parent and time.monotonic() - idle_since < _IDLE_SECONDS:
            if is_wanted(Path(lock_folder), device):
                break
            time.sleep(_SECONDS_BETWEEN_LOOKS)
        os._exit(_GAVE_IT_BACK)

    threading.Thread(target=leave_on_demand, daemon=True).start()
    try:
        function = pkgutil.resolve_name(opener)(*json.loads(arguments))
        for line in sys.stdin:
            idle_since = float("inf")
            print(json.dumps({"result": function(json.loads(line))}), file=answers, flush=True)
            idle_since = time.monotonic()
    except Exception as error:
        print(json.dumps({"failure": str(error).partition("\n")[0]}), file=answers, flush=True)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
