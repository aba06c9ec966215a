"""Chooses the source and target columns of a table for which the user named none."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.readers.headings import SIDE_WORDS, is_language_tag, names_a_language, names_metadata, names_side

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
        chosen = _headed_as_sides(columns) or [each for each in columns if may_be_a_side(each, columns)]
    else:
        chosen = list(columns)
    if len(chosen) != 2:
        listed = ", ".join(map(_described, columns[:_SHOWN_COLUMNS]))
        raise InputError(
            f"{location}: it is not clear which two columns hold the pairs. "
            f"Set `columns` to the source and then the target, from: {listed}"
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


def may_be_a_side(column: Column, columns: Sequence[Column]) -> bool:
    """Returns False if the heading or the cells of one of the `columns` show that it holds no sentences."""
    if names_a_language(column.heading):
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


def _holds_metadata(cells: list[str]) -> bool:
    """Returns whether the cells are numbers, identifiers and their like, or a few labels that recur."""
    if not cells:
        return False
    not_sentences = [cell for cell in cells if _NOT_A_SENTENCE.fullmatch(cell)]
    if len(not_sentences) >= _SHARE_THAT_DECIDES * len(cells):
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
