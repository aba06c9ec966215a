"""A column of an Excel workbook. Its translations go into a column of their own, in cells that are shaded for review.

The sheet's XML is changed in place, because openpyxl would drop charts, pictures and the results of formulas.
"""

import re
from copy import deepcopy

from lxml import etree  # type: ignore[import-untyped]
from openpyxl.utils import column_index_from_string, get_column_letter
from openpyxl.utils.escape import unescape

from lrmt.jobs.data.readers.columns import HEADER_SEARCH_ROWS
from lrmt.jobs.documents.formats.document import Document
from lrmt.jobs.documents.formats.tables import Columns, find_columns, new_heading, no_such_column
from lrmt.jobs.documents.formats.xml_files import XML, Element, Package, in_namespace_of

_SHADE = "FFFFF2CC"
_MOST_HEADINGS = 1024
_WOULD_BE_AN_ESCAPE = re.compile(r"_(?=x[0-9A-Fa-f]{4}_)|[\0-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


def rewrite(document: Document) -> bytes:
    package = Package(document.data, document.name, document.most_unpacked_bytes)
    main = package.main_part("workbook")
    try:
        workbook = _Workbook(package, main)
        openings = []
        is_found = False
        for part in dict.fromkeys(package.related(main, "worksheet").values()):
            sheet = package.xml(part)
            rows = sheet.findall("{*}sheetData/{*}row")
            openings.append([workbook.texts(row) for row in rows[:HEADER_SEARCH_ROWS]])
            if columns := find_columns(openings[-1], document):
                is_found = True
                _translate_sheet(sheet, rows, columns, workbook, document)
    except (LookupError, ValueError):
        raise package.unsound("a cell refers to something that is not there") from None
    if not is_found:
        raise no_such_column(openings, document)
    return package.saved()


class _Workbook:
    """What the sheets share: their strings and their styles."""

    def __init__(self, package: Package, main: str) -> None:
        tables = map(package.xml, package.related(main, "sharedStrings").values())
        self._strings = [item for table in tables for item in table.iterfind("{*}si")]
        self._styles = next(map(package.xml, package.related(main, "styles").values()), None)
        self._shaded: dict[str, str] = {}
        self._fill: str | None = None
        self.package = package

    def text(self, cell: Element | None) -> str:
        """Returns the text that a cell shows, which is nothing for a number, a date or an error."""
        kind = None if cell is None else cell.get("t")
        if cell is None or kind not in ("s", "str", "inlineStr"):
            return ""
        value = cell.findtext("{*}v", "")
        if kind != "str":
            item = self._strings[int(value)] if kind == "s" and value else cell.find("{*}is")
            parts = [] if item is None else [*item.iterfind("{*}t"), *item.iterfind("{*}r/{*}t")]
            value = "".join(part.text or "" for part in parts)
        return str(unescape(value))

    def texts(self, row: Element) -> list[str]:
        filled = {index: self.text(cell) for index, cell in _cells(row).items() if index < _MOST_HEADINGS}
        return [filled.get(index, "") for index in range(max(filled, default=-1) + 1)]

    def is_empty(self, cell: Element | None) -> bool:
        if cell is None:
            return True
        if cell.get("t") in ("s", "inlineStr"):
            return not self.text(cell).strip()
        return not cell.findtext("{*}v") and cell.find("{*}f") is None

    def shaded(self, style: str) -> str:
        """Returns the number of a style that differs from this one only in its background."""
        if self._styles is None:
            return style
        fills, formats = self._styles.find("{*}fills"), self._styles.find("{*}cellXfs")
        if fills is None or formats is None:
            return style
        if self._fill is None:
            self._fill = str(len(fills))
            _child(_child(_child(fills, "fill"), "patternFill", patternType="solid"), "fgColor", rgb=_SHADE)
            fills.set("count", str(len(fills)))
        if style not in self._shaded:
            self._shaded[style] = str(len(formats))
            formats.append(deepcopy(formats[int(style)]))
            formats[-1].attrib.update({"fillId": self._fill, "applyFill": "1"})
            formats.set("count", str(len(formats)))
        return self._shaded[style]


def _translate_sheet(
    sheet: Element, rows: list[Element], columns: Columns, workbook: _Workbook, document: Document
) -> None:
    number = 0
    for row in rows:  # A row need not state its number, but a cell that is added must.
        number = int(row.get("r", number + 1))
        row.set("r", str(number))
    heading, *body = rows[columns.heading_row :]
    target = columns.target
    if target is None:
        target = 1 + max(index for row in rows for index, cell in _cells(row).items() if not workbook.is_empty(cell))
        source = _cells(heading)[columns.source]
        _write(heading, target, new_heading(workbook.text(source), document), source.get("s", "0"))
        _make_room(sheet, columns.source, target)
    for row in body:
        cells = _cells(row)
        if not workbook.is_empty(cells.get(target)):
            document.kept += 1
        elif (text := workbook.text(cells.get(columns.source))).strip():
            workbook.package.count_xml(len(text))  # Any number of cells may share one string, and each gets a copy.
            style = cells[target if target in cells else columns.source].get("s", "0")
            _write(row, target, document.translate_text(text), workbook.shaded(style))


def _cells(row: Element) -> dict[int, Element]:
    cells = {}
    index = -1
    for cell in row.iterfind("{*}c"):
        letters = cell.get("r", "").rstrip("0123456789")
        index = column_index_from_string(letters) - 1 if letters else index + 1
        cells[index] = cell
    return cells


def _write(row: Element, column: int, text: str, style: str) -> None:
    """Puts a string in a cell. It is stored as text, so it is never a formula, whatever it starts with."""
    cells = _cells(row)
    name = f"{get_column_letter(column + 1)}{row.get('r')}"
    cell = row.makeelement(in_namespace_of(row, "c"), r=name, s=style, t="inlineStr")
    if column in cells:
        row.replace(cells[column], cell)
    else:
        row.insert(sum(index < column for index in cells), cell)
    content = _child(_child(cell, "is"), "t")
    content.text = _WOULD_BE_AN_ESCAPE.sub(lambda sign: f"_x{ord(sign[0]):04X}_", text)
    content.set(f"{XML}space", "preserve")
    row.attrib.pop("spans", None)


def _make_room(sheet: Element, source: int, target: int) -> None:
    """Widens the sheet's stated extent, and gives a new column the width of the one that it translates."""
    dimension = sheet.find("{*}dimension")
    if dimension is not None:
        last_row = sheet.findall("{*}sheetData/{*}row")[-1]
        widest = max(target, *(index for row in last_row.getparent() for index in _cells(row)))
        dimension.set("ref", f"A1:{get_column_letter(widest + 1)}{last_row.get('r')}")
    widths = sheet.findall("{*}cols/{*}col")
    own = [each for each in widths if int(each.get("min", 0)) <= source + 1 <= int(each.get("max", 0))]
    if own and all(int(each.get("max", 0)) <= target for each in widths):
        widths[-1].addnext(width := deepcopy(own[0]))
        width.attrib.update(dict.fromkeys(("min", "max"), str(target + 1)))


def _child(parent: Element, name: str, **attributes: str) -> Element:
    return etree.SubElement(parent, in_namespace_of(parent, name), attributes)
