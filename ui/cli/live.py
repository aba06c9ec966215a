"""Showing something that keeps changing."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TextIO

from lrmt import api
from lrmt.api.views.wording import activity, step_title
from lrmt.ui.cli.layout import fitted
from lrmt.ui.cli.output import tell
from lrmt.ui.cli.queue_views import steps_table
from lrmt.ui.cli.streams import rendered, terminal_behind

_SECONDS_BETWEEN_LINES = 15


@contextmanager
def redrawn(terminal: TextIO) -> Iterator[Callable[[str], None]]:
    """Yields a function that replaces the text on screen."""
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    # Redirecting would take other messages around the guarded streams.
    with Live(console=Console(file=terminal), auto_refresh=False, redirect_stdout=False, redirect_stderr=False) as live:
        yield lambda text: live.update(Text.from_ansi(rendered(fitted(text), with_bold=True)), refresh=True)


def follow_run(run: str) -> None:
    """Shows progress on standard error until the run ends.

    On a terminal a table is redrawn. Anywhere else, a line is printed now and then.
    """
    if terminal := terminal_behind(sys.stderr):
        with redrawn(terminal) as draw:
            for snapshot in api.watch(run):
                draw(steps_table(snapshot["steps"]))
        return
    states: dict[str, str] = {}
    told_at = time.monotonic()
    for snapshot in api.watch(run):
        for step in snapshot["steps"]:
            title = step_title(step)
            state = step["state"]
            is_due = state == "running" and time.monotonic() - told_at > _SECONDS_BETWEEN_LINES
            if state != states.get(title, "queued") or is_due:
                tell(f"{title}: {activity(step) or state}")
                states[title] = state
                told_at = time.monotonic()
