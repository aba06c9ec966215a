"""Writing files so that a crash never leaves half of one, and naming content by its hash."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xxhash

from lrmt.jobs.core import fencing

SCRATCH_PREFIX = ".partial-"


def absolute(path: Path) -> Path:
    """Returns an absolute path without `..`, which would stop working once the folder that it leaves is removed.

    Symbolic links after the last `..` are not resolved.
    """
    parts = path.absolute().parts
    last_step_up = max((index for index, part in enumerate(parts) if part == ".."), default=0)
    return Path(*parts[: last_step_up + 1]).resolve().joinpath(*parts[last_step_up + 1 :])


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Yields a temporary folder for drafts of what belongs in `parent`, on the same file system."""
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=fencing.drafts_for(parent)) as name:
        yield Path(name)


def publish(draft: Path, final: Path, flush: bool = True) -> None:
    """Flushes a file or a folder to disk, and then gives it its final name in one step.

    `flush` can be turned off for content that is checked before each use.
    """
    if flush:
        for path in [*draft.rglob("*"), draft]:
            _sync(path)
    try:
        draft.replace(final)
    except OSError:
        # Folders are named for their content, so one that another process published first will do.
        if not final.is_dir():
            raise
    if flush:
        _sync(final.parent)


@contextmanager
def atomically(final: Path) -> Iterator[Path]:
    """Yields a path at which to create a file or a folder. It becomes `final` only if the block succeeds."""
    with scratch_folder(final.parent) as scratch:
        draft = scratch / final.name
        yield draft
        publish(draft, final)


def move(path: Path, final: Path) -> None:
    """Renames a file or a folder. It goes through a scratch folder, so a replaced attempt cannot move a run's files."""
    with scratch_folder(path.parent) as scratch:
        path.rename(scratch / "moving").rename(final)


def discard(path: Path) -> None:
    """Removes a file or a folder. It is moved first, so that a crash cannot leave half of it under its own name."""
    with scratch_folder(path.parent) as scratch:
        path.rename(scratch / "discarded")


def link_or_copy(source: str | Path, target: str | Path) -> None:
    """Makes a hard link, which takes no room and outlives the other name, or a copy where that is impossible.

    Use it only for files that are never changed once they are written.
    """
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_text(path: Path, text: str) -> None:
    """Writes a UTF-8 file atomically."""
    with atomically(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(path: Path, value: object) -> None:
    """Writes a JSON file atomically."""
    write_text(path, json.dumps(value, ensure_ascii=False))


def read_json(path: Path) -> Any:
    """Returns the value in a JSON file."""
    return json.loads(path.read_bytes())


def read_lines(path: Path) -> list[str]:
    """Returns the lines of a UTF-8 file in which a line feed ends every line, as in those that we write."""
    return path.read_bytes().decode().split("\n")[:-1]


def file_hash(path: Path) -> str:
    """Returns the SHA-256 of a file's content, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def quick_hash(path: Path) -> str:
    """Returns a hash of a file's content for noticing change or damage. It is several times as quick as SHA-256."""
    algorithm: Any = xxhash.xxh3_128
    with path.open("rb") as file:
        return str(hashlib.file_digest(file, algorithm).hexdigest())


def value_hash(*values: object) -> str:
    """Returns the SHA-256 of values that JSON can hold, in hexadecimal. The order of keys does not matter."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()
