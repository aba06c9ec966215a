"""Keeping an attempt at a step from changing the run's files once a later attempt has replaced it.

An attempt is replaced when its host stops answering, and that host may come back and carry on. So every file enters or
leaves a run's folder by a rename through the attempt's own folder of drafts. A new attempt puts a plain file in the
place of each earlier attempt's folder, and from then on the file system refuses that attempt's renames.
"""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lrmt.jobs.core.errors import Stopped

_drafts: dict[Path, Path] = {}  # It holds this process's folder of drafts for each run's folder.


@contextmanager
def as_attempt(run_folder: Path, step: int, attempt: int) -> Iterator[None]:
    """Runs the block as one attempt at a step, counted from 1, and fences off the step's earlier attempts.

    If this attempt is replaced in turn, whatever error comes of that is raised as Stopped.
    """
    *earlier, own = (run_folder / ".attempts" / f"{step}-{number}" for number in range(1, attempt + 1))
    try:
        own.mkdir(parents=True)
        for folder in earlier:
            _fence_off(folder, own)
        _drafts[run_folder] = own
        yield
    except Exception:
        if own.is_file():
            raise Stopped from None
        raise
    finally:
        _drafts.pop(run_folder, None)


def drafts_for(folder: Path) -> Path:
    """Returns where to draft files for a folder: in the attempt's own folder within a run, or else in that folder."""
    for run_folder, drafts in _drafts.items():
        if folder.is_relative_to(run_folder):
            return drafts
    return folder


def _fence_off(folder: Path, own: Path) -> None:
    """Replaces an earlier attempt's folder of drafts by a plain file."""
    while not folder.is_file():  # The earlier attempt may create its folder again in between.
        leftovers = Path(tempfile.mkdtemp(dir=own))
        with suppress(FileNotFoundError):
            folder.rename(leftovers / "drafts")
        shutil.rmtree(leftovers, ignore_errors=True)
        with suppress(FileExistsError):
            folder.touch(exist_ok=False)
