"""What the readers of workbooks share: finding the table among the sheets, and giving its cells as they look."""

import datetime
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from operator import itemgetter
from typing import Any, NamedTuple

from lrmt.jobs.core.errors import InputError, UnclearChoiceError, suggest
from lrmt.jobs.data.readers.columns import HEADER_SEARCH_ROWS, ColumnSpec, Row, decide_header, find_header
from lrmt.jobs.data.readers.headings import column_key
from lrmt.jobs.data.readers.streams import File
from lrmt.jobs.data.readers.verse_ranges import with_ranges_joined

# A cell is text, a truth value, a number, a date or a time. An empty cell is "", and so is an error such as #NAME?.
Cells = Sequence[Any]

FIXED_DIGITS_FORMAT = re.compile(r"(?P<whole>0+)(?:\.(?P<decimals>0+))?(?P<percent>%?)")  # such as 000 or 0.00%
_DATE_OR_TIME = (datetime.date, datetime.time, datetime.timedelta)


class Sheet(NamedTuple):
    """One sheet of a workbook, which is read only once its rows are asked for."""

    title: str
    rows: Callable[[], Iterator[Cells]]  # They start at cell A1.
    # It takes a cell's name, such as B7. A reader that gives its numbers as text needs none.
    number_format: Callable[[str], str] = lambda _: ""


class _Table(NamedTuple):
    sheet: Sheet
    rows: Iterator[Cells]
    opening: list[list[str]]  # the text of its first rows
    header_index: int


def read_sheets(sheets: Sequence[Sheet], spec: ColumnSpec, file: File) -> Iterator[Row]:
    """Returns the rows of the sheet that `spec` names, or of the only sheet that has the columns."""
    return with_ranges_joined(_read_table(_choose_table(sheets, spec, file), spec, file), spec)


def number_text(value: float, number_format: str) -> str:
    """Returns a number with the leading zeros, decimals and per cent sign that its cell's format gives it."""
    fixed = FIXED_DIGITS_FORMAT.fullmatch(number_format)
    if not fixed:
        return f"{value:.15g}" if isinstance(value, float) else str(value)
    if fixed["percent"]:
        value *= 100
    width = len(number_format.removesuffix("%"))
    decimals = len(fixed["decimals"] or "")
    return f"{value:0{width}.{decimals}f}{fixed['percent']}"


def _choose_table(sheets: Sequence[Sheet], spec: ColumnSpec, file: File) -> _Table:
    if spec.sheet:
        titles = [sheet.title for sheet in sheets]
        sheets = [sheet for sheet in sheets if column_key(sheet.title) == column_key(spec.sheet)]
        if not sheets:
            raise InputError(f"{file} has no sheet '{spec.sheet}'. {suggest(spec.sheet, titles)}")
    chosen = None
    with_columns = []
    for sheet in sheets:
        if table := _find_table(sheet, spec):
            if spec.names <= set(map(column_key, table.opening[table.header_index])):
                with_columns.append(sheet.title)
                chosen = table
            chosen = chosen or table  # If no sheet has the columns, reading the first table will say what it lacks.
    if len(with_columns) > 1:
        message = f"{file} has several tables. Set `sheet` to one of: {', '.join(with_columns)}"
        raise UnclearChoiceError(message, "sheet", with_columns)
    if chosen is None:
        raise InputError(f"{file} has no header with two columns, in: {', '.join(sheet.title for sheet in sheets)}")
    return chosen


def _find_table(sheet: Sheet, spec: ColumnSpec) -> _Table | None:
    rows = sheet.rows()
    first_rows = list(islice(rows, HEADER_SEARCH_ROWS))
    opening = [[_text(cell, "") for cell in row] for row in first_rows]
    index = find_header(opening, spec)
    return None if index is None else _Table(sheet, chain(first_rows, rows), opening, index)


def _read_table(table: _Table, spec: ColumnSpec, file: File) -> Iterator[Row]:
    sheet, rows, opening, index = table
    place = f"{file}, sheet {sheet.title}"
    has_header = decide_header(opening, index, spec, usually_has_one=True, place=place)
    start = index + 1 if has_header else 0
    header = opening[index]
    if not has_header and not spec.names and spec.version > 1:
        header = [str(number) for number in range(1, max(map(len, opening)) + 1)]
    positions = spec.positions(header, place, opening[start:])
    pick_cells = itemgetter(*positions)
    width = max(positions) + 1
    repeated_header = pick_cells(header) if has_header else None
    for number, row in enumerate(islice(rows, start, None), start + 1):
        cells = pick_cells(row if len(row) >= width else [*row, *[""] * (width - len(row))])
        # Nearly every row is two strings, and needs no conversion.
        if type(cells[0]) is not str or type(cells[1]) is not str or len(cells) > 2:
            cells = _texts(cells, [_cell_name(position, number) for position in positions], sheet)
            if None in cells[:2]:
                name = _cell_name(positions[cells.index(None)], number)
                raise InputError(
                    f"{place}, row {number}: {name} is stored as a date or time, so what was typed is "
                    "lost. Format the cell as text, and type it again."
                )
        if cells != repeated_header and (cells[0] or any(cell != "" for cell in row)):
            yield number, *cells


def _texts(cells: Cells, names: list[str], sheet: Sheet) -> tuple[str | None, ...]:
    """Returns what each cell shows, with None for a source or target that has become a date or time."""
    texts: list[str | None] = []
    for cell, name in zip(cells, names, strict=True):
        if isinstance(cell, _DATE_OR_TIME) and len(texts) < 2:
            texts.append(None)
        else:
            texts.append(_text(cell, sheet.number_format(name) if type(cell) in (int, float) else ""))
    return tuple(texts)


def _text(cell: Any, number_format: str) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, int | float):
        return number_text(cell, number_format)
    if type(cell) is datetime.date:  # Libraries differ in this, and a date may name a group of held-out rows.
        return str(datetime.datetime.combine(cell, datetime.time()))
    return str(cell)


def _cell_name(column: int, row: int) -> str:
    """Returns a name such as B7. Columns count from 0 here, and rows from 1."""
    letters = ""
    column += 1
    while column:
        column, letter = divmod(column - 1, 26)
        letters = chr(ord("A") + letter) + letters
    return f"{letters}{row}"
