"""Corpora that are ready to train and test on. Every part's file holds `source<TAB>target` lines."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lrmt.jobs import files
from lrmt.jobs.corpus.reading import Pair

INDEX_FILE = "corpora.json"
PACKS_FILE = "packs.json"  # for speech: the folders of decoded sound that the parts point into


@dataclass(frozen=True)
class Part:
    path: str
    pairs: int
    sha256: str

    def read(self) -> Iterator[Pair]:
        return read_prepared(self.path)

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


def read_prepared(path: str) -> Iterator[Pair]:
    with Path(path).open(encoding="utf-8", newline="\n") as lines:
        for line in lines:
            source, target = line[:-1].split("\t")
            yield source, target


def open_prepared(folder: Path) -> dict[str, PreparedCorpus]:
    corpora = {}
    for name, entry in files.read_json(folder / INDEX_FILE).items():
        parts = {kind: Part(**part | {"path": str(folder / part["path"])}) for kind, part in entry["parts"].items()}
        corpora[name] = PreparedCorpus(**entry | {"parts": parts})
    return corpora
