"""Noticing that a home has been removed or moved under a process that is using it."""

import os
import sys
import weakref
from pathlib import Path
from typing import Self

from sqlalchemy import make_url

from lrmt.jobs.core.errors import LrmtError
from lrmt.scheduler.settings import Settings


class HomeGoneError(LrmtError):
    def __init__(self, folder: Path) -> None:
        super().__init__(
            f"{folder}, or its database, has been removed or moved. If you moved it, set LRMT_HOME to its new place "
            "and start again: its runs continue from their checkpoints."
        )


class HomeWatch:
    """Tells whether the home is still the folder that it was when this object was made.

    It compares inodes and not names, since any command that is given the old name creates an empty home there.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._is_gone = False
        try:
            descriptor = os.open(folder, os.O_RDONLY)  # While it is open, no new folder can be given its inode.
        except FileNotFoundError:
            raise HomeGoneError(folder) from None
        weakref.finalize(self, os.close, descriptor)
        self._watched = {folder: os.fstat(descriptor)}

    @classmethod
    def inherited(cls) -> Self:
        """Watches the home of a child process. Call this before reading the settings, which would create the home."""
        return cls(Path(os.environ["LRMT_HOME"]))

    def include_database(self, settings: Settings) -> None:
        """Watches the open SQLite file too, so that a home that is emptied or restored in place counts as gone."""
        if file := database_file(settings):
            self._watched[file] = file.stat()

    def is_gone(self) -> bool:
        if any(_was_replaced(path, status) for path, status in list(self._watched.items())):
            self._is_gone = True
        return self._is_gone

    def require_present(self) -> None:
        if self.is_gone():
            raise HomeGoneError(self._folder)

    def forbid_recreating(self) -> None:
        """For the rest of this process, no folder can be made once the home is gone.

        Libraries create every missing parent of a file that they save, so checks in our own code would not do.
        """

        def check(event: str, _: object) -> None:
            if event == "os.mkdir":
                self.require_present()

        sys.addaudithook(check)


def database_file(settings: Settings) -> Path | None:
    """Returns the SQLite file, or None for a database on a server."""
    if not settings.database_url.startswith("sqlite"):
        return None
    return Path(make_url(settings.database_url).database or "").resolve()


def database_inode(settings: Settings) -> str:
    """Returns a string that tells an SQLite file from its copies. It is empty for a database on a server."""
    if not (file := database_file(settings)) or not file.exists():
        return ""
    status = file.stat()
    return f"{status.st_dev}-{status.st_ino}"


def _was_replaced(path: Path, before: os.stat_result) -> bool:
    try:
        return not os.path.samestat(path.stat(), before)
    except (FileNotFoundError, NotADirectoryError):
        return True
    except OSError:  # A network share that does not answer may come back.
        return False
