"""What commands do when the folder that they were started in has been removed."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lrmt.jobs.core.errors import InputError


def require_working_folder() -> None:
    try:
        Path.cwd()
    except FileNotFoundError:
        raise InputError(
            "the folder that this command was started in has been removed. Change to another with `cd`, and try again."
        ) from None


@contextmanager
def explaining_a_removed_folder() -> Iterator[None]:
    """Turns a FileNotFoundError into a plain message if its cause is that the working folder has been removed.

    Making a relative path absolute raises that error, wherever in a command it is done.
    """
    try:
        yield
    except FileNotFoundError:
        require_working_folder()
        raise
