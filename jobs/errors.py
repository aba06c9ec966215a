"""The project's exceptions."""

import difflib
from collections.abc import Iterable


class LrmtError(Exception):
    """A failure whose message is written for the user, so it needs no traceback."""


class InputError(LrmtError):
    """Something the user supplied is wrong. The message says what to change."""


class Stopped(Exception):
    """A step was asked to stop and has saved what it needs to continue."""


def suggest(wrong: str, known: Iterable[str]) -> str:
    """A sentence naming the nearest known word, or else all of them."""
    choices = list(known)
    nearest = difflib.get_close_matches(wrong, choices, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(choices)}."
