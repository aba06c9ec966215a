"""A decoded recording. In a prepared corpus it takes the place of the source sentence."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, Self

import numpy as np

from lrmt.jobs.corpus.prepared import Part, read_prepared
from lrmt.jobs.speech.audio import RATE, Samples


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
        return np.fromfile(self.pack, "<i2", self.length, offset=2 * self.start)


def read_clips(part: Part) -> list[tuple[Clip, str]]:
    return [(Clip.parse(cell), text) for cell, text in part.read()]


def find_heard_clips(
    tests: Mapping[str, Part], training_files: Iterable[str], on_file: Callable[[], None]
) -> dict[str, list[int]]:
    """For each test set, the clips whose sound or speaker is in those files."""
    digests, speakers = set(), set()
    for path in training_files:
        for clip in (Clip.parse(cell) for cell, _ in read_prepared(path)):
            digests.add(clip.digest)
            speakers.add(clip.speaker)
        on_file()
    speakers.discard("")
    return {
        name: [
            row for row, (clip, _) in enumerate(read_clips(part)) if clip.digest in digests or clip.speaker in speakers
        ]
        for name, part in tests.items()
    }
