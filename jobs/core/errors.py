"""The project's exceptions."""

import difflib
from collections.abc import Iterable

from lrmt.jobs.core.redaction import escape_controls


class LrmtError(Exception):
    """A failure whose message is written for the user, so it needs no traceback."""

    def __str__(self) -> str:
        """Messages quote users' files, and a program that calls the API may print them anywhere."""
        return escape_controls(super().__str__())


class InputError(LrmtError):
    """Something the user supplied is wrong. The message says what to change."""


class Stopped(Exception):
    """A step was asked to stop and has saved what it needs to continue."""


def suggest(wrong: str, known: Iterable[str]) -> str:
    """A sentence naming the nearest known word, or else all of them."""
    choices = list(known)
    nearest = difflib.get_close_matches(wrong, choices, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(choices)}."
