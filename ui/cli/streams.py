"""Standard output and standard error, guarded once for every command and for the libraries that it uses."""

import io
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from lrmt.jobs.core.errors import LrmtError
from lrmt.jobs.core.redaction import escape_controls

# Starts a line that a terminal shows in bold. It is random so that no user's text can hold it.
HEADING_MARK = f"<heading {os.urandom(8).hex()}>"
_HEADING = re.compile(f"{HEADING_MARK}(.*)")


def rendered(text: str, with_bold: bool) -> str:
    """Returns the text with its control characters spelled out. Its only escape codes make headings bold."""
    text = escape_controls(text)
    if HEADING_MARK not in text:
        return text
    return _HEADING.sub("\x1b[1m\\1\x1b[0m" if with_bold else "\\1", text)


class GuardedStream:
    """Shows control characters as text, and deals with a full disk or a closed pipe.

    Results that cannot be written fail the command. Messages that cannot be written are dropped, since there is
    nowhere left to report that.
    """

    def __init__(self, stream: TextIO, carries_results: bool) -> None:
        self.unguarded = stream
        self.failure: LrmtError | None = None
        self._carries_results = carries_results
        self._is_terminal = stream.isatty()

    def write(self, text: str) -> int:
        try:
            self.unguarded.write(rendered(text, with_bold=self._is_terminal))
        except OSError as error:
            self._give_up(error)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def flush(self) -> None:
        try:
            self.unguarded.flush()
        except OSError as error:
            self._give_up(error)

    def isatty(self) -> bool:
        """Says no, since libraries would draw colours and progress bars whose codes would be shown as text."""
        return False

    def __getattr__(self, name: str) -> Any:
        return getattr(self.unguarded, name)

    def _give_up(self, error: OSError) -> None:
        # Python flushes again as it exits, and would print a traceback for what is still in the buffer.
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), self.unguarded.fileno())
        cause = "the program that was reading it has stopped" if isinstance(error, BrokenPipeError) else error.strerror
        if self._carries_results:
            self.failure = LrmtError(f"cannot write to standard output: {cause}. The output is incomplete.")
            raise self.failure


def install_guards() -> GuardedStream:
    """Guards standard output and standard error, unless they are guarded already, and returns the former."""
    results = _guarded(sys.stdout, carries_results=True)
    sys.stdout = results
    sys.stderr = _guarded(sys.stderr, carries_results=False)
    return results


@contextmanager
def guarded_streams() -> Iterator[GuardedStream]:
    """Guards both streams and yields standard output. Afterwards, the streams are as they were before."""
    originals = sys.stdout, sys.stderr
    encodings = [(each, each.encoding, each.errors) for each in originals if isinstance(each, io.TextIOWrapper)]
    try:
        yield install_guards()
    finally:
        sys.stdout, sys.stderr = originals
        for stream, encoding, errors in encodings:
            stream.reconfigure(encoding=encoding, errors=errors)


@contextmanager
def requiring_written_results(results: GuardedStream) -> Iterator[None]:
    """Flushes the results at the end, and raises if any of them went unwritten."""
    try:
        yield
    finally:
        results.flush()
        if results.failure:  # A library may have caught it when it was first raised.
            raise results.failure


def terminal_behind(stream: TextIO) -> TextIO | None:
    """Returns the terminal that a stream writes to, or None if it goes elsewhere.

    The terminal is not guarded, so write only text that has been through `rendered`.
    """
    unguarded = stream.unguarded if isinstance(stream, GuardedStream) else stream
    return unguarded if unguarded.isatty() else None


def _guarded(stream: TextIO | None, carries_results: bool) -> GuardedStream:
    if isinstance(stream, GuardedStream):
        return stream
    if stream is None:
        # The command was started with this stream closed. Writing to a read-only descriptor fails in the same way.
        stream = os.fdopen(os.open(os.devnull, os.O_RDONLY), "w", encoding="utf-8")
    elif isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(encoding="utf-8")  # Results hold letters such as ɛ, whatever the locale.
    return GuardedStream(stream, carries_results)
