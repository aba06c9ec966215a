"""The reader of Excel's .xlsx workbooks.

calamine reads a sheet several times as fast as openpyxl, but it holds the whole rectangle of cells in memory, and ends
the process if that does not fit. So it gets only the workbooks that are sure to fit, and openpyxl streams the others.
"""

import re
import warnings
import zipfile
from collections.abc import Iterator
from functools import cache, partial
from typing import IO, Any

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.readers.archives import check_expansion
from lrmt.jobs.data.readers.columns import ColumnSpec, Row
from lrmt.jobs.data.readers.excel_parts import is_compact, number_formats
from lrmt.jobs.data.readers.registry import register_reader
from lrmt.jobs.data.readers.sheets import Cells, Sheet, number_text, read_sheets
from lrmt.jobs.data.readers.streams import File

_ESCAPED_CONTROL = re.compile("_x00[01][0-9A-F]_")  # Excel writes a carriage return as _x000D_, and so on.


@register_reader(".xlsx", ".xlsm", needs_whole_file=True)
def read_excel(file: File, spec: ColumnSpec) -> Iterator[Row]:
    """Yields the rows of the sheet that `spec` names, or of the only sheet that has the columns."""
    from python_calamine import CalamineError

    with file.open(seekable=True) as stream:
        archive = zipfile.ZipFile(stream)
        entries = archive.infolist()
        check_expansion(sum(each.compress_size for each in entries), sum(each.file_size for each in entries), file)
        try:
            sheets = _sheets_in_memory(stream, archive) if is_compact(archive) else _streamed_sheets(stream)
            yield from read_sheets(sheets, spec, file)
        except (LookupError, SyntaxError, TypeError, CalamineError) as error:
            raise InputError(f"{file} is not a sound .xlsx workbook ({error}); save it again") from None


def _sheets_in_memory(stream: IO[bytes], archive: zipfile.ZipFile) -> list[Sheet]:
    from python_calamine import CalamineWorkbook, SheetTypeEnum

    stream.seek(0)
    workbook = CalamineWorkbook.from_filelike(stream)
    formats_in = cache(partial(number_formats, archive))  # They are looked up only if a number is read.

    def rows(title: str) -> Iterator[Cells]:
        sheet = workbook.get_sheet_by_name(title, load_merged_cells=False)
        if sheet.start is None:
            return iter(())
        margin = [""] * sheet.start[1]  # calamine keeps the empty rows above the cells, but not the columns before.
        return ([*margin, *row] for row in sheet.iter_rows()) if margin else sheet.iter_rows()

    def number_format(title: str, cell: str) -> str:
        return formats_in(title).get(cell, "")

    titles = [each.name for each in workbook.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
    return [Sheet(title, partial(rows, title), partial(number_format, title)) for title in titles]


def _streamed_sheets(stream: IO[bytes]) -> list[Sheet]:
    import openpyxl  # With defusedxml installed, it refuses XML entities.

    def rows(sheet: Any) -> Iterator[Cells]:
        sheet.reset_dimensions()  # Some programs record wrong ones, which would cut rows off.
        return (list(map(_value, row)) for row in sheet.iter_rows())

    warnings.filterwarnings("ignore", module="openpyxl")  # It warns of styles and extensions, which are not read.
    sheets = openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets
    return [Sheet(sheet.title, partial(rows, sheet)) for sheet in sheets]


def _value(cell: Any) -> Any:
    value = cell.value
    if value is None or cell.data_type == "e":
        return ""
    if isinstance(value, str):
        return _ESCAPED_CONTROL.sub(" ", value)
    return number_text(value, cell.number_format) if type(value) in (int, float) else value
