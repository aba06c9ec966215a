"""A phase's checkpoint folders. Each appears whole or not at all, and carries checksums that show later damage."""

import secrets
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from lrmt.jobs.core import files
from lrmt.jobs.core.checksums import is_intact, write_checksums
from lrmt.jobs.scoring.history import Rank


class Checkpoints:
    """The checkpoints in one phase's folder, each named for the step at which it was saved."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def path(self, step: int) -> Path:
        """Returns the folder of this step's checkpoint, whether or not it exists."""
        return self._folder / f"step-{step:06d}"

    def steps(self) -> list[int]:
        """Returns the steps that have a checkpoint, in rising order."""
        return sorted(map(step_of, self._folder.glob("step-*[0-9]")))

    def damaged(self) -> list[Path]:
        """Returns the folders that `set_aside_damaged` has moved out of the way."""
        return sorted(self._folder.glob("damaged-*"))

    @contextmanager
    def writing(self, step: int) -> Iterator[Path]:
        """Yields an empty folder, which becomes this step's checkpoint if the block succeeds."""
        with files.atomically(self.path(step)) as draft:
            draft.mkdir()
            yield draft
            write_checksums(draft)

    def keep_only(self, steps: Collection[int]) -> None:
        """Deletes the checkpoints of all other steps."""
        for step in set(self.steps()) - set(steps):
            files.discard(self.path(step))

    def set_aside_damaged(self, log: Callable[[str], None]) -> None:
        """Renames each damaged checkpoint. It is not deleted, because the disk's fault may have been a passing one."""
        for path in map(self.path, self.steps()):
            if not is_intact(path):
                aside = path.with_name(f"damaged-{path.name}-{secrets.token_hex(2)}")
                files.move(path, aside)
                log(f"{path.name} is damaged; moved it to {aside.name}")


def step_of(checkpoint: Path) -> int:
    """Returns the step at which a checkpoint was saved."""
    return int(checkpoint.name.removeprefix("step-"))


def best_first(steps: Iterable[int], ranks: Mapping[int, Rank]) -> list[int]:
    """Sorts steps by their rank on dev. Among equal ranks, and among steps never measured, the latest comes first."""
    return sorted(steps, key=lambda step: (ranks.get(step, ()), step), reverse=True)
