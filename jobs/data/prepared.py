"""Corpora that are ready to train and test on, and the files that hold them.

A split is a folder with an index and one file for each part (train, dev or test) of each corpus. A part's file holds
`source<TAB>target` lines. In a speech corpus, the source is a pointer to decoded sound.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from lrmt.jobs.core import files
from lrmt.jobs.data.audio.clips import Clip, content_hash
from lrmt.jobs.data.readers.reading import Pair

INDEX_FILE = "corpora.json"
PACKS_FILE = "packs.json"  # In a split of speech, this names the packs of decoded sound that the parts point into.


@dataclass(frozen=True)
class Part:
    """The train, dev or test rows of one corpus."""

    path: str
    pairs: int
    sha256: str

    def read(self) -> Iterator[Pair]:
        """Yields each row as (source, target)."""
        with Path(self.path).open(encoding="utf-8", newline="\n") as lines:
            for line in lines:
                source, target = line[:-1].split("\t")
                yield source, target

    def sample(self, most_rows: int, languages: tuple[str, str]) -> list[tuple[str, list[str]]]:
        """Returns each column's language, with its sentences from evenly spaced rows.

        Text in one language fills both columns, and is returned once.
        """
        rows = list(islice(self.read(), 0, None, math.ceil(self.pairs / most_rows)))
        return [(language, [row[column] for row in rows]) for column, language in enumerate(dict.fromkeys(languages))]

    def is_intact(self) -> bool:
        """Returns whether the file still has its recorded hash."""
        return files.file_hash(Path(self.path)) == self.sha256

    @property
    def lines_file(self) -> Path:
        """The NumPy file that gives each row's line number in the user's file."""
        return Path(self.path).with_suffix(".lines.npy")


class ClipPart(Part):
    """A part whose sources are clips. Their sound lies in the same folder, wherever that folder has been moved."""

    def read(self) -> Iterator[Pair]:
        """Yields each row as (a cell for `Clip.parse`, the transcript)."""
        folder = Path(self.path).parent
        return ((Clip.parse(cell).kept_in(folder).cell, text) for cell, text in super().read())

    def is_intact(self) -> bool:
        """Returns whether the rows have their hash and their packs exist. Samples are checked as they are read."""
        clips = read_clips(self)
        packs = {Path(clip.pack) for clip, _ in clips}
        return content_hash(clips) == self.sha256 and all(pack.exists() for pack in packs)


@dataclass(frozen=True)
class PreparedCorpus:
    """One corpus after cleaning and splitting."""

    sha256: str  # of all its pairs before splitting
    parts: dict[str, Part]  # those of train, dev and test that have pairs
    dropped: dict[str, int]  # the number of rows left out, by reason
    report: dict[str, Any] = field(default_factory=dict)  # what `data check` prints about it


def write_index(folder: Path, corpora: Mapping[str, PreparedCorpus]) -> None:
    """Writes a split's index. Each part's path must be a bare file name, so that the folder can be moved."""
    files.write_json(folder / INDEX_FILE, {name: asdict(corpus) for name, corpus in corpora.items()})


def open_prepared(folder: Path) -> dict[str, PreparedCorpus]:
    """Returns the corpora of the split in `folder` by name, with the full path of each part."""
    part_type = ClipPart if (folder / PACKS_FILE).exists() else Part
    corpora = {}
    for name, entry in files.read_json(folder / INDEX_FILE).items():
        parts = {
            kind: part_type(**part | {"path": str(folder / part["path"])}) for kind, part in entry["parts"].items()
        }
        corpora[name] = PreparedCorpus(**entry | {"parts": parts})
    return corpora


def read_clips(part: Part) -> list[tuple[Clip, str]]:
    """Returns the rows of a part of a speech corpus as (clip, transcript)."""
    return [(Clip.parse(cell), text) for cell, text in part.read()]
