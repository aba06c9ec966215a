"""A run's log: its steps write to it, and so does whoever interrupts them."""

from contextlib import suppress
from pathlib import Path

from lrmt.db.models import Run
from lrmt.jobs.core.reporting import log_line


def log_path(run: Run) -> Path:
    return Path(run.folder) / "run.log"


def add_to_log(run: Run, message: str) -> None:
    """Appends a line with the time. A log that cannot be written must not stop the change that it describes."""
    with suppress(OSError), log_path(run).open("a", encoding="utf-8") as log:
        print(log_line(message), file=log)
