"""The reader of Excel workbooks, which gives each cell's text as the sheet shows it."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from lrmt.jobs.core.errors import InputError, suggest
from lrmt.jobs.data.readers.archives import check_expansion
from lrmt.jobs.data.readers.columns import HEADER_SEARCH_ROWS, ColumnSpec, Row, column_key, decide_header, find_header
from lrmt.jobs.data.readers.registry import register_reader
from lrmt.jobs.data.readers.streams import File

_ESCAPED_CONTROL = re.compile("_x00[01][0-9A-F]_")  # Excel writes a carriage return as _x000D_, and so on.
_FIXED_DIGITS_FORMAT = re.compile(r"(?P<whole>0+)(?:\.(?P<decimals>0+))?(?P<percent>%?)")  # such as 000 or 0.00%


@register_reader(".xlsx", ".xlsm", needs_whole_file=True)
def read_excel(file: File, spec: ColumnSpec) -> Iterator[Row]:
    """Yields the rows of the sheet that `spec` names, or of the only sheet that has the columns."""
    import openpyxl  # With defusedxml installed, it refuses XML entities.

    warnings.filterwarnings("ignore", module="openpyxl")  # It warns of styles and extensions, which are not read.
    with file.open(seekable=True) as stream:
        entries = zipfile.ZipFile(stream).infolist()
        check_expansion(sum(each.compress_size for each in entries), sum(each.file_size for each in entries), file)
        try:
            sheets = openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets
            for sheet in sheets:
                sheet.reset_dimensions()  # Some programs record wrong ones, which would cut rows off.
            yield from _read_sheet(_choose_sheet(sheets, spec, file), spec, file)
        except (KeyError, SyntaxError, TypeError) as error:
            raise InputError(f"{file} is not a sound .xlsx workbook ({error}); save it again") from None


def _opening_texts(rows: Iterable[Any]) -> list[list[str]]:
    return [[_text(cell) for cell in row] for row in islice(rows, HEADER_SEARCH_ROWS)]


def _choose_sheet(sheets: list[Any], spec: ColumnSpec, file: File) -> Any:
    if spec.sheet:
        by_name = {column_key(sheet.title): sheet for sheet in sheets}
        if column_key(spec.sheet) not in by_name:
            hint = suggest(spec.sheet, [sheet.title for sheet in sheets])
            raise InputError(f"{file} has no sheet '{spec.sheet}'. {hint}")
        return by_name[column_key(spec.sheet)]
    with_table, with_columns = [], []
    for sheet in sheets:
        rows = _opening_texts(sheet.iter_rows())
        index = find_header(rows, spec)
        if index is not None:
            with_table.append(sheet)
            if spec.names <= set(map(column_key, rows[index])):
                with_columns.append(sheet)
    if len(with_columns) > 1:
        titles = ", ".join(sheet.title for sheet in with_columns)
        raise InputError(f"{file} has several tables. Set `sheet` to one of: {titles}")
    # If no sheet has the columns, reading the likeliest one will say what it lacks.
    return (with_columns or with_table or sheets)[0]


def _read_sheet(sheet: Any, spec: ColumnSpec, file: File) -> Iterator[Row]:
    place = f"{file}, sheet {sheet.title}"
    rows = sheet.iter_rows()
    first_rows = list(islice(rows, HEADER_SEARCH_ROWS))
    opening = _opening_texts(first_rows)
    index = find_header(opening, spec)
    if index is None:
        raise InputError(f"{place} has no header with two columns")
    positions = spec.positions(opening[index], place)
    start = 0
    repeated_header = None
    if decide_header(opening, index, spec, usually_has_one=True, place=place):
        start = index + 1
        repeated_header = [opening[index][position] for position in positions]
    for number, row in enumerate(chain(first_rows[start:], rows), start + 1):
        cells = [row[position] if position < len(row) else None for position in positions]
        for cell in cells[:2]:
            if cell is not None and isinstance(cell.value, datetime.date | datetime.time | datetime.timedelta):
                raise InputError(
                    f"{place}, row {number}: {cell.coordinate} is stored as a date or time, so what was typed is "
                    "lost. Format the cell as text, and type it again."
                )
        texts = list(map(_text, cells))
        if texts != repeated_header and any(cell.value is not None for cell in row):
            yield number, *texts


def _text(cell: Any) -> str:
    """Returns what the cell shows. An error such as #NAME? counts as empty, so that its row is reported."""
    if cell is None or cell.value is None or cell.data_type == "e":
        return ""
    value = cell.value
    if isinstance(value, str):
        return _ESCAPED_CONTROL.sub(" ", value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _number_text(value, cell.number_format)
    return str(value)


def _number_text(value: float, number_format: str) -> str:
    fixed = _FIXED_DIGITS_FORMAT.fullmatch(number_format)
    if not fixed:
        return f"{value:.15g}" if isinstance(value, float) else str(value)
    if fixed["percent"]:
        value *= 100
    width = len(number_format.removesuffix("%"))
    decimals = len(fixed["decimals"] or "")
    return f"{value:0{width}.{decimals}f}{fixed['percent']}"
