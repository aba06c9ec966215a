"""Rows of delimited text: CSV and TSV as spreadsheets and people write them, and Anki's exports."""

import csv
import html
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice, takewhile
from operator import itemgetter
from statistics import mode
from typing import TYPE_CHECKING, NamedTuple

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.readers.columns import ColumnSpec, Row, column_key
from lrmt.jobs.data.readers.headers import HEADER_SEARCH_ROWS, decide_header, find_header
from lrmt.jobs.data.readers.streams import MAX_LINE_CHARACTERS, File

if TYPE_CHECKING:
    from _csv import Reader

_DELIMITERS = {"tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|"}
_QUOTING_SAMPLE_LINES = 200_000
_DOUBLED_QUOTE = re.compile(r'[^\t"]""|""[^\t"\n]')
_NEEDLESS_QUOTES = re.compile(r'(?:^|\t)"[^",;\t\n]+"(?:\t|$)')
_ANKI_SETTING = re.compile(r"#(separator|html|tags|columns|notetype|deck|(?:guid|notetype|deck|tags) column):(.*)\n?")
_ANKI_MARKUP = re.compile(r"(</?(?:br|div|p|li)\b[^<>]*>|\[sound:[^][]*\])|</?[a-zA-Z][^<>]*>")

csv.field_size_limit(MAX_LINE_CHARACTERS)


class _Layout(NamedTuple):
    delimiter: str
    header: list[str]
    start: int  # lines before the first pair
    has_header: bool
    has_markup: bool = False


def read_table(file: File, wanted: ColumnSpec) -> Iterator[Row]:
    lines = file.lines(with_endings=True)
    opening = list(islice(lines, HEADER_SEARCH_ROWS))
    layout = _anki_layout(opening, file) or _layout(opening, wanted, file)
    rows = _read_body(chain(opening[layout.start :], lines), layout, wanted, file)
    if layout.has_markup:
        return ((line, _without_markup(source), _without_markup(target), *rest) for line, source, target, *rest in rows)
    return rows


def _layout(opening: list[str], wanted: ColumnSpec, file: File) -> _Layout:
    def fitness(delimiter: str) -> tuple[int, int]:
        rows = _loosely(opening, delimiter)
        if (index := find_header(rows, wanted)) is None:
            return -1, 0
        named = len(wanted.names & set(map(column_key, rows[index])))
        return named, sum(2 <= len(row) <= len(rows[index]) for row in rows)

    delimiter = max(_DELIMITERS.values(), key=fitness)
    rows = _loosely(opening, delimiter)
    if (index := find_header(rows, wanted)) is None:
        raise InputError(
            f"{file} has no header with two columns. Give a table with a header row, "
            "or two aligned files as `from: [source.txt, target.txt]`."
        )
    usually = delimiter != "\t" or file.suffix == ".csv"  # published lists of tab-separated pairs often have none
    if decide_header(rows, index, wanted, usually, file):
        return _Layout(delimiter, rows[index], index + 1, has_header=True)
    return _Layout(delimiter, [str(number + 1) for number in range(_usual_width(rows))], 0, has_header=False)


def _usual_width(rows: Iterable[list[str]]) -> int:
    return mode([len(row) for row in rows if len(row) > 1] or [2])


def _anki_layout(opening: list[str], file: File) -> _Layout | None:
    """Anki's "Notes in Plain Text" start with settings, and may have columns that are not fields of the note."""
    matches = [match for match in takewhile(bool, map(_ANKI_SETTING.fullmatch, opening)) if match]
    if not (settings := {match[1]: match[2] for match in matches}):
        return None
    separator = settings.get("separator", "tab")
    delimiter = (_DELIMITERS | {"colon": ":", "space": " "}).get(separator.lower(), separator)
    if len(delimiter) != 1:
        raise InputError(f"{file}: unknown separator '{separator}'; export it with tabs")
    width = max(map(len, _loosely(opening[len(matches) :], delimiter)), default=2)
    header = [str(number + 1) for number in range(width)]
    if "columns" in settings:
        header = settings["columns"].split(delimiter)
    others = {number.strip() for name, number in settings.items() if name.endswith(" column")}
    header = ["" if str(number) in others else name for number, name in enumerate(header, 1)]
    return _Layout(delimiter, header, len(matches), has_header=False, has_markup=settings.get("html") == "true")


def _without_markup(cell: str) -> str:
    return html.unescape(_ANKI_MARKUP.sub(lambda tag: " " if tag[1] else "", cell))


def _read_body(lines: Iterator[str], layout: _Layout, wanted: ColumnSpec, file: File) -> Iterator[Row]:
    delimiter, width, positions = layout.delimiter, len(layout.header), wanted.positions(layout.header, file)
    sample = list(islice(lines, _QUOTING_SAMPLE_LINES if delimiter == "\t" else HEADER_SEARCH_ROWS))
    quoted = wanted.quoted
    if quoted is None:
        quoted = delimiter != "\t" or _is_quoted_tsv(sample, layout, wanted, file)
    rows, pick = _rows(chain(sample, lines), delimiter, quoted), itemgetter(*positions)
    usual_width, unread = _usual_width(_loosely(sample[:HEADER_SEARCH_ROWS], delimiter)), max(positions) + 1
    repeated_header, first_line = layout.header if layout.has_header else None, layout.start + 1
    line = first_line
    try:
        for row in rows:
            if len(row) != width:
                # A stray separator can push a sentence into a later column, and only a blank cell past the last.
                if len(row) > width and "".join(row[unread if len(row) > usual_width else width :]).strip():
                    raise InputError(
                        f"{file}, line {line}: {len(row)} cells in a table of {width} columns. "
                        f"Put double quotes around a cell that holds {delimiter!r}."
                    )
                row += [""] * (width - len(row))
            cells, following = pick(row), first_line + rows.line_num
            if following > line + 1 and delimiter == "\t" and not wanted.quoted and _swallowed_tabs(row, width):
                raise csv.Error(f"a cell runs on to line {following - 1}")
            if row != repeated_header and (cells[0] or "".join(row).strip()):
                yield line, *cells
            line = following
    except csv.Error as error:
        raise InputError(
            f"{file}, line {line}: unbalanced double quotes ({error}). Put quotes around the whole cell, and write a "
            'quote inside it as "". If all quotes are text, set `quoted: false`.'
        ) from None


def _rows(lines: Iterable[str], delimiter: str, quoted: bool) -> "Reader":
    quote = '"' if quoted else None
    return csv.reader(lines, delimiter=delimiter, quotechar=quote, strict=True, skipinitialspace=delimiter != " ")


def _loosely(lines: list[str], delimiter: str) -> list[list[str]]:
    """Each line on its own, whatever is wrong with its quotes."""
    rows = [next(csv.reader([line.rstrip("\n")], delimiter=delimiter, skipinitialspace=True), []) for line in lines]
    if delimiter != "\t":
        return rows
    return [row if len(row) > 1 else line.rstrip("\n").split("\t") for row, line in zip(rows, lines, strict=True)]


def _swallowed_tabs(row: list[str], width: int) -> bool:
    """A cell with a tab that also has a line break, or leaves its row short, began with a quote that was only text."""
    return any("\t" in cell and ("\n" in cell or len(row) < width) for cell in row)


def _is_quoted_tsv(lines: list[str], layout: _Layout, wanted: ColumnSpec, file: File) -> bool:
    """Spreadsheets quote TSV cells that need it; most other tools write quotes as ordinary text."""
    with_quotes = [line for line in lines if '"' in line]
    if not with_quotes:
        return True  # so far it makes no difference; further on, quotes that are text would stop the read
    rows = _rows(lines, "\t", quoted=True)
    try:
        fits = not any(_swallowed_tabs(row, len(layout.header)) for row in rows)
    except csv.Error:
        fits = len(lines) == _QUOTING_SAMPLE_LINES == rows.line_num
    has_doubled = any(_DOUBLED_QUOTE.search(line) for line in with_quotes)
    if not fits and has_doubled:
        cause = f"line {layout.start + rows.line_num} does not read otherwise"
        wanted.remarks.append(f"{file}: quotes were read as text, since {cause}. If they are not, set `quoted: true`.")
    quotes_all = all('"' in line or not line.strip() for line in lines)  # as R and pandas can write
    return fits and (has_doubled or quotes_all or not any(map(_NEEDLESS_QUOTES.search, with_quotes)))
