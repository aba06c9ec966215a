"""Finds in the XML of an .xlsx workbook what calamine does not tell: how far its cells lie, and their number formats.

Parsing a sheet's XML in Python would cost more time than calamine saves, so the cells' tags are only searched. That is
sound for tags in the form that spreadsheet programs write, and `is_compact` is false for a workbook with any other.
"""

import re
import zipfile
from collections.abc import Iterator
from xml.etree.ElementTree import Element, fromstring

from lrmt.jobs.data.readers.sheets import FIXED_DIGITS_FORMAT

_WORKBOOK = "xl/workbook.xml"
_RELATIONSHIPS = "xl/_rels/workbook.xml.rels"
_STYLES = "xl/styles.xml"
_LARGEST_BYTES = 256 << 20  # of all the XML, unpacked, which is about a million pairs
_CHUNK_BYTES = 1 << 20
# This finds a cell that is not empty, unless its name comes first and lies within A1:Z999999.
_FAR_OR_UNUSUAL_CELL = re.compile(rb'<c(?! r="[A-Z]\d{1,6}")(?:\s[^>]*)?(?<!/)>')
# These show a namespace's prefix on a cell, a declaration of entities, and UTF-16.
_UNUSUAL_XML = (b":sheetData", b":c r=", b"<!DOCTYPE", b"\0")
_BUILT_IN_FORMATS = {"1": "0", "2": "0.00", "9": "0%", "10": "0.00%"}


def is_compact(archive: zipfile.ZipFile) -> bool:
    """Returns whether the workbook is laid out as usual, and is small and narrow enough to hold in memory."""
    parts = [each for each in archive.infolist() if each.filename.lower().endswith((".xml", ".rels"))]
    if not {_WORKBOOK, _RELATIONSHIPS} <= set(archive.namelist()):
        return False
    if sum(each.file_size for each in parts) > _LARGEST_BYTES:
        return False
    for part in parts:
        if part.filename.startswith("xl/"):
            for piece in _pieces(archive, part.filename):
                if any(sign in piece for sign in _UNUSUAL_XML) or _FAR_OR_UNUSUAL_CELL.search(piece):
                    return False
    return True


def number_formats(archive: zipfile.ZipFile, title: str) -> dict[str, str]:
    """Returns the format of each cell in a compact workbook's sheet that has a fixed number of digits, by its name."""
    formats = _fixed_formats(archive)
    if not formats:
        return {}
    styles = "|".join(formats).encode()
    styled_number = re.compile(rb'<c r="(\w+)"(?![^>]* t="(?:s|inlineStr)")[^>]* s="(%b)"[^>]*(?<!/)>' % styles)
    return {
        name.decode(): formats[style.decode()]
        for piece in _pieces(archive, _sheet_part(archive, title))
        for name, style in styled_number.findall(piece)
    }


def _fixed_formats(archive: zipfile.ZipFile) -> dict[str, str]:
    """Returns the formats that fix the number of digits, by the numbers of the styles that have them."""
    if _STYLES not in archive.namelist():
        return {}
    styles = _parsed(archive, _STYLES)
    own = {each.get("numFmtId"): each.get("formatCode", "") for each in styles.iterfind("{*}numFmts/{*}numFmt")}
    keys = [each.get("numFmtId", "") for each in styles.iterfind("{*}cellXfs/{*}xf")]
    codes = [own.get(key, _BUILT_IN_FORMATS.get(key, "")) for key in keys]
    return {str(number): code for number, code in enumerate(codes) if FIXED_DIGITS_FORMAT.fullmatch(code)}


def _sheet_part(archive: zipfile.ZipFile, title: str) -> str:
    sheets = {each.get("name"): each for each in _parsed(archive, _WORKBOOK).iterfind("{*}sheets/{*}sheet")}
    attributes = {key.rpartition("}")[2]: value for key, value in sheets[title].items()}
    targets = {each.get("Id"): each.get("Target", "") for each in _parsed(archive, _RELATIONSHIPS)}
    target = targets[attributes["id"]]
    return target.removeprefix("/") if target.startswith("/") else f"xl/{target}"


def _parsed(archive: zipfile.ZipFile, name: str) -> Element:
    return fromstring(archive.read(name))  # A compact workbook declares no entities.


def _pieces(archive: zipfile.ZipFile, name: str) -> Iterator[bytes]:
    """Yields a part's content in pieces, none of which ends inside a tag."""
    unfinished = b""
    with archive.open(name) as part:
        while chunk := part.read(_CHUNK_BYTES):
            whole, bracket, rest = chunk.rpartition(b">")
            if bracket:
                yield unfinished + whole + bracket
                unfinished = b""
            unfinished += rest
