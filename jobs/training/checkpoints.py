"""A phase's checkpoint folders. Each appears whole or not at all."""

import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from lrmt.jobs import files


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        for leftover in folder.glob(f"{files.SCRATCH_PREFIX}*"):
            shutil.rmtree(leftover)

    def path(self, step: int) -> Path:
        return self._folder / f"step-{step:06d}"

    def steps(self) -> list[int]:
        return sorted(int(path.name.removeprefix("step-")) for path in self._folder.glob("step-*[0-9]"))

    @contextmanager
    def writing(self, step: int) -> Iterator[Path]:
        with files.atomically(self.path(step)) as draft:
            draft.mkdir()
            yield draft

    def keep_only(self, steps: Collection[int]) -> None:
        for step in set(self.steps()) - set(steps):
            # Moved first, so that a crash cannot leave half a checkpoint under a proper name.
            with files.scratch_folder(self._folder) as scratch:
                self.path(step).rename(scratch / "discarded")
