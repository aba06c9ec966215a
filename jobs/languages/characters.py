"""Looking at every character of a long text at once. A loop in Python would take most of the time to clean a corpus."""

import sys
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

_NOT_YET_COMPUTED = 0xFFFFFFFF


def code_points(text: str) -> NDArray[np.uint32]:
    """Returns the Unicode code point of each character, as a read-only array of shape [len(text)]."""
    return np.frombuffer(text.encode("utf-32-le"), np.uint32)


class CharacterTable:
    """Applies a function of one character to an array of code points, calling it once for each distinct character."""

    def __init__(self, function: Callable[[str], int]) -> None:
        self._function = function
        self._values = np.full(sys.maxunicode + 1, _NOT_YET_COMPUTED, np.uint32)

    def __call__(self, codes: NDArray[np.intp]) -> NDArray[np.uint32]:
        """Returns the function's value for each code point. `codes` must not be empty."""
        values = self._values.take(codes)
        if values.max() == _NOT_YET_COMPUTED:
            for code in np.unique(codes[values == _NOT_YET_COMPUTED]):
                self._values[code] = self._function(chr(code))
            values = self._values.take(codes)
        return values


class JoinedSentences:
    """One or more sentences without line breaks, held as one text in which a line feed follows each.

    Attributes:
        texts: The sentences.
        joined: The one text.
        codes: Its code points, [characters].
        lengths: The length of each sentence without its line feed, [sentences].
        starts: The position in `joined` at which each sentence starts, [sentences].
    """

    def __init__(self, texts: Sequence[str]) -> None:
        self.texts = texts
        self.joined = "\n".join([*texts, ""])
        self.codes = code_points(self.joined).astype(np.intp)
        self.lengths = np.fromiter(map(len, texts), np.intp, len(texts))
        self.starts = np.cumsum(self.lengths + 1) - self.lengths - 1

    def replace(self, replacements: Mapping[str, str]) -> "JoinedSentences":
        """Returns the sentences with each replacement made. None may add or remove a line feed."""
        joined = self.joined
        for old, new in replacements.items():
            if old[0] in joined:  # Looking for one character is much quicker than `replace`.
                joined = joined.replace(old, new)
        return self if joined == self.joined else JoinedSentences(joined.split("\n")[:-1])

    def rows_of(self, positions: NDArray[np.intp]) -> NDArray[np.intp]:
        """Returns the index of the sentence in which each position of `joined` lies."""
        return self.starts.searchsorted(positions, "right") - 1

    def rows_containing(self, positions: NDArray[np.intp]) -> list[int]:
        """Returns, in order and once each, the sentences in which any of these positions of `joined` lies."""
        found = np.zeros(len(self.texts), bool)
        found[self.rows_of(positions)] = True
        return list(np.flatnonzero(found).tolist())


class SequenceFinder:
    """Finds any of many sequences of one or two characters, in a time that does not depend on how many there are."""

    def __init__(self, kinds: Mapping[str, int]) -> None:
        """`kinds` gives each sequence a number from 1 to 255, which is treated as a set of bits."""
        # Characters get small numbers, so that a table of all their pairs is small. Zero stands for any other.
        characters = sorted(set("".join(kinds)))
        self._numbers = np.zeros(sys.maxunicode + 1, np.uint16)
        self._numbers[list(map(ord, characters))] = np.arange(1, len(characters) + 1)
        self._kinds = np.zeros((len(characters) + 1, len(characters) + 1), np.uint8)  # [previous, last]
        for sequence, kind in kinds.items():
            last = self._numbers[ord(sequence[-1])]
            if len(sequence) == 1:
                self._kinds[:, last] |= kind
            else:
                self._kinds[self._numbers[ord(sequence[0])], last] |= kind

    def __call__(self, sentences: JoinedSentences) -> tuple[NDArray[np.intp], NDArray[np.uint8]]:
        """Returns the position in `joined` of the last character of each sequence that is found, and its kind."""
        numbers = self._numbers.take(sentences.codes)
        candidates = np.flatnonzero(numbers != 0)
        previous = numbers.take(candidates - 1).astype(np.intp)  # For the first character, it is the last line feed.
        kinds = self._kinds.take(previous * len(self._kinds) + numbers.take(candidates))
        found = np.flatnonzero(kinds != 0)
        return candidates[found], kinds[found]
