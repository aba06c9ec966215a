"""Which cells of a table, or fields of a record, a corpus is made of, and which row of a table is its header."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import regex

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.readers.column_choice import Column, choose_pair
from lrmt.jobs.data.readers.headings import column_key, is_language_tag, is_usual_heading, visible
from lrmt.jobs.languages.codes import is_english, is_major_language_name, language_subtag, related_subtags

# A row is (line, source, target, *extra cells). In a format without lines, the first item is the record's number.
Row = tuple[Any, ...]

HEADER_SEARCH_ROWS = 50
# Braille and SignWriting are symbols to Unicode, and a script that it lacks is typed in its private-use area.
LETTER_OR_DIGIT = regex.compile(r"[\p{L}\p{N}\p{Co}\p{Cn}\p{Script=Braille}\p{Script=SignWriting}]")
_SURE_HEADINGS = {"english", "eng", "id", "source"}  # One of these is enough to make its row a header.
_SAMPLED_CHARACTERS = 200  # of each cell
_LONGEST_LANGUAGE_NAME_WORDS = 3


class MissingColumnError(InputError):
    """The file lacks a column that was asked for, or has several of that name."""


@dataclass(frozen=True)
class ColumnSpec:
    """What a reader is asked for. The reader reports back through the two lists at the end."""

    pair: Sequence[str] | None  # source and target, by name or by number from 1, with None for "find out"
    extras: Sequence[str] = ()  # further columns, whose cells follow the target in each row
    header: bool | None = None  # This and the next two are the corpus's settings, with None for "find out".
    sheet: str | None = None
    quoted: bool | None = None
    version: int = 2  # the corpus's `reader_version`, which keeps the rows of a stored run or schedule the same
    languages: Sequence[str] = ()  # the recipe's, where they are known
    one_language: bool = False  # If true, `pair` names one column twice.
    warnings: list[str] = field(default_factory=list)  # what the reader had to guess, for the user to see
    headings: list[str] = field(default_factory=list)  # of the source and target columns, once they are found
    holds_audio: ClassVar[bool] = False  # If true, a record's first cell may be a recording, as {bytes, path}.

    @property
    def names(self) -> set[str]:
        """The `column_key` of each column that is asked for by name and not by number."""
        return {column_key(name) for name in (*(self.pair or ()), *self.extras) if not name.isdecimal()}

    def positions(self, header: Sequence[str], location: object, sample: Sequence[Sequence[str]] = ()) -> list[int]:
        """Returns the index in `header` of the source, the target and each extra. Errors name `location`.

        `sample` is the table's first rows, whose content helps to choose among columns that were not named.
        """
        extras = [position_of(header, name, location) for name in self.extras]
        headed = [index for index, name in enumerate(header) if visible(name)]
        if self.pair:
            pair = [position_of(header, name, location) for name in self.pair]
        elif self.version == 1 or self.holds_audio:
            pair = headed[:2]
        else:
            columns = [Column(index, visible(name), _filled(sample, index)) for index, name in enumerate(header)]
            is_wide = len([each for each in columns if each.heading or each.cells]) > 2
            pair = choose_pair([columns[index] for index in headed if index not in extras], is_wide, location)
        if len(set(pair)) != 2 and not self.one_language:
            raise InputError(f"{location}: `columns` must name two different columns, the source and then the target")
        self.headings[:] = [visible(header[index]) for index in pair]
        return pair + extras


def position_of(header: Sequence[str], column: str, location: object) -> int:
    """Returns the index of a column that is given by its name or by its number from 1."""
    names = [column_key(name) for name in header]
    count = names.count(column_key(column))
    if count == 1:
        return names.index(column_key(column))
    if not count and column.isdecimal() and 1 <= int(column) <= len(header):
        return int(column) - 1
    problem = f"{count} columns named" if count else "no column"
    present = ", ".join(visible(name)[:40] for name in header if visible(name))
    raise MissingColumnError(
        f"{location} has {problem} '{column}'. Set `columns` to two of: {present}; or to their numbers, such as 1,2"
    )


def parse_number(cell: object) -> float:
    """Returns the number in a cell, or NaN. A comma is a decimal mark, since scores and durations are small."""
    try:
        return float(str(cell).replace(",", "."))
    except ValueError:
        return math.nan


def count_named_columns(row: Sequence[str], spec: ColumnSpec) -> int:
    """Returns how many of the columns that `spec` asks for by name are among the row's cells."""
    names = spec.names
    return len(names.intersection(map(column_key, row))) if names else 0


def find_header(rows: list[list[str]], spec: ColumnSpec) -> int | None:
    """Returns the index of the row at which a table starts, or None if these first rows hold no table.

    That is the row that names most of the columns asked for. Failing that, it is the first row with two cells, unless
    that one is a title above a header. `decide_header` then says whether the row is a header or the first pair.
    """
    wide = [index for index, row in enumerate(rows) if _filled_cells(row) >= 2]
    if not wide:
        if spec.holds_audio or spec.one_language:  # These may have only one column.
            return next((index for index, row in enumerate(rows) if _filled_cells(row)), None)
        return None
    named = {index: count_named_columns(rows[index], spec) for index in wide}
    if any(named.values()):
        return max(wide, key=lambda index: named[index])
    for index in wide[1:3]:
        if _looks_like_header(rows[index], trust_codes=False) and _is_title(rows[wide[0]], rows[index]):
            return index
    return wide[0]


def decide_header(rows: list[list[str]], index: int, spec: ColumnSpec, usually_has_one: bool, place: object) -> bool:
    """Returns whether `rows[index]` names the table's columns. Where that is a guess, it adds a warning to `spec`."""
    if spec.header is not None:
        return spec.header
    if spec.names:
        return True
    cells = rows[index]
    is_first_wide_row = all(_filled_cells(row) < 2 for row in rows[:index])
    is_header = usually_has_one or _looks_like_header(cells)
    if spec.version > 1 and _repeats_one_word(cells):
        is_header = False
    elif spec.version > 1:
        codes = _codes_above_sentences(cells, rows[index + 1 :]) if is_first_wide_row else []
        usual_headings = [cell for cell in cells if is_usual_heading(cell, trust_codes=False)]
        if (is_first_wide_row and len(usual_headings) >= 2) or any(_is_surely_a_code(each, spec) for each in codes):
            return True
        is_header = is_header or bool(codes) or _may_name_small_language(cells)
    if is_header:
        is_clear = _looks_like_header(cells, trust_codes=usually_has_one) and is_first_wide_row
        guess = "the header. If it is not, set `header: false`."
    else:
        is_clear = any(cell.rstrip().endswith((".", "?", "!")) for cell in cells[:2])
        guess = "a pair. If it is not, set `header: true`."
    if not is_clear:
        shown = " | ".join(cell.strip()[:30] for cell in cells[:2])
        spec.warnings.append(f"{place}: line {index + 1} ({shown}) was read as {guess}")
    return is_header


def _repeats_one_word(cells: list[str]) -> bool:
    """Returns whether a row says the same on both sides, as `no, no` does. Two columns would not share a name."""
    keys = [column_key(cell) for cell in cells if any(map(str.isalpha, cell))]
    return len(keys) >= 2 and len(set(keys)) == 1


def _is_surely_a_code(tag: str, spec: ColumnSpec) -> bool:
    """Returns whether a tag names English, a recipe's language or a script. Others, such as `si`, may be words."""
    if is_english(tag) or "_" in tag:
        return True
    return any(language_subtag(tag) in related_subtags(language) for language in spec.languages)


def _codes_above_sentences(cells: list[str], body: list[list[str]]) -> list[str]:
    """Returns a row's language codes, if it has two or more and they stand above columns of sentences.

    Thousands of short words are some language's code, so codes alone prove nothing at the top of a word list.
    """
    coded = [index for index, cell in enumerate(cells) if is_language_tag(cell) and not visible(cell).istitle()]
    phrases = [row for row in body if any(" " in cell for index in coded for cell in _filled([row], index))]
    if len(coded) >= 2 and 2 * len(phrases) > len([row for row in body if _filled_cells(row)]):
        return [column_key(cells[index]) for index in coded]
    return []


def _may_name_small_language(cells: list[str]) -> bool:
    """Returns whether a row names a larger language beside what could be a smaller one, as `Spanish, Bribri` does."""
    keys = [key for key in map(column_key, cells) if key]
    codes = [key for key in keys if is_language_tag(key)]
    if len(codes) >= 2 and any(len(code) != 3 for code in codes):  # Most words of three letters are codes.
        return True
    is_short = all(len(key.split()) <= _LONGEST_LANGUAGE_NAME_WORDS for key in keys)
    return is_short and any(map(is_major_language_name, keys))


def _is_title(first: list[str], header: list[str]) -> bool:
    """A row above what looks like a header is a title, unless it looks like a header too and has no more words."""
    return not _looks_like_header(first) or len(" ".join(first[:2]).split()) > len(" ".join(header[:2]).split())


def _looks_like_header(cells: Sequence[str], trust_codes: bool = True) -> bool:
    """Returns whether the first two cells name languages or are usual headings."""
    first_two = [column_key(cell) for cell in cells if cell.strip()][:2]
    return all(is_usual_heading(cell, trust_codes) for cell in first_two) or not _SURE_HEADINGS.isdisjoint(first_two)


def _filled(rows: Sequence[Sequence[str]], index: int) -> list[str]:
    """Returns the start of each cell in one column that is not blank."""
    cells = (visible(row[index][:_SAMPLED_CHARACTERS]) for row in rows if index < len(row))
    return [cell for cell in cells if cell]


def _filled_cells(row: list[str]) -> int:
    return len([cell for cell in row if cell.strip()])
