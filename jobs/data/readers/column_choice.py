"""Chooses the source and target columns of a table for which the user named none."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from lrmt.jobs.core.errors import UnclearChoiceError
from lrmt.jobs.data.readers.headings import (
    SIDE_WORDS,
    is_language_tag,
    languages_named,
    names_metadata,
    names_only_a_language,
    names_side,
)

_NOT_A_SENTENCE = re.compile(
    r"""
      [\W\d_]+                                      # a number, a date or a time
    | (?a:(?=\S*(?:\d|_|\w[./:@]\w))[!-~]+)         # an identifier, a path or an address
    | true | false
    | (?:\w+\ ){1,3}\d+[:.]\d+\S*                   # a verse's reference
    | (?:https?://|CC[\ -]BY|CC0).*                 # a link, or Tatoeba's attribution
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_LABEL = re.compile(r"[\w/&-]+(?: [\w/&-]+){0,2}")
_WORD_WITH_DIGITS = re.compile(r"(?=.*[A-Za-z])(?=.*\d)[^\s_./:@]+[.:]?")  # Tones are often written so, as in ska4.
_NO_HEADING = re.compile(r"(?:Unnamed: )?\d+")  # pandas writes the longer form.
_SHARE_THAT_DECIDES = 0.9
_ROWS_PER_LABEL = 5
_FEWEST_ROWS_WITH_ONE_VALUE = 3
_SHOWN_CHARACTERS = 30
_SHOWN_COLUMNS = 30


class Column(NamedTuple):
    """A column that could be a side of the pairs."""

    position: int
    heading: str  # Its number stands in for it in a table without a header.
    cells: list[str]  # the cells of its first rows that are not blank


def choose_pair(columns: Sequence[Column], is_wide: bool, location: object) -> list[int]:
    """Returns the positions of the source and the target. Raises InputError, with the columns, if nothing decides.

    `is_wide` says that the table has three or more columns. A column is then never chosen for its position.
    """
    if is_wide:
        chosen = _headed_as_sides(columns) or _left_by_elimination(columns)
    else:
        # Where both columns look like identifiers, neither can be there to identify the other.
        chosen = [each for each in columns if not _identifies_rows(each)] or list(columns)
    if len(chosen) != 2:
        choices = list(map(_described, columns[:_SHOWN_COLUMNS]))
        raise UnclearChoiceError(
            f"{location}: it is not clear which two columns hold the pairs. "
            f"Set `columns` to the source and then the target, from: {', '.join(choices)}",
            "columns",
            choices,
        )
    first, second = chosen
    is_target_first = any(names_side(first.heading, target_words) for _, target_words in SIDE_WORDS)
    if is_target_first and any(names_side(second.heading, source_words) for source_words, _ in SIDE_WORDS):
        return [second.position, first.position]
    return [first.position, second.position]


def _headed_as_sides(columns: Sequence[Column]) -> list[Column]:
    """Returns the columns headed as a source and its target. Alone, `source` often says where a sentence came from."""
    for side_words in SIDE_WORDS:
        sources, targets = (
            [each for each in columns if names_side(each.heading, words) and not _holds_metadata(each.cells)]
            for words in side_words
        )
        if len(sources) == len(targets) == 1:
            return [*sources, *targets]
    return []


def _left_by_elimination(columns: Sequence[Column]) -> list[Column]:
    """Returns the columns that may be sides, or none if there is reason to doubt that they are the pair."""
    left = [each for each in columns if may_be_a_side(each, columns)]
    set_aside = [each for each in columns if each not in left]
    if left and all(_is_headed_as_a_language(each) for each in left):
        # Named languages are a true pair, whatever spare columns follow them.
        set_aside = [each for each in set_aside if each.cells or each.position < left[-1].position]
    if any(map(_may_be_misjudged, set_aside)):
        return []
    if len(left) == 2 and languages_named(left[0].heading) & languages_named(left[1].heading):
        return []  # `English` and `English definition` do not translate each other.
    return left


def _is_headed_as_a_language(column: Column) -> bool:
    return names_only_a_language(column.heading) or is_language_tag(column.heading)


def _may_be_misjudged(column: Column) -> bool:
    """Returns whether a column could be a language whose first rows are untranslated, or that is spelt with digits."""
    if names_metadata(column.heading):
        return False
    if not column.cells:
        return not _NO_HEADING.fullmatch(column.heading)
    words = [cell for cell in column.cells if _WORD_WITH_DIGITS.fullmatch(cell)]
    # Serial identifiers, such as row-1 and row-2, differ only in their digits.
    return 2 * len(words) > len(column.cells) and len({re.sub(r"\d", "", word) for word in words}) > 1


def _identifies_rows(column: Column) -> bool:
    """Returns whether a column holds numbers or identifiers, under a heading that does not make it a side."""
    heading = column.heading
    if not _holds_no_sentences(column.cells):
        return False
    if names_metadata(heading):
        return True
    is_side = any(names_side(heading, sources | targets) for sources, targets in SIDE_WORDS)
    return not (is_side or _is_headed_as_a_language(column) or _may_be_misjudged(column))


def may_be_a_side(column: Column, columns: Sequence[Column]) -> bool:
    """Returns False if the heading or the cells of one of the `columns` show that it holds no sentences."""
    if names_only_a_language(column.heading):
        return True
    if _holds_metadata(column.cells):
        return False
    if names_metadata(column.heading):
        # Beside another code of two letters, `id` and `no` may stand for Indonesian and Norwegian.
        codes = [each for each in columns if len(each.heading) == 2 and is_language_tag(each.heading)]
        return column in codes and len(codes) > 1
    if column.cells or is_language_tag(column.heading):  # A language's first rows may be untranslated.
        return True
    return not any(each.cells for each in columns)  # In a table without rows, being empty says nothing.


def _holds_no_sentences(cells: list[str]) -> bool:
    """Returns whether nearly all the cells are numbers, identifiers and their like."""
    not_sentences = [cell for cell in cells if _NOT_A_SENTENCE.fullmatch(cell)]
    return bool(cells) and len(not_sentences) >= _SHARE_THAT_DECIDES * len(cells)


def _holds_metadata(cells: list[str]) -> bool:
    """Returns whether the cells are numbers, identifiers and their like, or a few labels that recur."""
    if not cells:
        return False
    if _holds_no_sentences(cells):
        return True
    values = set(cells)
    if len(values) == 1 and len(cells) >= _FEWEST_ROWS_WITH_ONE_VALUE:
        recurs = True
    else:
        recurs = len(values) * _ROWS_PER_LABEL <= len(cells)
    return recurs and all(map(_LABEL.fullmatch, values))


def _described(column: Column) -> str:
    if column.heading.isdecimal() and column.cells:
        return f"{column.heading} ('{column.cells[0][:_SHOWN_CHARACTERS]}')"
    return column.heading[:_SHOWN_CHARACTERS]
