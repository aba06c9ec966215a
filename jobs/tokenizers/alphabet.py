"""The characters of a CTC head, stored as transformers' tokenizer for wav2vec2 stores them."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Self

from lrmt.jobs.core import files

ALPHABET_FILE = "vocab.json"
_BLANK, _UNKNOWN, _SPACE = "<pad>", "<unk>", "|"


class Alphabet:
    def __init__(self, ids: Mapping[str, int], blank: int = 0) -> None:
        self.ids, self.blank = dict(ids), blank
        self._written = {
            index: " " if symbol == _SPACE else symbol
            for symbol, index in ids.items()
            if index != blank and symbol[0] + symbol[-1] not in ("<>", "[]")
        }

    @classmethod
    def of(cls, normalised_texts: Iterable[str]) -> Self:
        letters = sorted({letter for text in normalised_texts for letter in text} - {" "})
        return cls({symbol: index for index, symbol in enumerate([_BLANK, _UNKNOWN, _SPACE, *letters])})

    @classmethod
    def load(cls, folder: Path, blank: int = 0) -> Self:
        return cls(files.read_json(folder / ALPHABET_FILE), blank)

    def save(self, folder: Path) -> None:
        files.write_json(folder / ALPHABET_FILE, self.ids)

    def encode(self, normalised: str) -> list[int]:
        return [self.ids.get(letter, self.ids[_UNKNOWN]) for letter in normalised.replace(" ", _SPACE)]

    def decode(self, frames: Sequence[int]) -> str:
        """From each frame's likeliest id."""
        return " ".join("".join(self._written.get(index, "") for index, _ in groupby(frames)).split())

    def shared_with(self, other: "Alphabet") -> dict[int, int]:
        """From our ids to its ids, whatever the case."""
        theirs = {symbol.lower(): index for symbol, index in other.ids.items()} | other.ids
        shared = {index: theirs[symbol] for symbol, index in self.ids.items() if symbol in theirs}
        return shared | {self.blank: other.blank}
