"""A decoded recording. In a prepared corpus it takes the place of the source sentence."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import xxhash

from lrmt.jobs.core import files
from lrmt.jobs.core.errors import LrmtError
from lrmt.jobs.data.audio.waveforms import RATE, Samples
from lrmt.jobs.data.prepared import Part
from lrmt.jobs.data.readers.reading import Pair


class Clip(NamedTuple):
    name: str  # as the manifest gives it
    speaker: str  # empty where unknown
    digest: str  # of its samples
    pack: str  # the file that holds them
    start: int
    length: int

    @classmethod
    def parse(cls, cell: str) -> Self:
        return cls(*json.loads(cell))

    @property
    def cell(self) -> str:
        return json.dumps(self)

    @property
    def seconds(self) -> float:
        return self.length / RATE

    def samples(self) -> Samples:
        samples = np.fromfile(self.pack, "<i2", self.length, offset=2 * self.start)
        if xxhash.xxh3_128_hexdigest(samples.data) != self.digest:
            raise LrmtError(
                f"the sound of {self.name} in {self.pack} is damaged. Remove that file and the cache, and it will be "
                "decoded again."
            )
        return samples

    def kept_in(self, folder: Path) -> Self:
        """The same clip, in the copy of its pack that a split's folder holds."""
        return self._replace(pack=str(folder / pack_file(self.pack)))


class ClipPart(Part):
    """A part whose sound lies in the same folder, wherever that folder has been moved."""

    def read(self) -> Iterator[Pair]:
        folder = Path(self.path).parent
        return ((Clip.parse(cell).kept_in(folder).cell, text) for cell, text in super().read())

    def is_intact(self) -> bool:
        """The samples themselves are checked whenever they are read."""
        clips = read_clips(self)
        return content_hash(clips) == self.sha256 and all(map(Path.exists, {Path(clip.pack) for clip, _ in clips}))


def pack_file(pack: str) -> str:
    """What a pack is called in a split's folder. In the cache, each has a folder to itself."""
    path = Path(pack)
    return f"{path.parent.name}.pcm" if path.name == "samples.pcm" else path.name


def content_hash(clips: Iterable[tuple[Clip, str]]) -> str:
    """By sound and text, so that it is the same wherever the files lie."""
    return files.value_hash([(clip.digest, text) for clip, text in clips])


def read_clips(part: Part) -> list[tuple[Clip, str]]:
    return [(Clip.parse(cell), text) for cell, text in part.read()]


def find_heard_clips(
    tests: Mapping[str, Part], trained: Iterable[Part], held_out: Iterable[Part]
) -> dict[str, list[int]]:
    """For each test set, the clips whose sound or speaker is in the trained parts.

    Speakers count only if the run kept them apart from its own `held_out` clips. A recogniser of one person's speech
    could otherwise never be scored.
    """
    heard = [clip for part in trained for clip, _ in read_clips(part)]
    digests, speakers = {clip.digest for clip in heard}, {clip.speaker for clip in heard} - {""}
    own_speakers = {clip.speaker for part in held_out for clip, _ in read_clips(part)}
    if not own_speakers or own_speakers & speakers:
        speakers = set()
    return {
        name: [
            row for row, (clip, _) in enumerate(read_clips(part)) if clip.digest in digests or clip.speaker in speakers
        ]
        for name, part in tests.items()
    }
