"""A team's terms, each with the translations that it may have."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import regex

from lrmt.jobs.data.readers.reading import Pair
from lrmt.jobs.languages.scripts import split_unspaced
from lrmt.jobs.languages.word_characters import plain_apostrophes

_UNIT = regex.compile(r"[\p{L}\p{M}\p{N}]+|\S")
# A word that begins with a term this long is taken for its inflected form or a compound, as `Handtasche` is for `Hand`.
_SHORTEST_STEM = 4


class Term(NamedTuple):
    """A term of the glossary that a sentence holds."""

    translations: Sequence[str]  # Any of them will do, and the first is the one to ask the model for.

    def is_in(self, translation: str) -> bool:
        """Tells whether a translation uses the term, in any case and with or without an ending."""
        units = _units(translation.casefold())
        for *first, last in (_units(each.casefold()) for each in self.translations):
            for start in range(len(units) - len(first)):
                unit = units[start + len(first)]
                has_last = unit == last or (len(last) >= _SHORTEST_STEM and unit.startswith(last))
                if has_last and list(units[start : start + len(first)]) == first:
                    return True
        return False


class Glossary:
    """Finds terms as whole words. Where terms overlap, the longest wins.

    Case does not matter, except for a term that is all capitals, since `WHO` is not `who`.
    """

    def __init__(self, pairs: Iterable[Pair]) -> None:
        self._translations: dict[tuple[str, ...], list[str]] = {}
        for source, target in pairs:
            units = _units(source if source.isupper() else source.casefold())
            if units and _units(target):
                self._translations.setdefault(units, []).append(target)
        self._lengths = sorted(set(map(len, self._translations)), reverse=True)

    def terms_in(self, sentence: str) -> list[Term]:
        """Returns the distinct terms of a sentence, in order."""
        as_written = _units(sentence)
        folded = tuple(map(str.casefold, as_written))
        found = {}
        start = 0
        while start < len(folded):
            spans = (units[start : start + length] for length in self._lengths for units in (as_written, folded))
            match = next((span for span in spans if span in self._translations), ())
            if match:
                found[match] = Term(self._translations[match])
            start += len(match) or 1
        return list(found.values())


def _units(text: str) -> tuple[str, ...]:
    """Returns a text's words and marks."""
    return tuple(unit for run in _UNIT.findall(plain_apostrophes(text)) for unit in split_unspaced(run))
