"""The characters of a CTC head, stored as transformers' tokenizer for wav2vec2 stores them."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Self

from lrmt.jobs.core import files

ALPHABET_FILE = "vocab.json"
_BLANK = "<pad>"
_UNKNOWN = "<unk>"
_SPACE = "|"


class Alphabet:
    """The symbols that a CTC head scores.

    Attributes:
        ids: Each symbol's row in the head.
        blank: The id that writes nothing, and separates two copies of the same letter.
    """

    def __init__(self, ids: Mapping[str, int], blank: int = 0) -> None:
        self.ids = dict(ids)
        self.blank = blank
        self._characters = {
            index: " " if symbol == _SPACE else symbol
            for symbol, index in ids.items()
            if index != blank and not _is_control(symbol)
        }

    @classmethod
    def of(cls, normalised_texts: Iterable[str]) -> Self:
        """Returns an alphabet with every character of these transcripts."""
        letters = sorted({letter for text in normalised_texts for letter in text} - {" "})
        return cls({symbol: index for index, symbol in enumerate([_BLANK, _UNKNOWN, _SPACE, *letters])})

    @classmethod
    def load(cls, folder: Path, blank: int = 0) -> Self:
        return cls(files.read_json(folder / ALPHABET_FILE), blank)

    def save(self, folder: Path) -> None:
        files.write_json(folder / ALPHABET_FILE, self.ids)

    def encode(self, normalised: str) -> list[int]:
        """Returns one id for each character of a transcript."""
        return [self.ids.get(letter, self.ids[_UNKNOWN]) for letter in normalised.replace(" ", _SPACE)]

    def spell(self, ids: Iterable[int]) -> str:
        """Returns the text of these ids. Blanks and control symbols write nothing."""
        return " ".join("".join(self._characters.get(index, "") for index in ids).split())

    def shared_with(self, other: "Alphabet") -> dict[int, int]:
        """Maps our id to the other alphabet's, for the blank and for each symbol that it has in either case."""
        theirs = {symbol.lower(): index for symbol, index in other.ids.items()} | other.ids
        shared = {index: theirs[symbol] for symbol, index in self.ids.items() if symbol in theirs}
        return shared | {self.blank: other.blank}


def _is_control(symbol: str) -> bool:
    """Control symbols are written like `<unk>` or `[UNK]`."""
    return symbol[0] + symbol[-1] in ("<>", "[]")
