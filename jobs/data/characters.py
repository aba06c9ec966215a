"""Questions about every character of many sentences at once. In Python, they would take most of the time to clean."""

import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from itertools import compress

import numpy as np
import regex
import xxhash
from numpy.typing import NDArray

from lrmt.jobs.data.keys import CellKeys

_NOT_WORDING = regex.compile(r"[^\p{L}\p{M}\p{N}]+")
_SENTENCE_END = regex.compile(r"[\p{Sentence_Terminal}།༎]")  # Unicode does not count Tibetan's marks among them.
_OPENING_QUOTES = '"“«„'
_REPORTED_SPEECH = regex.compile(rf"[:,] ?[{_OPENING_QUOTES}]")
_FIRST_WIDE, _WIDE_WEIGHT = 0x2E80, 3  # From there on lie Chinese, Japanese and Korean, which need fewer characters.
_END_MARK = "\r"  # stands for any sentence end in folded text; like the line feed, it sorts before every letter
# Inside a longer cell, a sentence with fewer letters and digits is a title such as "Dr." or a set phrase, and no leak.
SHORTEST_SENTENCE = 12
_UNSEEN, _IRREGULAR = 0xFFFFFFFF, 0x10FFFF
_NATIVE, _FOREIGN = 1, 2
_WHITE_SPACE = [code for code in range(0x3001) if chr(code).isspace()]
# Writing systems that ISO 15924 names as one and Unicode as several.
_SCRIPTS = {"Hans": ["Hani"], "Hant": ["Hani"], "Jpan": ["Hani", "Hira", "Kana"], "Hang": ["Hang", "Hani"]}
_SCRIPTS |= dict.fromkeys(("Kore", "Hangul"), _SCRIPTS["Hang"]) | dict.fromkeys(("Cjk", "Hiragana"), _SCRIPTS["Jpan"])
_MOST_STRAYS = 0.1


def sentence_key(sentence: str) -> int:
    """Equal for sentences that differ only in case, spacing, punctuation or Unicode form."""
    wording = _NOT_WORDING.sub("", unicodedata.normalize("NFKC", sentence).casefold())
    return xxhash.xxh3_64_intdigest((wording or sentence).encode())


def inner_sentence_keys(cell: str) -> list[int]:
    """The keys of a cell's sentences, if it has several, and of any that it quotes as someone's speech.

    Every full stop counts as an end. That cuts some sentences in two, but cuts them alike wherever they stand.
    """
    pieces = _pieces(cell)
    sentences = _wordings(pieces)
    return _keys_of_long(sentences if len(sentences) > 1 else []) + _quoted_keys(pieces)


def _pieces(cell: str) -> list[str]:
    return _SENTENCE_END.split(unicodedata.normalize("NFKC", cell).casefold())


def _wordings(texts: Sequence[str]) -> list[str]:
    return [wording for text in texts if (wording := _NOT_WORDING.sub("", text))]


def _quoted_keys(pieces: Sequence[str]) -> list[int]:
    return _keys_of_long(
        _wordings([piece[found.end() :] for piece in pieces if (found := _REPORTED_SPEECH.search(piece))])
    )


def _keys_of_long(wordings: Sequence[str]) -> list[int]:
    return [xxhash.xxh3_64_intdigest(each.encode()) for each in wordings if _is_long_enough(each)]


def _is_long_enough(wording: str) -> bool:
    if len(wording) >= SHORTEST_SENTENCE:
        return True
    return sum(_WIDE_WEIGHT if ord(each) >= _FIRST_WIDE else 1 for each in wording) >= SHORTEST_SENTENCE


def code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le"), np.uint32)


def hashes(texts: Sequence[bytes]) -> NDArray[np.uint64]:
    return np.fromiter(map(xxhash.xxh3_64_intdigest, texts), np.uint64, len(texts))


def with_single_spaces(texts: Sequence[str]) -> list[str]:
    """`" ".join(text.split())` of each. Most have nothing to change, which is quicker to see than to do."""
    codes = code_points(f" {' '.join(texts)} ")  # a space at an end of a text now makes two in a row
    is_space = codes == ord(" ")
    unusual = np.flatnonzero((codes < ord(" ")) | (codes == 0x85) | (codes == 0xA0) | (codes >= 0x1680))
    positions = [np.flatnonzero(is_space[1:] & is_space[:-1]), unusual[np.isin(codes[unusual], _WHITE_SPACE)] - 1]
    ends = np.cumsum(np.fromiter(map(len, texts), np.intp, len(texts)) + 1)
    tidied = list(texts)
    for row in np.unique(ends.searchsorted(np.concatenate(positions), "right")).tolist():
        tidied[row] = " ".join(texts[row].split())
    return tidied


class _Table:
    """A function of one character, worked out once for each that turns up."""

    def __init__(self, function: Callable[[str], int]) -> None:
        self._function = function
        self._values = np.full(sys.maxunicode + 1, _UNSEEN, np.uint32)

    def __call__(self, codes: NDArray[np.intp]) -> NDArray[np.uint32]:
        values = self._values.take(codes)
        if values.max() == _UNSEEN:
            for code in np.unique(codes[values == _UNSEEN]):
                self._values[code] = self._function(chr(code))
            values = self._values.take(codes)
        return values


@_Table
def _folded(character: str) -> int:
    """What it adds to a sentence's wording: 0 for nothing."""
    folded = character.casefold()
    if len(folded) != 1 or unicodedata.normalize("NFKC", character) != character:
        return _IRREGULAR
    if _SENTENCE_END.match(character):
        return ord(_END_MARK)
    return 0 if character != "\n" and _NOT_WORDING.match(folded) else ord(folded)


def script_of(language: str) -> str | None:
    """From a code such as npi_Deva."""
    script = language.rpartition("_")[2]
    return script if len(script) == 4 and script.istitle() and _is_script(script) else None


def usual_script(sentences: Sequence[str]) -> str | None:
    """For a language whose code names none: the one that nearly all these sentences are in."""
    letters = Counter(filter(str.isalpha, "".join(sentences)))
    if not letters:
        return None
    script = unicodedata.name(letters.most_common(1)[0][0], "?").split()[0].title()
    fits = _is_script(script) and Sentences(sentences).mostly_outside(script).mean() <= _MOST_STRAYS
    return script if fits else None


def _is_script(name: str) -> bool:
    try:
        return bool(_script_table(name))
    except regex.error:
        return False


@cache
def _script_table(script: str) -> _Table:
    native = regex.compile("|".join(rf"\p{{Script={each}}}" for each in _SCRIPTS.get(script, [script])))
    neutral = regex.compile(r"[^\p{L}\p{M}]|\p{Script=Common}|\p{Script=Inherited}")
    return _Table(lambda character: 0 if neutral.match(character) else _NATIVE if native.match(character) else _FOREIGN)


class Sentences:
    """Not empty, in form NFC, and without line breaks."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = texts
        self._joined = "\n".join([*texts, ""])
        self._codes = code_points(self._joined).astype(np.intp)
        self.lengths = np.fromiter(map(len, texts), np.intp, len(texts))
        self._starts = np.cumsum(self.lengths + 1) - self.lengths - 1

    def keys(self) -> CellKeys:
        """`sentence_key` and `inner_sentence_keys` of each."""
        folded = _folded(self._codes)
        kept = folded.compress(folded != 0)
        text = kept.tobytes().decode("utf-32-le").encode()
        whole = hashes(text.replace(_END_MARK.encode(), b"").split(b"\n")[:-1])

        # The table cannot fold some characters, so their rows are done one by one, as are rows without a letter.
        by_hand = whole == hashes([b""])
        by_hand[self._rows_of(np.flatnonzero(folded == _IRREGULAR))] = True
        inner, inner_rows = self._inner_keys(kept, text, by_hand)
        more, more_rows = [], []
        for row in np.flatnonzero(by_hand).tolist():
            whole[row] = sentence_key(self._texts[row])
            more += (found := inner_sentence_keys(self._texts[row]))
            more_rows += [row] * len(found)
        quoting = np.unique(self._rows_of(self._reported_speech()))
        for row in quoting[~by_hand[quoting]].tolist():
            more += (found := _quoted_keys(_pieces(self._texts[row])))
            more_rows += [row] * len(found)
        return CellKeys(
            whole, np.append(inner, np.array(more, np.uint64)), np.append(inner_rows, np.array(more_rows, np.int64))
        )

    def _reported_speech(self) -> NDArray[np.intp]:
        """The positions of the quotation marks that `_REPORTED_SPEECH` matches."""
        positions = []
        for quote in _OPENING_QUOTES:  # Looking for one character is many times quicker than for the pattern.
            position = 0
            while (position := self._joined.find(quote, position + 1)) >= 0:
                if _REPORTED_SPEECH.search(self._joined, max(0, position - 2), position + 1):
                    positions.append(position)
        return np.array(positions, np.intp)

    def _inner_keys(
        self, kept: NDArray[np.uint32], text: bytes, skipped: NDArray[np.bool_]
    ) -> tuple[NDArray[np.uint64], NDArray[np.int64]]:
        """`kept` and `text` hold the rows' folded letters, end marks and line feeds, as code points and as UTF-8."""
        ends = np.flatnonzero(kept <= ord(_END_MARK))  # [pieces]
        letters = np.diff(ends, prepend=-1) - 1
        if kept.max() >= _FIRST_WIDE:
            letters += (_WIDE_WEIGHT - 1) * np.diff(np.cumsum(kept >= _FIRST_WIDE)[ends], prepend=0)
        ends_row = kept[ends] == ord("\n")
        rows = np.cumsum(ends_row, dtype=np.int64) - ends_row
        has_several = np.bincount(rows[letters > 0], minlength=len(self._texts)) > 1
        chosen = (has_several & ~skipped)[rows] & (letters >= SHORTEST_SENTENCE)
        pieces = text.replace(_END_MARK.encode(), b"\n").split(b"\n") if chosen.any() else []
        return hashes(list(compress(pieces, chosen.tolist()))), rows[chosen]

    def mostly_outside(self, script: str) -> NDArray[np.bool_]:
        """Digits, punctuation and joiners belong to every script. A third in its own is enough: names stay foreign."""
        kinds = _script_table(script)(self._codes)
        foreign = np.bincount(self._rows_of(np.flatnonzero(kinds == _FOREIGN)), minlength=len(self._texts))
        if not foreign.any():
            return np.zeros(len(self._texts), bool)
        native = np.add.reduceat(kinds & _NATIVE, self._starts)
        return np.asarray(foreign > 2 * native)

    def _rows_of(self, positions: NDArray[np.intp]) -> NDArray[np.intp]:
        return self._starts.searchsorted(positions, "right") - 1
