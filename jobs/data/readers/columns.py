"""Which cells of a table, or fields of a record, a corpus is made of, and which row of a table is its header."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.languages.codes import is_major_language_code, is_major_language_name

# A row is (line, source, target, *extra cells). In a format without lines, the first item is the record's number.
Row = tuple[Any, ...]

HEADER_SEARCH_ROWS = 50
_USUAL_HEADINGS = {"source", "target", "src", "tgt", "trg", "text", "label", "translation", "sentence", "id"}
_USUAL_HEADINGS |= {"front", "back", "original", "input", "output"}
_SURE_HEADINGS = {"english", "eng", "id", "source"}  # One of these is enough to make its row a header.
_LONGEST_HEADING_WORDS = 3


class MissingColumnError(InputError):
    """The file lacks a column that was asked for, or has several of that name."""


@dataclass(frozen=True)
class ColumnSpec:
    """What a reader is asked for. The reader reports back through the two lists at the end."""

    pair: Sequence[str] | None  # source and target, by name or by number from 1; by default the first two
    extras: Sequence[str] = ()  # further columns, whose cells follow the target in each row
    header: bool | None = None  # This and the next two are the corpus's settings, with None for "find out".
    sheet: str | None = None
    quoted: bool | None = None
    warnings: list[str] = field(default_factory=list)  # what the reader had to guess, for the user to see
    headings: list[str] = field(default_factory=list)  # of the source and target columns, once they are found
    holds_audio: ClassVar[bool] = False  # If true, a record's first cell may be a recording, as {bytes, path}.

    @property
    def names(self) -> set[str]:
        """The `column_key` of each column that is asked for by name and not by number."""
        return {column_key(name) for name in (*(self.pair or ()), *self.extras) if not name.isdecimal()}

    def positions(self, header: Sequence[str], location: object) -> list[int]:
        """Returns the index in `header` of the source, the target and each extra. Errors name `location`."""
        if self.pair:
            pair = [position_of(header, name, location) for name in self.pair]
        else:
            pair = [index for index, name in enumerate(header) if name.strip()][:2]
        if len(set(pair)) != 2:
            raise InputError(f"{location}: `columns` must name two different columns, the source and then the target")
        self.headings[:] = [header[index] for index in pair]
        return pair + [position_of(header, name, location) for name in self.extras]


def column_key(name: str) -> str:
    """Returns the form in which headings are compared, which ignores case and spacing."""
    return " ".join(name.split()).casefold()


def position_of(header: Sequence[str], column: str, location: object) -> int:
    """Returns the index of a column that is given by its name or by its number from 1."""
    names = [column_key(name) for name in header]
    count = names.count(column_key(column))
    if count == 1:
        return names.index(column_key(column))
    if not count and column.isdecimal() and 1 <= int(column) <= len(header):
        return int(column) - 1
    problem = f"{count} columns named" if count else "no column"
    present = ", ".join(name.strip()[:40] for name in header if name.strip())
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
    return len(spec.names & set(map(column_key, row)))


def find_header(rows: list[list[str]], spec: ColumnSpec) -> int | None:
    """Returns the index of the row at which a table starts, or None if these first rows hold no table.

    That is the row that names most of the columns asked for. Failing that, it is the first row with two cells, unless
    that one is a title above a header. `decide_header` then says whether the row is a header or the first pair.
    """
    wide = [index for index, row in enumerate(rows) if _filled_cells(row) >= 2]
    if not wide:
        if spec.holds_audio:  # Recordings without transcripts need only one column.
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
    is_header = usually_has_one or _looks_like_header(cells)
    if is_header:
        is_first_wide_row = all(_filled_cells(row) < 2 for row in rows[:index])
        is_clear = _looks_like_header(cells, trust_codes=usually_has_one) and is_first_wide_row
        guess = "the header. If it is not, set `header: false`."
    else:
        is_clear = any(cell.rstrip().endswith((".", "?", "!")) for cell in cells[:2])
        guess = "a pair. If it is not, set `header: true`."
    if not is_clear:
        shown = " | ".join(cell.strip()[:30] for cell in cells[:2])
        spec.warnings.append(f"{place}: line {index + 1} ({shown}) was read as {guess}")
    return is_header


def _is_title(first: list[str], header: list[str]) -> bool:
    """A row above what looks like a header is a title, unless it looks like a header too and has no more words."""
    return not _looks_like_header(first) or len(" ".join(first[:2]).split()) > len(" ".join(header[:2]).split())


def _looks_like_header(cells: Sequence[str], trust_codes: bool = True) -> bool:
    """Returns whether the first two cells name languages or are usual headings.

    Language codes count only with `trust_codes`. They are weak evidence, since words such as "me" and "my" are codes.
    """
    first_two = [column_key(cell) for cell in cells if cell.strip()][:2]
    return all(_is_heading(cell, trust_codes) for cell in first_two) or not _SURE_HEADINGS.isdisjoint(first_two)


def _is_heading(cell: str, trust_codes: bool) -> bool:
    words = re.split(r"[\s_()-]+", cell.strip("()"))
    if len(words) > _LONGEST_HEADING_WORDS or not all(map(str.isalnum, words)):
        return False
    if trust_codes and " " not in cell and is_major_language_code(words[0]):
        return True
    return any(word in _USUAL_HEADINGS or is_major_language_name(word) for word in words)


def _filled_cells(row: list[str]) -> int:
    return len([cell for cell in row if cell.strip()])
