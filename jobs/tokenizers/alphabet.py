"""The characters of a CTC head, stored as transformers' tokenizer for wav2vec2 stores them."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Self

from lrmt.jobs.core import files

ALPHABET_FILE = "vocab.json"
_BLANK = "<pad>"
_UNKNOWN = "<unk>"
_BAR = "|"  # It stands for the space, unless the language spells with it. The space then stands for itself.


class Alphabet:
    """The symbols that a CTC head scores.

    Attributes:
        ids: Each symbol's row in the head.
        blank: The id that writes nothing, and separates two copies of the same letter.
    """

    def __init__(self, ids: Mapping[str, int], blank: int = 0) -> None:
        self.ids = dict(ids)
        self.blank = blank
        space = " " if " " in ids else _BAR
        self._characters = {
            index: " " if symbol == space else symbol
            for symbol, index in ids.items()
            if index != blank and not _is_control(symbol)
        }
        self._ids_by_character = {character: index for index, character in self._characters.items()}

    @classmethod
    def of(cls, normalised_texts: Iterable[str]) -> Self:
        """Returns an alphabet with every character of these transcripts."""
        letters = sorted({letter for text in normalised_texts for letter in text} - {" "})
        space = " " if _BAR in letters else _BAR
        return cls({symbol: index for index, symbol in enumerate([_BLANK, _UNKNOWN, space, *letters])})

    @classmethod
    def load(cls, folder: Path, blank: int = 0) -> Self:
        return cls(files.read_json(folder / ALPHABET_FILE), blank)

    @property
    def letters(self) -> list[str]:
        """The characters that it writes, apart from the space."""
        return [character for character in self._characters.values() if character != " "]

    def save(self, folder: Path) -> None:
        files.write_json(folder / ALPHABET_FILE, self.ids)

    def encode(self, normalised: str) -> list[int]:
        """Returns one id for each character of a transcript."""
        return [self._ids_by_character.get(character, self.ids[_UNKNOWN]) for character in normalised]

    def spell(self, ids: Iterable[int]) -> str:
        """Returns the text of these ids. Blanks and control symbols write nothing."""
        return " ".join("".join(self._characters.get(index, "") for index in ids).split())

    def shared_with(self, other: "Alphabet") -> dict[int, int]:
        """Maps our id to the other alphabet's, for the blank and for each symbol that it has in either case."""
        their_ids = other._ids_by_meaning()
        theirs = {symbol.lower(): index for symbol, index in their_ids.items()} | their_ids
        shared = {index: theirs[symbol] for symbol, index in self._ids_by_meaning().items() if symbol in theirs}
        return shared | {self.blank: other.blank}

    def _ids_by_meaning(self) -> dict[str, int]:
        """Returns `ids` with the space under its own name, since a bar may be a letter in another alphabet."""
        return {self._characters.get(index, symbol): index for symbol, index in self.ids.items()}


def _is_control(symbol: str) -> bool:
    """Control symbols are written like `<unk>` or `[UNK]`."""
    return symbol[0] + symbol[-1] in ("<>", "[]")
