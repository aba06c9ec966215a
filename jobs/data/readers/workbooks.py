"""Rows of an Excel workbook, as its cells show them."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from lrmt.jobs.core.errors import InputError, suggest
from lrmt.jobs.data.readers.columns import ColumnSpec, Row, column_key
from lrmt.jobs.data.readers.headers import HEADER_SEARCH_ROWS, decide_header, find_header
from lrmt.jobs.data.readers.streams import File
from lrmt.jobs.data.readers.unpacking import check_expansion

_ESCAPED_CONTROL = re.compile("_x00[01][0-9A-F]_")  # how Excel stores a carriage return, for one


def read_workbook(file: File, wanted: ColumnSpec) -> Iterator[Row]:
    import openpyxl  # with defusedxml installed, it refuses XML entities

    warnings.filterwarnings("ignore", module="openpyxl")  # of styles and extensions, which are not read
    with file.open(seekable=True) as stream:
        entries = zipfile.ZipFile(stream).infolist()
        check_expansion(sum(each.compress_size for each in entries), sum(each.file_size for each in entries), file)
        try:
            sheets = openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets
            for sheet in sheets:
                sheet.reset_dimensions()  # some programs record wrong ones, which would cut rows off
            yield from _read_sheet(_choose_sheet(sheets, wanted, file), wanted, file)
        except (KeyError, SyntaxError, TypeError) as error:
            raise InputError(f"{file} is not a sound .xlsx workbook ({error}); save it again") from None


def _opening(rows: Iterator[Any]) -> list[list[str]]:
    return [[_text(cell) for cell in row] for row in islice(rows, HEADER_SEARCH_ROWS)]


def _choose_sheet(sheets: list[Any], wanted: ColumnSpec, file: File) -> Any:
    by_name = {column_key(sheet.title): sheet for sheet in sheets}
    if wanted.sheet:
        if column_key(wanted.sheet) not in by_name:
            raise InputError(
                f"{file} has no sheet '{wanted.sheet}'. {suggest(wanted.sheet, [s.title for s in sheets])}"
            )
        return by_name[column_key(wanted.sheet)]
    headers = {}
    for sheet in sheets:
        rows = _opening(sheet.iter_rows())
        if (index := find_header(rows, wanted)) is not None:
            headers[sheet] = set(map(column_key, rows[index]))
    fitting = [sheet for sheet, header in headers.items() if wanted.names <= header] or list(headers)[:1] or sheets[:1]
    if len(fitting) > 1:
        raise InputError(f"{file} has several tables. Set `sheet` to one of: {', '.join(s.title for s in fitting)}")
    return fitting[0]


def _read_sheet(sheet: Any, wanted: ColumnSpec, file: File) -> Iterator[Row]:
    place, rows = f"{file}, sheet {sheet.title}", sheet.iter_rows()
    first = list(islice(rows, HEADER_SEARCH_ROWS))
    opening = _opening(iter(first))
    if (index := find_header(opening, wanted)) is None:
        raise InputError(f"{place} has no header with two columns")
    header, positions = opening[index], wanted.positions(opening[index], place)
    start = index + 1 if decide_header(opening, index, wanted, True, place) else 0
    headings = [header[position] for position in positions] if start else None
    for number, row in enumerate(chain(first[start:], rows), start + 1):
        cells = [row[position] if position < len(row) else None for position in positions]
        for cell in cells[:2]:
            if cell is not None and isinstance(cell.value, datetime.date | datetime.time | datetime.timedelta):
                raise InputError(
                    f"{place}, row {number}: {cell.coordinate} is stored as a date or time, so what was typed is "
                    "lost. Format the cell as text, and type it again."
                )
        texts = list(map(_text, cells))
        if texts != headings and any(cell.value is not None for cell in row):
            yield number, *texts


def _text(cell: Any) -> str:
    """An error such as #NAME? counts as empty, so that its row is reported."""
    if cell is None or cell.value is None or cell.data_type == "e":
        return ""
    value = cell.value
    if isinstance(value, str):
        return _ESCAPED_CONTROL.sub(" ", value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and (shape := re.fullmatch(r"(0+)(?:\.(0+))?(%?)", cell.number_format)):
        whole, decimals, percent = len(shape[1]), len(shape[2] or ""), shape[3]
        return f"{value * (100 if percent else 1):0{whole + decimals + bool(decimals)}.{decimals}f}{percent}"
    return f"{value:.15g}" if isinstance(value, float) else str(value)
