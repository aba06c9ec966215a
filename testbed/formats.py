"""Pairs written in each format by that format's usual library, with the columns twi and english."""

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
