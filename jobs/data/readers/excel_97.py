"""The reader of .xls workbooks, which Excel wrote until 2003. It uses xlrd, which tells each number's format."""

import datetime
import io
from collections.abc import Iterator
from functools import partial
from typing import Any

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.readers.columns import ColumnSpec, Row
from lrmt.jobs.data.readers.registry import register_reader
from lrmt.jobs.data.readers.sheets import Cells, Sheet, number_text, read_sheets
from lrmt.jobs.data.readers.streams import File


@register_reader(".xls", needs_whole_file=True)
def read_excel_97(file: File, spec: ColumnSpec) -> Iterator[Row]:
    """Returns the rows of the sheet that `spec` names, or of the only sheet that has the columns."""
    import xlrd  # type: ignore[import-untyped]

    content = file.whole_bytes()
    try:
        # xlrd prints its remarks to standard output unless it has a log.
        book = xlrd.open_workbook(file_contents=content, formatting_info=True, ragged_rows=True, logfile=io.StringIO())
    except Exception as error:  # A damaged file fails wherever the parser happens to be.
        raise InputError(f"{file} is not a sound .xls workbook ({error}). Save it as .xlsx, or as CSV.") from None
    return read_sheets([Sheet(sheet.name, partial(_rows, sheet)) for sheet in book.sheets()], spec, file)


def _rows(sheet: Any) -> Iterator[Cells]:
    import xlrd

    for row in range(sheet.nrows):
        cells = list(sheet.row_values(row))
        for column, kind in enumerate(sheet.row_types(row)):
            if kind == xlrd.XL_CELL_NUMBER:
                style = sheet.book.xf_list[sheet.cell_xf_index(row, column)]
                number_format = sheet.book.format_map.get(style.format_key)
                cells[column] = number_text(cells[column], number_format.format_str or "" if number_format else "")
            elif kind == xlrd.XL_CELL_DATE:
                cells[column] = _date(cells[column], sheet.book.datemode)
            elif kind == xlrd.XL_CELL_BOOLEAN:
                cells[column] = bool(cells[column])
            elif kind == xlrd.XL_CELL_ERROR:
                cells[column] = ""
        yield cells


def _date(days: float, epoch: int) -> datetime.datetime | str:
    import xlrd

    try:
        date: datetime.datetime = xlrd.xldate_as_datetime(days, epoch)
    except OverflowError:
        return ""  # Excel shows such a cell as an error.
    return date
