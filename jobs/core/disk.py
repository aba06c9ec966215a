"""A full disk: foreseeing it, recognising it, and keeping room in reserve to record the failure and to clean up."""

import errno
import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lrmt.jobs.core.errors import InputError

_RESERVE_BYTES = 8 << 20
_FULL_BELOW_BYTES = 1 << 20
_DISK_FULL_MESSAGES = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]


class Need(NamedTuple):
    """Room that a run will take on disk.

    Attributes:
        purpose: What the room is for, in the words of a message to the user.
        folder: Where it is needed. The folder does not have to exist yet.
        size: The bytes that are still to be written there.
        remedy: A clause that says what would put it elsewhere or make it smaller.
    """

    purpose: str
    folder: Path
    size: int
    remedy: str


def require_room(needs: Iterable[Need]) -> None:
    """Raises InputError unless each file system has room for all that will be written to it."""
    by_file_system: dict[int, list[Need]] = defaultdict(list)
    for need in needs:
        if need.size:
            by_file_system[_nearest_existing(need.folder).stat().st_dev].append(need)
    for shared in by_file_system.values():
        place = _nearest_existing(shared[0].folder)
        total = sum(need.size for need in shared)
        free = shutil.disk_usage(place).free
        if total > free:
            parts = ", ".join(f"{byte_size(need.size)} for {need.purpose}" for need in shared)
            remedies = ", or ".join(dict.fromkeys(need.remedy for need in shared))
            raise InputError(
                f"the disk that holds {place} has {byte_size(free)} free, and the run needs about {byte_size(total)} "
                f"there ({parts}). Make room, for instance with `lrmt-jobs prune`, or {remedies}."
            )


def byte_size(size: float) -> str:
    """Returns a number of bytes as text, in GiB or, below one of those, in MiB."""
    return f"{size / 2**30:.1f} GiB" if size >= 2**30 else f"{size / 2**20:.0f} MiB"


def lack_of_room(error: BaseException | None) -> str | None:
    """Returns the system's message if a full disk, a quota or a size limit caused the error, and otherwise None.

    The text of the error and of its causes is searched, because torch and safetensors raise errors of their own.
    """
    while error:
        for message in _DISK_FULL_MESSAGES:
            if message in str(error):
                return message
        error = error.__cause__ or error.__context__
    return None


def keep_reserve(home: Path) -> None:
    """Keeps room in reserve with a file in the home, which is made if there is room and removed if there is none."""
    free_reserve_if_full(home)
    if not _reserve(home).exists() and shutil.disk_usage(home).free > 3 * _RESERVE_BYTES:
        with suppress(OSError):
            # The bytes are random, because zeros take no room on a file system that compresses.
            _reserve(home).write_bytes(os.urandom(_RESERVE_BYTES))


def free_reserve_if_full(home: Path) -> None:
    """Removes the reserve if the disk is full, so that a failure can be recorded and runs can be deleted."""
    if shutil.disk_usage(home).free < _FULL_BELOW_BYTES:
        _reserve(home).unlink(missing_ok=True)


def size_of(path: Path) -> int:
    """Returns the bytes that removing a file or folder would free. A file with another hard link does not count."""
    total = 0
    for each in (path, *path.rglob("*")):
        with suppress(FileNotFoundError):
            status = each.lstat()
            if status.st_nlink == 1 or each.is_dir():
                total += status.st_size
    return total


def can_link(source: Path, target: Path) -> bool:
    """Tells whether a file in one folder can have a hard link in the other. Neither folder needs to exist yet."""
    with (
        tempfile.NamedTemporaryFile(dir=_nearest_existing(source), prefix=".") as file,
        tempfile.TemporaryDirectory(dir=_nearest_existing(target), prefix=".") as folder,
    ):
        try:
            os.link(file.name, Path(folder, "link"))
        except OSError:
            return False
    return True


def _nearest_existing(folder: Path) -> Path:
    return next(each for each in (folder, *folder.absolute().parents) if each.exists())


def _reserve(home: Path) -> Path:
    return home / ".reserve"
