"""A phase's checkpoint folders. Each appears whole or not at all, and carries checksums that show later damage."""

import errno
import secrets
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from safetensors import SafetensorError, safe_open

from lrmt.jobs.core import files
from lrmt.jobs.scoring.history import Rank

STATE_FILE = "training_state.pt"
CHECKSUMS_FILE = "checksums.json"


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def path(self, step: int) -> Path:
        return self._folder / f"step-{step:06d}"

    def steps(self) -> list[int]:
        return sorted(map(step_of, self._folder.glob("step-*[0-9]")))

    def damaged(self) -> list[Path]:
        return sorted(self._folder.glob("damaged-*"))

    @contextmanager
    def writing(self, step: int) -> Iterator[Path]:
        with files.atomically(self.path(step)) as draft:
            draft.mkdir()
            yield draft
            files.write_json(draft / CHECKSUMS_FILE, {path.name: files.quick_hash(path) for path in draft.iterdir()})

    def keep_only(self, steps: Collection[int]) -> None:
        for step in set(self.steps()) - set(steps):
            files.discard(self.path(step))

    def set_aside_damaged(self, log: Callable[[str], None]) -> None:
        """They are not deleted, since the fault may have been a passing one of the disk."""
        for path in map(self.path, self.steps()):
            if not is_intact(path):
                aside = path.with_name(f"damaged-{path.name}-{secrets.token_hex(2)}")
                files.move(path, aside)
                log(f"{path.name} is damaged; moved it to {aside.name}")


def step_of(checkpoint: Path) -> int:
    return int(checkpoint.name.removeprefix("step-"))


def best_first(steps: Iterable[int], ranks: Mapping[int, Rank]) -> list[int]:
    """Among equals, and among those never measured, the latest leads."""
    return sorted(steps, key=lambda step: (ranks.get(step, ()), step), reverse=True)


def is_intact(checkpoint: Path) -> bool:
    try:
        if not (checkpoint / CHECKSUMS_FILE).exists():  # as version 0.1 wrote them; this notices only truncation
            weights = [safe_open(path, "numpy") for path in checkpoint.glob("*.safetensors")]
            return bool(weights) and zipfile.is_zipfile(checkpoint / STATE_FILE)
        expected = dict(files.read_json(checkpoint / CHECKSUMS_FILE))
        return STATE_FILE in expected and all(
            files.quick_hash(checkpoint / name) == expected[name] for name in expected
        )
    except (ValueError, TypeError, SafetensorError):
        return False
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.EIO):  # a bad sector, or a file system's own checksum
            return False
        raise
