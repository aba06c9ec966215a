"""A team's terms, each with the translations that it may have."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import regex

from lrmt.jobs.core.errors import InputError, UnclearChoiceError
from lrmt.jobs.data.readers.headings import heading_words, is_usual_heading, names_only_a_language
from lrmt.jobs.data.readers.reading import Pair, PairReader
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.languages.codes import english_name, related_subtags
from lrmt.jobs.languages.orthography import InputRules
from lrmt.jobs.languages.scripts import is_unspaced
from lrmt.jobs.languages.word_characters import plain_apostrophes
from lrmt.jobs.recipes.corpora import Corpus
from lrmt.jobs.recipes.directions import Direction

MOST_TERMS = 200_000
MOST_TERM_CHARACTERS = 200
_UNIT = regex.compile(r"[\p{L}\p{M}\p{N}]+|\S")
_LONGEST_ENDING = 3  # A translation still counts as the term if it adds an ending of up to this many letters.


class OtherLanguagesError(InputError):
    """A glossary's headings say that it is not for this direction."""


class Term(NamedTuple):
    """A term of the glossary that a sentence holds."""

    translations: Sequence[str]  # Any of them will do, and the first is the one to ask the model for.

    def is_in(self, translation: str) -> bool:
        """Tells whether a translation uses the term, in any case and with or without a short ending."""
        units = _units(translation)
        for *first, last in map(_units, self.translations):
            for start in range(len(units) - len(first)):
                unit = units[start + len(first)]
                has_last = unit.startswith(last) and len(unit) - len(last) <= min(_LONGEST_ENDING, len(last) - 2)
                if (unit == last or has_last) and list(units[start : start + len(first)]) == first:
                    return True
        return False


class Glossary:
    """Finds terms as whole words, whatever their case. Where terms overlap, the longest wins."""

    def __init__(self, pairs: Iterable[Pair]) -> None:
        self._translations: dict[tuple[str, ...], list[str]] = {}
        for source, target in pairs:
            if _units(source) and _units(target):
                self._translations.setdefault(_units(source), []).append(target)
        self._lengths = sorted(set(map(len, self._translations)), reverse=True)

    def terms_in(self, sentence: str) -> list[Term]:
        """Returns the distinct terms of a sentence, in order."""
        units = _units(sentence)
        found = {}
        start = 0
        while start < len(units):
            spans = (units[start : start + length] for length in self._lengths)
            match = next((span for span in spans if span in self._translations), ())
            if match:
                found[match] = Term(self._translations[match])
            start += len(match) or 1
        return list(found.values())


def _units(text: str) -> tuple[str, ...]:
    """Returns a text's words and marks. In a script without spaces, each character stands for a word."""
    runs = _UNIT.findall(plain_apostrophes(text).casefold())
    return tuple(unit for run in runs for unit in (run if is_unspaced(run) else [run]))


def read_glossary(path: Path, direction: Direction, languages: Sequence[str], rules: Sequence[InputRules]) -> Glossary:
    """Reads a table of terms. `languages` are all the run's, and `rules` are those of the source and the target.

    Headings that name the languages choose the columns. Otherwise the first column is the source.
    """
    if not path.is_file():
        raise InputError(f"{path} is not a file")
    try:
        pairs, headings = _read(path, None, languages)
    except UnclearChoiceError as error:
        columns = [[each for each in error.choices if _names(each, language)] for language in direction]
        if any(len(each) != 1 for each in columns):
            wanted = " and ".join(english_name(language) or language for language in direction)
            raise OtherLanguagesError(f"{path.name} has many columns; head two of them {wanted}") from None
        pairs, headings = _read(path, [each[0] for each in columns], languages)

    if len(headings) == 2 and not _are_in_order(headings, direction, languages):
        if not _are_in_order(headings[::-1], direction, languages):
            raise OtherLanguagesError(f"{path.name} is headed {' and '.join(headings)}, so is not for {direction.name}")
        pairs = [(target, source) for source, target in pairs]
    elif len(headings) == 2 and not any(_is_heading(each, languages) for each in headings):
        pairs.insert(0, (headings[0], headings[1]))  # The table has no headings, so this is its first term.
    sources, targets = (each.apply(column) for each, column in zip(rules, zip(*pairs, strict=True), strict=True))
    return Glossary(zip(sources, targets, strict=True))


def _read(path: Path, columns: list[str] | None, languages: Sequence[str]) -> tuple[list[Pair], list[str]]:
    corpus = Corpus.model_validate({"from": [str(path.absolute())], "columns": columns, "limit": MOST_TERMS + 1})
    reader = PairReader(corpus, Fetcher(Path()), languages)
    pairs = list(reader)
    if len(pairs) > MOST_TERMS:
        raise InputError(f"{path.name} has over {MOST_TERMS:,} terms, the limit for a glossary")
    if too_long := [cell for pair in pairs for cell in pair if len(cell) > MOST_TERM_CHARACTERS]:
        raise InputError(f"{path.name} has a term of over {MOST_TERM_CHARACTERS} characters: {too_long[0][:40]}...")
    return pairs, reader.findings.headings


def _names(heading: str, language: str) -> bool:
    words = heading_words(heading)
    name = heading_words(english_name(language) or language)
    return set(name) <= set(words) or not related_subtags(language).isdisjoint(words[:1])


def _names_any_language(heading: str, languages: Sequence[str]) -> bool:
    return names_only_a_language(heading) or any(_names(heading, language) for language in languages)


def _is_heading(cell: str, languages: Sequence[str]) -> bool:
    is_usual = is_usual_heading(cell, trust_codes=False) or heading_words(cell) == ["term"]
    return is_usual or _names_any_language(cell, languages)


def _are_in_order(headings: Sequence[str], direction: Direction, languages: Sequence[str]) -> bool:
    """Tells whether no heading names another language than its side of the direction."""
    return all(
        _names(heading, language) or not _names_any_language(heading, languages)
        for heading, language in zip(headings, direction, strict=True)
    )
