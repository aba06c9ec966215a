"""Keeping a replaced attempt, say on a host that comes back, from changing a run's files.

Every file enters or leaves a run's folder by a rename through its attempt's own folder of drafts. A new attempt puts
a plain file in the place of each earlier one's folder, and from then on the file system refuses those renames.
"""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lrmt.jobs.core.errors import Stopped

_drafts: dict[Path, Path] = {}  # by run folder


@contextmanager
def as_attempt(run_folder: Path, step: int, attempt: int) -> Iterator[None]:
    """Raises Stopped in place of whatever error comes of being replaced."""
    *earlier, own = (run_folder / ".attempts" / f"{step}-{number}" for number in range(1, attempt + 1))
    try:
        own.mkdir(parents=True)
        for folder in earlier:
            _block(folder, own)
        _drafts[run_folder] = own
        yield
    except Exception:
        if own.is_file():
            raise Stopped from None
        raise
    finally:
        _drafts.pop(run_folder, None)


def drafts_for(folder: Path) -> Path:
    return next((drafts for run_folder, drafts in _drafts.items() if folder.is_relative_to(run_folder)), folder)


def _block(folder: Path, own: Path) -> None:
    while not folder.is_file():  # its owner may create it again in between
        leftovers = Path(tempfile.mkdtemp(dir=own))
        with suppress(FileNotFoundError):
            folder.rename(leftovers / "drafts")
        shutil.rmtree(leftovers, ignore_errors=True)
        with suppress(FileExistsError):
            folder.touch(exist_ok=False)
