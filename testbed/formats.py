"""Pairs written in each format as that format's usual tools write them, with the columns twi and english."""

import bz2
import csv
import gzip
import io
import json
import lzma
import tarfile
import zipfile
from xml.sax.saxutils import escape

import openpyxl
import pyarrow
import pyarrow.parquet
import xlwt


def table(pairs):
    return [("twi", "english"), *pairs]


def records(pairs):
    return [{"twi": twi, "english": english} for twi, english in pairs]


def delimited(pairs, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(table(pairs))
    return text.getvalue().encode()


def workbook(sheets, number_formats=None):
    book, output = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cell, number_format in (number_formats or {}).items() if len(rows) > 1 else ():
            sheet[cell].number_format = number_format
    book.save(output)
    return output.getvalue()


def old_workbook(sheets, number_formats=None):
    """An .xls file. `number_formats` are by cell, as for `workbook`."""
    book, output = xlwt.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.add_sheet(title)
        for row, cells in enumerate(rows):
            for column, cell in enumerate(cells):
                number_format = (number_formats or {}).get(f"{chr(ord('A') + column)}{row + 1}")
                style = xlwt.easyxf(num_format_str=number_format) if number_format else xlwt.Style.default_style
                sheet.write(row, column, cell, style)
    book.save(output)
    return output.getvalue()


def open_document(sheets):
    """An .ods file. A cell is text, or the bytes of its XML."""

    def cell_xml(cell):
        if isinstance(cell, bytes):
            return cell.decode()
        lines = "".join(f"<text:p>{escape(line)}</text:p>" for line in cell.split("\n"))
        return f'<table:table-cell office:value-type="string">{lines}</table:table-cell>'

    def table_xml(title, rows):
        body = "".join(f"<table:table-row>{''.join(map(cell_xml, row))}</table:table-row>" for row in rows)
        rest = '<table:table-cell table:number-columns-repeated="16384"/>'
        rest = f'<table:table-row table:number-rows-repeated="1048000">{rest}</table:table-row>'
        return f'<table:table table:name="{title}">{body}{rest}</table:table>'

    names = ("office", "table", "text")
    namespaces = " ".join(f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"' for name in names)
    tables = "".join(table_xml(title, rows) for title, rows in sheets.items())
    body = f"<office:body><office:spreadsheet>{tables}</office:spreadsheet></office:body>"
    content = f"<office:document-content {namespaces}>{body}</office:document-content>"
    return zipped({"mimetype": "application/vnd.oasis.opendocument.spreadsheet", "content.xml": content})


def parquet(rows):
    output = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), output)
    return output.getvalue()


def tmx(pairs):
    units = "\n".join(
        f'<tu><tuv xml:lang="english-GB"><seg>{escape(english)}</seg></tuv>'
        f'<tuv xml:lang="twi"><seg>{escape(twi)}</seg></tuv></tu>'
        for twi, english in pairs
    )
    prologue = '<?xml version="1.0" encoding="UTF-8"?>\n<!DOCTYPE tmx SYSTEM "tmx14.dtd">\n'
    return f'{prologue}<tmx><header srclang="twi"/><body>\n{units}\n</body></tmx>'.encode()


def zipped(members):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return output.getvalue()


def tarred(members, compression="gz"):
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode=f"w:{compression}") as archive:
        for name, content in members.items():
            entry, content = tarfile.TarInfo(name), content if isinstance(content, bytes) else content.encode()
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return output.getvalue()


WRITERS = {
    "a.csv": lambda pairs: delimited(pairs, ","),
    "a.tsv": lambda pairs: delimited(pairs, "\t"),
    "a.xlsx": lambda pairs: workbook({"pairs": table(pairs)}),
    "a.ods": lambda pairs: open_document({"pairs": table(pairs)}),
    "a.jsonl": lambda pairs: "\n".join(map(json.dumps, records(pairs))).encode(),
    "list.json": lambda pairs: json.dumps(records(pairs)).encode(),
    "wrapped.json": lambda pairs: json.dumps({"name": "a", "data": records(pairs)}, indent=2).encode(),
    "a.parquet": lambda pairs: parquet([{"id": 1, "translation": each} for each in records(pairs)]),
    "a.tmx": tmx,
}
PACKINGS = {
    "{}.gz": lambda _, content: gzip.compress(content),
    "{}.bz2": lambda _, content: bz2.compress(content),
    "{}.xz": lambda _, content: lzma.compress(content),
    "{}.zip": lambda name, content: zipped({f"a/{name}": content, "a/_about.txt": "", f"__MACOSX/a/._{name}": ""}),
    "{}.tar": lambda name, content: tarred({"./LICENSE": "", f"./{name}": content}, ""),
    "{}.tar.gz": lambda name, content: tarred({f"{name}.gz": gzip.compress(content)}),
}
