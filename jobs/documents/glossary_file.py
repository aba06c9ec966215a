"""Reading a glossary from a table, with or without headings."""

from collections.abc import Sequence
from pathlib import Path

from lrmt.jobs.core.errors import InputError, UnclearChoiceError
from lrmt.jobs.data.readers.headings import heading_words, is_ordinary_heading_word, names_only_a_language
from lrmt.jobs.data.readers.reading import Pair, PairReader
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.documents.glossary import Glossary
from lrmt.jobs.languages.codes import english_name, related_subtags
from lrmt.jobs.languages.orthography import InputRules
from lrmt.jobs.recipes.corpora import Corpus
from lrmt.jobs.recipes.directions import Direction

MOST_TERMS = 200_000
MOST_TERM_CHARACTERS = 200
_TERM_WORDS = {"term", "terms", "word", "words"}


class OtherLanguagesError(InputError):
    """A glossary's headings say that it is not for this direction."""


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

    # A reader cannot always tell a first term from headings, so the first row is judged here.
    if not headings:  # The format names its own sides.
        first_row = None
    elif all(map(str.isdecimal, headings)):
        first_row = pairs.pop(0)
    else:
        first_row = headings[0], headings[1]
    if first_row and not _is_header(first_row, languages):
        pairs.insert(0, first_row)
    elif first_row and not _are_in_order(first_row, direction, languages):
        is_reversed = _are_in_order(first_row[::-1], direction, languages)
        if not is_reversed or not all(_is_heading(each, languages) for each in first_row):
            raise OtherLanguagesError(
                f"{path.name} is headed {' and '.join(first_row)}, so is not for {direction.name}. "
                f"If it is, head its columns with the codes {' and '.join(direction)}."
            )
        pairs = [(target, source) for source, target in pairs]
    if not pairs:
        raise InputError(f"{path.name} has headings but no terms")
    sources, targets = (each.apply(column) for each, column in zip(rules, zip(*pairs, strict=True), strict=True))
    return Glossary(zip(sources, targets, strict=True))


def _read(path: Path, columns: list[str] | None, languages: Sequence[str]) -> tuple[list[Pair], list[str]]:
    def read(header: bool | None) -> tuple[list[Pair], list[str]]:
        settings = {"from": [str(path.absolute())], "columns": columns, "limit": MOST_TERMS + 1, "header": header}
        reader = PairReader(Corpus.model_validate(settings), Fetcher(Path()), languages)
        return list(reader), reader.findings.headings

    try:
        pairs, headings = read(None)
    except UnclearChoiceError:
        raise
    except InputError as error:
        try:
            pairs, headings = read(False)  # A table's only row is taken for its header at first.
        except InputError:
            cause = str(error).partition(". ")[0].removesuffix(".")  # The rest is advice about recipes.
            raise InputError(
                f"{cause}. A glossary is a table in UTF-8, with a term and its translation in each row."
            ) from None
    if len(pairs) > MOST_TERMS:
        raise InputError(f"{path.name} has over {MOST_TERMS:,} terms, the limit for a glossary")
    if too_long := [cell for pair in pairs for cell in pair if len(cell) > MOST_TERM_CHARACTERS]:
        raise InputError(f"{path.name} has a term of over {MOST_TERM_CHARACTERS} characters: {too_long[0][:40]}...")
    return pairs, headings


def _telling_words(cell: str) -> list[str]:
    """Returns a cell's words, without those that any heading may have, as in `English term`."""
    return [word for word in heading_words(cell) if not is_ordinary_heading_word(word) and word not in _TERM_WORDS]


def _is_name_of(cell: str, language: str) -> bool:
    return _telling_words(cell) == heading_words(english_name(language) or language)


def _names(cell: str, language: str) -> bool:
    """Tells whether the whole cell is a language's name or its code."""
    is_code = cell.casefold() in (language.casefold(), *related_subtags(language))
    return is_code or _is_name_of(cell, language)


def _names_any_language(cell: str, languages: Sequence[str]) -> bool:
    return names_only_a_language(cell) or any(_names(cell, language) for language in languages)


def _is_heading(cell: str, languages: Sequence[str]) -> bool:
    return not _telling_words(cell) or _names_any_language(cell, languages)


def _is_header(row: Pair, languages: Sequence[str]) -> bool:
    """One short code, or one word such as `sentence`, may well be a term, so it needs the other cell's support."""
    has_a_name = any(_is_name_of(cell, language) for cell in row for language in languages)
    return has_a_name or all(_is_heading(cell, languages) for cell in row)


def _are_in_order(headings: Sequence[str], direction: Direction, languages: Sequence[str]) -> bool:
    """Tells whether no heading names another language than its side of the direction."""
    return all(
        _names(heading, language) or not _names_any_language(heading, languages)
        for heading, language in zip(headings, direction, strict=True)
    )
