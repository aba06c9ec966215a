"""The hashes by which rows are compared, so that splits and leak checks never hold the text in memory.

A key is a 64-bit hash of a text's wording: its letters and digits, without case, spacing or punctuation. Each cell has
a key, and a cell of several sentences also has one for each of them. `sentence_key` and `inner_sentence_keys` define
the keys, and `cell_keys` computes the same ones for a whole column at once.

Models carry these keys in their lineage, and splits are drawn by them, so how they are made must never change. To see
through a further way of typing, a cell gets the keys of its plain spelling as well as its own.
"""

import unicodedata
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import NamedTuple, Self

import numpy as np
import regex
import xxhash
from numpy.typing import NDArray

from lrmt.jobs.languages.characters import CharacterTable, JoinedSentences

Hashes = NDArray[np.uint64]
Mask = NDArray[np.bool_]
NO_KEYS: Hashes = np.empty(0, np.uint64)

_NOT_WORDING = regex.compile(r"[^\p{L}\p{M}\p{N}]+")
_SENTENCE_END = regex.compile(r"[\p{Sentence_Terminal}།༎]")  # Unicode does not count Tibetan's marks among them.
_OPENING_QUOTES = '"“«„'
_REPORTED_SPEECH = regex.compile(rf"[:,] ?[{_OPENING_QUOTES}]")
# Inside a longer cell, a sentence with fewer letters and digits is a title such as "Dr." or a set phrase, and no leak.
_SHORTEST_SENTENCE = 12
# Chinese, Japanese and Korean lie from this code point on. They need fewer characters, so each counts as several.
_FIRST_WIDE = 0x2E80
_WIDE_WEIGHT = 3
_END_MARK = "\r"  # It stands for any sentence end in folded text. Like the line feed, it sorts before every letter.
_CANNOT_FOLD = 0x10FFFF  # It stands for a character, such as ß, that does not fold to one other character.
# These fold to several characters, whatever stands beside them. Most Thai and Lao sentences have one.
_FOLDED_TO_SEVERAL = {each: unicodedata.normalize("NFKC", each).casefold() for each in "…ß\u0e33\u0eb3\u0edc\u0edd"}
_ROWS_AT_A_TIME = 1 << 20


class CellKeys(NamedTuple):
    """The keys of one column's cells."""

    whole: Hashes  # [rows]
    sentences: Hashes  # [sentences], from the cells that hold more than one, and from other spellings of any cell
    sentence_rows: NDArray[np.int64]  # [sentences], the row of each

    def with_spellings(self, rows: Sequence[int], spellings: Sequence[str] | Mapping[int, str]) -> "CellKeys":
        """Adds the keys of other spellings of some cells. `spellings` is indexed by row, and only `rows` count."""
        if not rows:
            return self
        more = cell_keys(JoinedSentences([spellings[row] for row in rows]))
        row_of = np.array(rows, np.int64)
        return CellKeys(
            self.whole,
            np.concatenate([self.sentences, more.whole, more.sentences]),
            np.concatenate([self.sentence_rows, row_of, row_of[more.sentence_rows]]),
        )


class RowKeys(NamedTuple):
    """The keys of both sides of some rows. A cell of one sentence has that sentence's key."""

    cells: Hashes  # [rows, 2]
    sentences: Hashes  # [sentences], as in `CellKeys`
    sentence_rows: NDArray[np.int64]  # [sentences], the row of each

    @classmethod
    def of_columns(cls, sources: CellKeys, targets: CellKeys) -> Self:
        """Joins the keys of the two sides of the same rows."""
        return cls(
            np.stack([sources.whole, targets.whole], axis=1),
            np.concatenate([sources.sentences, targets.sentences]),
            np.concatenate([sources.sentence_rows, targets.sentence_rows]),
        )

    def rows_with_any(self, wanted: Hashes) -> Mask:
        """Returns whether each row has a cell or a sentence among the sorted keys `wanted`, as [rows]."""
        found = any_in(self.cells, wanted)
        found[self.sentence_rows[any_in(self.sentences[:, None], wanted)]] = True
        return found

    def of_rows(self, chosen: Mask) -> Hashes:
        """Returns every key of the chosen rows, in no order."""
        return np.concatenate([self.cells[chosen].ravel(), self.sentences[chosen[self.sentence_rows]]])


def hash_each(texts: Sequence[bytes]) -> Hashes:
    """Returns the 64-bit hash of each text, exactly as it is."""
    return np.fromiter(map(xxhash.xxh3_64_intdigest, texts), np.uint64, len(texts))


def any_in(keys: Hashes, wanted: Hashes) -> Mask:
    """For keys [rows, columns], returns whether each row has one of the sorted keys `wanted`, as [rows]."""
    found = np.zeros(len(keys), bool)
    if not len(wanted):
        return found
    for start in range(0, len(keys), _ROWS_AT_A_TIME):
        part = keys[start : start + _ROWS_AT_A_TIME]
        nearest = wanted.take(wanted.searchsorted(part), mode="clip")
        found[start : start + len(part)] = (nearest == part).any(axis=1)
    return found


def union(*keys: Hashes) -> Hashes:
    """Returns the distinct keys, sorted. `np.unique` takes several times the time and memory on millions of them."""
    joined = np.concatenate([NO_KEYS, *keys])
    joined.sort()
    is_new = np.ones(len(joined), bool)
    is_new[1:] = joined[1:] != joined[:-1]
    return joined[is_new]


def sentence_key(sentence: str) -> int:
    """Returns a key that is equal for sentences that differ only in case, spacing, punctuation or Unicode form."""
    wording = _NOT_WORDING.sub("", _fold(sentence))
    return xxhash.xxh3_64_intdigest((wording or sentence).encode())


def inner_sentence_keys(cell: str) -> list[int]:
    """Returns the keys of a cell's sentences, if it has several, and of any that it quotes as someone's speech.

    Every full stop counts as an end. That cuts some sentences in two, but cuts them alike wherever they stand.
    """
    sentences = _folded_sentences(cell)
    wordings = _wordings(sentences)
    if len(wordings) > 1:
        return _keys_of_long_wordings(wordings) + _quoted_keys(sentences)
    return _quoted_keys(sentences)


def cell_keys(cells: JoinedSentences) -> CellKeys:
    """Returns `sentence_key` and `inner_sentence_keys` of each cell, many times faster than calling them.

    The cells must be in Unicode form NFC, and none may be empty.
    """
    expanded = cells.replace(_FOLDED_TO_SEVERAL)
    folded = _fold_characters(expanded.codes)
    kept_positions = np.flatnonzero(folded != 0)
    kept = folded.take(kept_positions)
    text = str(kept.data, "utf-32-le")
    encoded = text.encode()
    whole = hash_each(encoded.replace(_END_MARK.encode(), b"").split(b"\n")[:-1])

    # Rows without a letter, and rows with a character that the table cannot fold, are done one by one.
    is_irregular = whole == hash_each([b""])
    is_irregular[expanded.rows_of(kept_positions[kept == _CANNOT_FOLD])] = True
    quotations = kept_positions.searchsorted(_find_reported_speech(expanded))
    inner, inner_rows = _inner_keys_in_bulk(kept, text, encoded, quotations, skipped=is_irregular)
    more_keys: list[int] = []
    more_rows: list[int] = []
    for row in np.flatnonzero(is_irregular).tolist():
        whole[row] = sentence_key(cells.texts[row])
        found = inner_sentence_keys(cells.texts[row])
        more_keys += found
        more_rows += [row] * len(found)
    return CellKeys(
        whole, np.append(inner, np.array(more_keys, np.uint64)), np.append(inner_rows, np.array(more_rows, np.int64))
    )


def _fold(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _folded_sentences(cell: str) -> list[str]:
    return _SENTENCE_END.split(_fold(cell))


def _wordings(texts: Sequence[str]) -> list[str]:
    """Returns the letters and digits of each text that has any."""
    return [wording for text in texts if (wording := _NOT_WORDING.sub("", text))]


def _quoted_keys(sentences: Sequence[str]) -> list[int]:
    quoted = [sentence[found.end() :] for sentence in sentences if (found := _REPORTED_SPEECH.search(sentence))]
    return _keys_of_long_wordings(_wordings(quoted))


def _keys_of_long_wordings(wordings: Sequence[str]) -> list[int]:
    return [xxhash.xxh3_64_intdigest(each.encode()) for each in wordings if _is_long_enough(each)]


def _is_long_enough(wording: str) -> bool:
    if len(wording) >= _SHORTEST_SENTENCE:
        return True
    return sum(_WIDE_WEIGHT if ord(each) >= _FIRST_WIDE else 1 for each in wording) >= _SHORTEST_SENTENCE


@CharacterTable
def _fold_characters(character: str) -> int:
    """Returns the code point that a character becomes in folded text, or 0 if it is left out."""
    folded = character.casefold()
    if len(folded) != 1 or unicodedata.normalize("NFKC", character) != character:
        return _CANNOT_FOLD
    if _SENTENCE_END.match(character):
        return ord(_END_MARK)
    if character != "\n" and _NOT_WORDING.match(folded):
        return 0
    return ord(folded)


def _find_reported_speech(cells: JoinedSentences) -> NDArray[np.intp]:
    """Returns the positions of the quotation marks that `_REPORTED_SPEECH` matches, in order."""
    codes = cells.codes
    found = [np.flatnonzero(codes == ord(quote)) for quote in _OPENING_QUOTES if quote in cells.joined]
    quotes = np.sort(np.concatenate([np.empty(0, np.intp), *found]))
    before = codes[quotes - 1 - (codes[quotes - 1] == ord(" "))]  # Position -1 is the last line feed.
    return quotes.compress((before == ord(":")) | (before == ord(",")))


def _inner_keys_in_bulk(
    kept: NDArray[np.uint32], text: str, encoded: bytes, quotations: NDArray[np.intp], skipped: Mask
) -> tuple[Hashes, NDArray[np.int64]]:
    """Returns the key and the row of each long enough quotation, and sentence of a cell that has several.

    `kept` holds the cells' folded letters, end marks and line feeds as code points, `text` as a string and `encoded`
    as UTF-8. Reported speech starts at the positions `quotations`. The rows in `skipped` [rows] are left out.
    """
    ends = np.flatnonzero(kept <= ord(_END_MARK))  # [sentences], where an end mark or a line feed closes each
    starts = np.append(0, ends[:-1] + 1)
    ends_its_row = kept[ends] == ord("\n")
    rows = np.cumsum(ends_its_row, dtype=np.int64) - ends_its_row  # A sentence's row is the line feeds before it.
    has_several = np.bincount(rows[ends > starts], minlength=len(skipped)) > 1
    wide = np.flatnonzero(kept >= _FIRST_WIDE)

    def is_long_enough(starts: NDArray[np.intp], ends: NDArray[np.intp]) -> Mask:
        wide_letters = wide.searchsorted(ends) - wide.searchsorted(starts)
        return np.asarray(ends - starts + (_WIDE_WEIGHT - 1) * wide_letters >= _SHORTEST_SENTENCE)

    is_inner = (has_several & ~skipped)[rows] & is_long_enough(starts, ends)
    sentences = encoded.replace(_END_MARK.encode(), b"\n").split(b"\n") if is_inner.any() else []
    wordings = list(compress(sentences, is_inner.tolist()))

    quoting, first = np.unique(ends.searchsorted(quotations), return_index=True)  # A sentence's first quotation counts.
    is_quoted = ~skipped[rows[quoting]] & is_long_enough(quotations[first], ends[quoting])
    quoting, first = quoting[is_quoted], first[is_quoted]
    spans = zip(quotations[first].tolist(), ends[quoting].tolist(), strict=True)
    wordings += [text[start:end].encode() for start, end in spans]
    return hash_each(wordings), np.append(rows[is_inner], rows[quoting])
