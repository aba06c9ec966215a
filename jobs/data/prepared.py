"""Corpora that are ready to train and test on. Every part's file holds `source<TAB>target` lines."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from lrmt.jobs.core import files
from lrmt.jobs.data.readers.reading import Pair

INDEX_FILE = "corpora.json"
PACKS_FILE = "packs.json"  # for speech: the names of the packs of decoded sound that the parts point into


@dataclass(frozen=True)
class Part:
    path: str
    pairs: int
    sha256: str

    def read(self) -> Iterator[Pair]:
        with Path(self.path).open(encoding="utf-8", newline="\n") as lines:
            for line in lines:
                source, target = line[:-1].split("\t")
                yield source, target

    def is_intact(self) -> bool:
        return files.file_hash(Path(self.path)) == self.sha256

    @property
    def lines_file(self) -> Path:
        """Holds each row's line in the user's file."""
        return Path(self.path).with_suffix(".lines.npy")


@dataclass(frozen=True)
class PreparedCorpus:
    sha256: str  # of all its pairs before splitting
    parts: dict[str, Part]  # those of train, dev and test that have pairs
    dropped: dict[str, int]  # by reason
    report: dict[str, Any] = field(default_factory=dict)


def write_index(folder: Path, corpora: Mapping[str, PreparedCorpus]) -> None:
    """Each part's path is a name in `folder`."""
    files.write_json(folder / INDEX_FILE, {name: asdict(corpus) for name, corpus in corpora.items()})


def open_prepared(folder: Path) -> dict[str, PreparedCorpus]:
    from lrmt.jobs.data.audio.clips import ClipPart  # it builds on this module

    corpora, part_type = {}, ClipPart if (folder / PACKS_FILE).exists() else Part
    for name, entry in files.read_json(folder / INDEX_FILE).items():
        parts = {
            kind: part_type(**part | {"path": str(folder / part["path"])}) for kind, part in entry["parts"].items()
        }
        corpora[name] = PreparedCorpus(**entry | {"parts": parts})
    return corpora
