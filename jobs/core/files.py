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
    """Without `..`, which stops working once the folder that it leaves is removed. Other links stay as they are."""
    parts = path.absolute().parts
    last_step_up = max((index for index, part in enumerate(parts) if part == ".."), default=0)
    return Path(*parts[: last_step_up + 1]).resolve().joinpath(*parts[last_step_up + 1 :])


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """For drafts of what belongs in `parent`."""
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=fencing.drafts_for(parent)) as name:
        yield Path(name)


def publish(draft: Path, final: Path, flush: bool = True) -> None:
    """Flush a file or a folder to disk, then give it its final name. What is checked before use needs no flush."""
    for path in [*draft.rglob("*"), draft] if flush else ():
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
    """Yield a path to create; it becomes `final` only if the block succeeds."""
    with scratch_folder(final.parent) as scratch:
        draft = scratch / final.name
        yield draft
        publish(draft, final)


def move(path: Path, final: Path) -> None:
    """By way of a scratch folder, so that a replaced attempt cannot."""
    with scratch_folder(path.parent) as scratch:
        path.rename(scratch / "moving").rename(final)


def discard(path: Path) -> None:
    """Moved first, so that a crash cannot leave half of a folder under its proper name."""
    with scratch_folder(path.parent) as scratch:
        path.rename(scratch / "discarded")


def link_or_copy(source: str | Path, target: str | Path) -> None:
    """For files that are never changed once written. A hard link takes no room, and outlives the other name."""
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
    with atomically(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, ensure_ascii=False))


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def read_lines(path: Path) -> list[str]:
    """Of a file that we wrote."""
    return path.read_bytes().decode().split("\n")[:-1]


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def quick_hash(path: Path) -> str:
    """For noticing change or damage, at several times the speed."""
    algorithm: Any = xxhash.xxh3_128
    with path.open("rb") as file:
        return str(hashlib.file_digest(file, algorithm).hexdigest())


def value_hash(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()
