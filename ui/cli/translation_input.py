"""Where `translate` gets its lines from, when it is not a file."""

import io
import sys
from collections.abc import Iterator
from contextlib import suppress

from lrmt.scheduler.settings import Settings
from lrmt.ui.cli.output import tell

_LINES_OF_HISTORY = 1000


def piped_lines() -> Iterator[str]:
    lines = io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig", newline="\n")
    try:
        while line := lines.readline():
            yield line
    finally:
        lines.detach()  # Otherwise the wrapper would close standard input when it is collected.


def prompted_lines() -> Iterator[str]:
    import readline

    history = Settings.from_environment().home / "translate.history"
    history.touch(0o600)
    readline.set_history_length(_LINES_OF_HISTORY)
    with suppress(OSError):  # libedit refuses to read an empty history.
        readline.read_history_file(history)
    tell("Type a sentence. Ctrl-D leaves.")
    try:
        while True:
            try:
                yield input("> ")
            except KeyboardInterrupt:
                tell("")
    except EOFError:
        tell("")
    finally:
        readline.write_history_file(history)
