"""The reader of LibreOffice's .ods workbooks.

Such a file stores the text that each cell shows beside its value. calamine gives only the value, and would turn 007
into 7, so the XML is streamed here.
"""

import datetime
import zipfile
from collections.abc import Iterator
from functools import partial
from itertools import groupby, repeat
from typing import Any, NamedTuple

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.readers.archives import check_expansion
from lrmt.jobs.data.readers.columns import ColumnSpec, Row
from lrmt.jobs.data.readers.registry import register_reader
from lrmt.jobs.data.readers.sheets import Cells, Sheet, read_sheets
from lrmt.jobs.data.readers.streams import File
from lrmt.jobs.data.readers.xml_stream import XmlStream

_CONTENT = "content.xml"
_CELLS = ("table:table-cell", "table:covered-table-cell")
_SPACES = ("text:p", "text:s", "text:tab", "text:line-break")
_NOT_CELL_TEXT = ("office:annotation", "draw:frame", "draw:custom-shape", "text:ruby-text")
_MOST_ROWS = 1 << 20
_MOST_COLUMNS = 1 << 14
_LARGEST_BYTES = 1 << 30  # of the XML, which is about three million pairs
_CHUNK_BYTES = 1 << 16


class _Rows(NamedTuple):
    """One row, or several equal ones."""

    sheet: str
    cells: list[Any]
    repeats: int


class _ShownDate(datetime.date):
    """Stands for a date or a time, and prints as the text that its cell shows."""

    text = ""

    def __str__(self) -> str:
        return self.text


@register_reader(".ods", needs_whole_file=True)
def read_open_document(file: File, spec: ColumnSpec) -> Iterator[Row]:
    """Returns the rows of the sheet that `spec` names, or of the only sheet that has the columns."""
    with file.open(seekable=True) as stream, zipfile.ZipFile(stream) as archive:
        if _CONTENT not in archive.namelist():
            raise InputError(f"{file} is not a sound .ods workbook, or it has a password. Save it again without one.")
        entry = archive.getinfo(_CONTENT)
        check_expansion(entry.compress_size, entry.file_size, file)
        if entry.file_size > _LARGEST_BYTES:
            raise InputError(
                f"{file} unpacks to over {_LARGEST_BYTES >> 20:,} MiB. Save it as CSV, which has no limit."
            )
        with archive.open(entry) as content:
            # All the sheets are in one document, so the last must be parsed before one can be chosen.
            units = _Parser(file).units(iter(partial(content.read, _CHUNK_BYTES), b""))
            sheets = [Sheet(title, partial(_expanded, list(rows))) for title, rows in groupby(units, _title)]
    return read_sheets(sheets, spec, file)


def _title(rows: _Rows) -> str:
    return rows.sheet


def _expanded(rows: list[_Rows]) -> Iterator[Cells]:
    """A formatted sheet ends with a million empty rows, which are not worth giving."""
    while rows and not rows[-1].cells:
        rows.pop()
    for each in rows:
        yield from repeat(each.cells, each.repeats)


class _Parser(XmlStream[_Rows]):
    """Collects the text of each row's cells, up to the last that has any."""

    def __init__(self, file: File) -> None:
        super().__init__(file)
        self._sheet = ""
        self._row_count = 0
        self._row = _Rows("", [], 1)
        self._empty_cells = 0  # how many have been passed since the last one with text
        self._cell: dict[str, str] = {}  # its attributes
        self._text: list[str] = []
        self._hidden_depth = 0

    def start_element(self, name: str, attributes: dict[str, str]) -> None:
        if self._hidden_depth or name in _NOT_CELL_TEXT:
            self._hidden_depth += 1
        elif name in _SPACES:
            self._text.append(" ")
        elif name in _CELLS:
            self._cell = attributes
            self._text = []
        elif name == "table:table-row":
            self._row = _Rows(self._sheet, [], int(attributes.get("table:number-rows-repeated", 1)))
            self._empty_cells = 0
        elif name == "table:table":
            self._sheet = attributes.get("table:name", "")
            self._row_count = 0

    def end_element(self, name: str) -> None:
        if self._hidden_depth:
            self._hidden_depth -= 1
        elif name in _CELLS:
            self._end_cell(hidden=name != _CELLS[0])
        elif name == "table:table-row":
            self._row_count += self._row.repeats
            if self._row.cells and self._row_count > _MOST_ROWS:
                self.refuse(f"the sheet has over {_MOST_ROWS:,} rows. Save it as CSV")
            self.finished.append(self._row)

    def characters(self, text: str) -> None:
        if not self._hidden_depth:
            self._text.append(text)

    def _end_cell(self, hidden: bool) -> None:
        repeats = int(self._cell.get("table:number-columns-repeated", 1))
        value = "" if hidden else self._value()  # A merged cell covers others, which may still hold their old text.
        if not value:
            self._empty_cells += repeats
            return
        cells = self._row.cells
        if len(cells) + self._empty_cells + repeats > _MOST_COLUMNS:
            self.refuse(f"a row has over {_MOST_COLUMNS:,} columns")
        cells += [""] * self._empty_cells + [value] * repeats
        self._empty_cells = 0

    def _value(self) -> Any:
        cell = self._cell
        if cell.get("calcext:value-type") == "error":
            return ""
        # Programs other than spreadsheets may write a value without its text.
        text = "".join(self._text).strip() or cell.get("office:string-value") or cell.get("office:value", "")
        if cell.get("office:value-type") in ("date", "time"):
            date = _ShownDate.fromordinal(1)
            date.text = text
            return date
        return text
