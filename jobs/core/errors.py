"""The project's exceptions."""

import difflib
from collections.abc import Iterable

from lrmt.jobs.core.redaction import escape_controls


class LrmtError(Exception):
    """A failure whose message is written for the user, so it needs no traceback."""

    def __str__(self) -> str:
        """Escapes control characters, since messages quote users' files and a program may print them anywhere."""
        return escape_controls(super().__str__())


class InputError(LrmtError):
    """Something the user supplied is wrong. The message says what to change."""


class Stopped(Exception):
    """A step was asked to stop and has saved what it needs to continue."""


class UnclearChoiceError(InputError):
    """A file can be read in several ways. The corpus's `key` would choose among the `choices`."""

    def __init__(self, message: str, key: str, choices: Iterable[str]) -> None:
        super().__init__(message)
        self.key = key
        self.choices = list(choices)


def suggest(wrong: str, known: Iterable[str]) -> str:
    """Returns a sentence that names the known word nearest to a wrong one, or all of them if none is near."""
    choices = list(known)
    nearest = difflib.get_close_matches(wrong, choices, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(choices)}."
