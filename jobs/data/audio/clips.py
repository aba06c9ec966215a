"""A decoded recording. In a prepared corpus it takes the place of the source sentence."""

import json
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import xxhash

from lrmt.jobs.core import files
from lrmt.jobs.core.errors import LrmtError
from lrmt.jobs.data.audio.waveforms import RATE, Samples


class Clip(NamedTuple):
    """Says where one recording's samples lie in a pack of decoded sound."""

    name: str  # as the manifest gives it
    speaker: str  # empty where unknown
    digest: str  # of its samples
    pack: str  # the file that holds them
    start: int  # in samples, as is the length
    length: int

    @classmethod
    def parse(cls, cell: str) -> Self:
        """Returns the clip that a part's source cell describes."""
        return cls(*json.loads(cell))

    @property
    def cell(self) -> str:
        """The text that stands for this clip in a part's file."""
        return json.dumps(self)

    @property
    def seconds(self) -> float:
        """The clip's length."""
        return self.length / RATE

    def samples(self) -> Samples:
        """Loads the samples, [length]. Raises LrmtError if they are not the ones that were decoded."""
        samples = np.fromfile(self.pack, "<i2", self.length, offset=2 * self.start)
        if xxhash.xxh3_128_hexdigest(samples.data) != self.digest:
            raise LrmtError(
                f"the sound of {self.name} in {self.pack} is damaged. Remove that file and the cache, and it will be "
                "decoded again."
            )
        return samples

    def kept_in(self, folder: Path) -> Self:
        """Returns the same clip, in the copy of its pack that a split's folder holds."""
        return self._replace(pack=str(folder / pack_file(self.pack)))


def pack_file(pack: str) -> str:
    """Returns what a pack is called in a split's folder. In the cache, each has a folder to itself."""
    path = Path(pack)
    return f"{path.parent.name}.pcm" if path.name == "samples.pcm" else path.name


def content_hash(clips: Iterable[tuple[Clip, str]]) -> str:
    """Hashes (clip, transcript) rows by sound and text, so that the hash is the same wherever the files lie."""
    return files.value_hash([(clip.digest, text) for clip, text in clips])


def frames_needed(labels: Sequence[object]) -> int:
    """Returns the fewest frames in which CTC can write the labels: one for each, and a blank between equal ones."""
    repeats = [label for label, following in pairwise(labels) if label == following]
    return len(labels) + len(repeats)
