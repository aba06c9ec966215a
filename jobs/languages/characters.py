"""Looking at every character of a long text at once. A loop in Python would take most of the time to clean a corpus."""

import sys
from collections.abc import Callable, Sequence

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

    def rows_of(self, positions: NDArray[np.intp]) -> NDArray[np.intp]:
        """Returns the index of the sentence in which each position of `joined` lies."""
        return self.starts.searchsorted(positions, "right") - 1
