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
_CAUSES = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]


class Need(NamedTuple):
    purpose: str
    folder: Path  # it need not exist yet
    size: int  # the bytes that are still to be written there
    remedy: str  # what would put it elsewhere or make it smaller, as a clause


def require_room(needs: Iterable[Need]) -> None:
    """Raises InputError unless each file system has room for all that will be written to it."""
    by_file_system: dict[int, list[Need]] = defaultdict(list)
    for need in needs:
        if need.size:
            by_file_system[_nearest_existing(need.folder).stat().st_dev].append(need)
    for shared in by_file_system.values():
        place = _nearest_existing(shared[0].folder)
        total, free = sum(need.size for need in shared), shutil.disk_usage(place).free
        if total > free:
            parts = ", ".join(f"{byte_size(need.size)} for {need.purpose}" for need in shared)
            remedies = ", or ".join(dict.fromkeys(need.remedy for need in shared))
            raise InputError(
                f"the disk that holds {place} has {byte_size(free)} free, and the run needs about {byte_size(total)} "
                f"there ({parts}). Make room, for instance with `lrmt-jobs prune`, or {remedies}."
            )


def byte_size(size: float) -> str:
    return f"{size / 2**30:.1f} GiB" if size >= 2**30 else f"{size / 2**20:.0f} MiB"


def lack_of_room(error: BaseException | None) -> str | None:
    """The system's words, if that caused the error. torch and safetensors wrap them in errors of their own."""
    while error:
        if cause := next((words for words in _CAUSES if words in str(error)), None):
            return cause
        error = error.__cause__ or error.__context__
    return None


def keep_reserve(home: Path) -> None:
    free_reserve_if_full(home)
    if not _reserve(home).exists() and shutil.disk_usage(home).free > 3 * _RESERVE_BYTES:
        with suppress(OSError):
            _reserve(home).write_bytes(os.urandom(_RESERVE_BYTES))  # zeros take no room where files are compressed


def free_reserve_if_full(home: Path) -> None:
    if shutil.disk_usage(home).free < _FULL_BELOW_BYTES:
        _reserve(home).unlink(missing_ok=True)


def size_of(path: Path) -> int:
    """The bytes that removing it would free. A file that has another name elsewhere does not count."""
    total = 0
    for each in (path, *path.rglob("*")):
        with suppress(FileNotFoundError):
            if (status := each.lstat()).st_nlink == 1 or each.is_dir():
                total += status.st_size
    return total


def can_link(source: Path, target: Path) -> bool:
    """Whether a file in one folder can have a second name in the other. Neither folder needs to exist yet."""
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
