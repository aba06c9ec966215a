"""A column of a CSV or TSV file. Its translations go into a column of their own, and no other cell is rewritten."""

import codecs
import csv
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.core.formulas import not_a_formula
from lrmt.jobs.data.readers.columns import HEADER_SEARCH_ROWS
from lrmt.jobs.data.readers.delimited import DELIMITERS, split_leniently, swallowed_tabs
from lrmt.jobs.documents.formats.document import Document, line_end, without_line_end
from lrmt.jobs.documents.formats.tables import find_columns, new_heading, no_such_column


class _Row(NamedTuple):
    cells: list[str]
    written: list[str]  # These are the cells as they stand in the file, with any quotes.
    ending: str
    line: int


def rewrite(document: Document) -> bytes:
    text = document.text()
    lines = text.lines
    delimiter = _delimiter(lines, document)
    rows, is_quoted = _read(lines, delimiter, document.name)
    opening = [row.cells for row in rows[:HEADER_SEARCH_ROWS]]
    columns = find_columns(opening, document)
    if columns is None:
        raise no_such_column([opening], document)
    heading, *body = rows[columns.heading_row :]
    target = len(heading.cells) if columns.target is None else columns.target

    def write(row: _Row, cell: str) -> None:
        row.written.extend([""] * (target + 1 - len(row.written)))
        row.written[target] = _as_written(cell, delimiter, is_quoted)

    if columns.target is None:
        write(heading, new_heading(heading.cells[columns.source], document))
    for row in body:
        if "".join(row.cells[len(heading.cells) :]).strip():
            raise InputError(
                f"{document.name}, line {row.line}: {len(row.cells)} cells in a table of {len(heading.cells)} columns. "
                f"Put double quotes around a cell that holds {delimiter!r}."
            )
        source, existing = ("".join(row.cells[index : index + 1]) for index in (columns.source, target))
        if existing.strip():
            document.kept += 1
        elif source.strip():
            write(row, document.translate_text(source))
        elif row.cells and columns.target is None:
            write(row, "")
    written = text.encode("".join(delimiter.join(row.written) + row.ending for row in rows))
    # A file in an older encoding probably comes from Excel, which knows UTF-8 only by its byte-order mark.
    return written if text.codec.startswith("utf-") else codecs.BOM_UTF8 + written


def _delimiter(lines: list[str], document: Document) -> str:
    """Returns the delimiter that finds the column or, of several that do, the one that most rows agree with."""
    opening = [without_line_end(line) for line in lines[:HEADER_SEARCH_ROWS]]
    usual = "\t" if document.name.lower().endswith(".tsv") else ","

    def score(delimiter: str) -> tuple[bool, bool, int, bool, bool]:
        rows = split_leniently(opening, delimiter)
        columns = find_columns(rows, document)
        width = len(rows[columns.heading_row]) if columns else max(map(len, rows), default=0)
        fitting = sum(len(row) == width for row in rows)
        # A single column with unquoted commas comes from a spreadsheet that separates cells with semicolons.
        return columns is not None, width > 1, fitting, delimiter == usual, delimiter == ";"

    return max(DELIMITERS.values(), key=score)


def _read(lines: list[str], delimiter: str, name: str) -> tuple[list[_Row], bool]:
    """Returns the rows, and whether quotes are syntax. Many programs write TSV files in which they are only text."""
    rows: list[_Row] = []
    try:
        rows.extend(_quoted_rows(lines, delimiter))
    except csv.Error as error:
        if delimiter != "\t":
            line = 1 + sum(len((delimiter.join(row.written) + " ").splitlines()) for row in rows)
            raise InputError(
                f"{name}, line {line}: unbalanced double quotes ({error}). Put quotes around the whole cell, "
                'and write a quote inside it as "".'
            ) from None
    else:
        if delimiter != "\t" or not any(swallowed_tabs(row.cells, len(rows[0].cells)) for row in rows):
            return rows, True
    cells = (without_line_end(line).split("\t") if line.strip() else [] for line in lines)
    return [
        _Row(row, without_line_end(line).split("\t"), line_end(line), number)
        for number, (row, line) in enumerate(zip(cells, lines, strict=True), 1)
    ], False


def _quoted_rows(lines: list[str], delimiter: str) -> Iterator[_Row]:
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True)
    unread = iter(lines)
    done = 0
    for cells in reader:
        source = "".join(islice(unread, reader.line_num - done))
        written, start = [], 0
        for cell in cells:
            end = start
            while source.startswith(" ", end):
                end += 1
            end += len(cell) + (cell.count('"') + 2 if source.startswith('"', end) else 0)
            written.append(source[start:end])
            start = end + 1
        yield _Row(cells, written, source[len(delimiter.join(written)) :], done + 1)
        done = reader.line_num


def _as_written(text: str, delimiter: str, is_quoted: bool) -> str:
    cell = str(not_a_formula(text))
    # A spreadsheet that expects another delimiter must not find a formula in the middle of the cell either.
    if is_quoted and any(sign in cell for sign in ('"\r\n\t' if delimiter == "\t" else f'"\r\n\t,;{delimiter}')):
        return '"' + cell.replace('"', '""') + '"'
    return cell
