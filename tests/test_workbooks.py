"""Cells read as they look, in every kind of workbook and by either reader of .xlsx."""

import datetime
import io
import zipfile

import openpyxl
import pytest

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.readers.excel_parts import is_compact
from testbed import formats
from tests.corpus_files import read

ROWS = [[], ["", "English", "Swahili"], ["", 7, "saba"], ["", 0.5, "nusu"], ["", 2.5, True], ["", 12, "kumi na mbili"]]
FORMATS = {"B3": "000", "B4": "0%", "B5": "0.00"}
SHOWN = [("007", "saba"), ("50%", "nusu"), ("2.50", "TRUE"), ("12", "kumi na mbili")]


def with_far_cell(sheets, number_formats):
    book, output = openpyxl.load_workbook(io.BytesIO(formats.workbook(sheets, number_formats))), io.BytesIO()
    book["pairs"]["XFD70"] = " "
    book.save(output)
    return output.getvalue()


WRITERS = {"a.xlsx": formats.workbook, "wide.xlsx": with_far_cell, "a.xls": formats.old_workbook}


@pytest.mark.parametrize("name", WRITERS)
def test_numbers_are_read_as_they_look_and_dates_are_refused(tmp_path, name):
    files = {name: WRITERS[name]({"empty": [], "pairs": ROWS}, FORMATS)}
    assert read(tmp_path, files) == SHOWN
    assert read(tmp_path, files, ["3", "2"]) == [pair[::-1] for pair in SHOWN]
    dated = WRITERS[name]({"pairs": [*ROWS, ["", datetime.date(2027, 1, 2), "nusu"]]}, {"B7": "d-mmm"})
    with pytest.raises(InputError, match="row 7: B7 is stored as a date"):
        read(tmp_path, {name: dated})


@pytest.mark.parametrize(
    ("old", "new", "compact"),
    [
        (b"", b"", True),
        (b"</row></sheetData>", b'<c r="XFD6" s="1"/></row></sheetData>', True),
        (b'<c r="C6"', b'<c r="XFD6"', False),
        (b'<c r="C6"', b'<c r="C1048576"', False),
        (b'<c r="C6"', b"<c", False),
        (b"<worksheet", b"<!DOCTYPE a><worksheet", False),
    ],
)
def test_only_a_workbook_that_is_sure_to_fit_is_held_in_memory(old, new, compact):
    original = zipfile.ZipFile(io.BytesIO(formats.workbook({"pairs": ROWS})))
    changed = formats.zipped({name: original.read(name).replace(old, new) for name in original.namelist()})
    assert is_compact(zipfile.ZipFile(io.BytesIO(changed))) == compact


def cell(attributes, content=""):
    return f"<table:table-cell {attributes}>{content}</table:table-cell>".encode()


def test_an_ods_cell_gives_the_text_that_it_shows(tmp_path):
    margin = cell('table:number-columns-repeated="2"')
    comment = "<office:annotation><text:p>Check this</text:p></office:annotation>"
    rows = [
        [margin, "English", "Swahili"],
        [margin, cell('office:value-type="float" office:value="7"', "<text:p>007</text:p>"), "saba"],
        [margin, cell("", f"{comment}<text:p>a<text:s/><text:span>go</text:span>at</text:p>"), "mbuzi\nmmoja"],
        [margin, cell('table:number-columns-repeated="2"', "<text:p>Amina</text:p>")],
        [margin, cell('calcext:value-type="error"', "<text:p>#NAME?</text:p>"), "kosa"],
    ]
    pairs = [("007", "saba"), ("a goat", "mbuzi mmoja"), ("Amina", "Amina")]
    assert read(tmp_path, {"a.ods": formats.open_document({"empty": [], "pairs": rows})}) == pairs
    rows.append([margin, cell('office:value-type="date"', "<text:p>01/02/27</text:p>"), "nusu"])
    with pytest.raises(InputError, match="row 6: C6 is stored as a date"):
        read(tmp_path, {"a.ods": formats.open_document({"pairs": rows})})


@pytest.mark.parametrize("name", ["a.xls", "a.ods", "a.xlsx"])
def test_a_damaged_workbook_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="not a sound"):
        read(tmp_path, {name: formats.zipped({"xl/workbook.xml": "<a", "xl/_rels/workbook.xml.rels": "<a"})})
