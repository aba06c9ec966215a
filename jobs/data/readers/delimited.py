"""The reader of delimited text: CSV and TSV as spreadsheets and people write them, and Anki's exports."""

import csv
import html
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from operator import itemgetter
from statistics import mode
from typing import Any, NamedTuple

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.readers.columns import (
    HEADER_SEARCH_ROWS,
    ColumnSpec,
    Row,
    count_named_columns,
    decide_header,
    find_header,
)
from lrmt.jobs.data.readers.registry import register_reader
from lrmt.jobs.data.readers.streams import MAX_LINE_CHARACTERS, File
from lrmt.jobs.data.readers.verse_ranges import with_ranges_joined

DELIMITERS = {"tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|"}
_ANKI_DELIMITERS = DELIMITERS | {"colon": ":", "space": " "}
_QUOTING_SAMPLE_LINES = 200_000
_DOUBLED_QUOTE = re.compile(r'[^\t"]""|""[^\t"\n]')
_NEEDLESS_QUOTES = re.compile(r'(?:^|\t)"[^",;\t\n]+"(?:\t|$)')  # around a cell that no spreadsheet would quote
_ANKI_SETTING = re.compile(r"#(separator|html|tags|columns|notetype|deck|(?:guid|notetype|deck|tags) column):(.*)\n?")
# The group matches the markup that separates words. Other tags may stand inside a word.
_ANKI_MARKUP = re.compile(r"(</?(?:br|div|p|li)\b[^<>]*>|\[sound:[^][]*\])|</?[a-zA-Z][^<>]*>")

csv.field_size_limit(MAX_LINE_CHARACTERS)


class _Layout(NamedTuple):
    delimiter: str
    header: list[str]  # the columns' names, or their numbers if the file has no header
    start: int  # the number of lines before the first pair
    has_header: bool
    has_markup: bool = False


@register_reader(".csv", ".tsv")
def read_delimited(file: File, spec: ColumnSpec) -> Iterator[Row]:
    """Returns the rows of a table whose delimiter, header and quoting are worked out from its first lines."""
    lines = file.lines(with_endings=True)
    opening = list(islice(lines, HEADER_SEARCH_ROWS))
    layout = _anki_layout(opening, file) or _guess_layout(opening, spec, file)
    rows = _read_body(chain(opening[layout.start :], lines), layout, spec, file)
    if layout.has_markup:
        return ((line, _without_markup(source), _without_markup(target), *rest) for line, source, target, *rest in rows)
    return with_ranges_joined(rows, spec)


def _guess_layout(opening: list[str], spec: ColumnSpec, file: File) -> _Layout:
    delimiter = max(DELIMITERS.values(), key=lambda each: _delimiter_score(opening, each, spec))
    rows = split_leniently(opening, delimiter)
    index = find_header(rows, spec)
    if index is None:
        raise InputError(
            f"{file} has no header with two columns. Give a table with a header row, "
            "or two aligned files as `from: [source.txt, target.txt]`."
        )
    # Published lists of tab-separated pairs often have no header.
    usually_has_header = delimiter != "\t" or file.suffix == ".csv"
    if decide_header(rows, index, spec, usually_has_header, file):
        return _Layout(delimiter, rows[index], start=index + 1, has_header=True)
    return _Layout(delimiter, _column_numbers(_usual_width(rows)), start=0, has_header=False)


def _delimiter_score(opening: list[str], delimiter: str, spec: ColumnSpec) -> tuple[int, int]:
    """Returns how many named columns the delimiter finds and, to break ties, how many rows then fit the header."""
    rows = split_leniently(opening, delimiter)
    index = find_header(rows, spec)
    if index is None:
        return -1, 0
    fitting_rows = [row for row in rows if 2 <= len(row) <= len(rows[index])]
    return count_named_columns(rows[index], spec), len(fitting_rows)


def _usual_width(rows: Iterable[list[str]]) -> int:
    return mode([len(row) for row in rows if len(row) > 1] or [2])


def _column_numbers(width: int) -> list[str]:
    return [str(number) for number in range(1, width + 1)]


def _anki_layout(opening: list[str], file: File) -> _Layout | None:
    """Anki's "Notes in Plain Text" start with lines of settings. Returns None for a file that does not."""
    settings: dict[str, str] = {}
    start = 0
    for line in opening:
        setting = _ANKI_SETTING.fullmatch(line)
        if not setting:
            break
        settings[setting[1]] = setting[2]
        start += 1
    if not settings:
        return None
    separator = settings.get("separator", "tab")
    delimiter = _ANKI_DELIMITERS.get(separator.lower(), separator)
    if len(delimiter) != 1:
        raise InputError(f"{file}: unknown separator '{separator}'; export it with tabs")
    header = _column_numbers(max(map(len, split_leniently(opening[start:], delimiter)), default=2))
    if "columns" in settings:
        header = settings["columns"].split(delimiter)
    # Columns such as the deck and the tags are not fields of the note. Without a name, they are never chosen.
    not_fields = {number.strip() for name, number in settings.items() if name.endswith(" column")}
    header = ["" if str(number) in not_fields else name for number, name in enumerate(header, 1)]
    return _Layout(delimiter, header, start, has_header=False, has_markup=settings.get("html") == "true")


def _without_markup(cell: str) -> str:
    return html.unescape(_ANKI_MARKUP.sub(lambda tag: " " if tag[1] else "", cell))


def _read_body(lines: Iterator[str], layout: _Layout, spec: ColumnSpec, file: File) -> Iterator[Row]:
    """Yields the rows that follow the header, without blank rows or repeats of the header."""
    delimiter = layout.delimiter
    width = len(layout.header)
    repeated_header = layout.header if layout.has_header else None

    sample = list(islice(lines, _QUOTING_SAMPLE_LINES if delimiter == "\t" else HEADER_SEARCH_ROWS))
    first_rows = split_leniently(sample[:HEADER_SEARCH_ROWS], delimiter)
    positions = spec.positions(layout.header, file, [row for row in first_rows if row != repeated_header])
    pick_cells = itemgetter(*positions)
    quoted = spec.quoted
    if quoted is None:
        quoted = delimiter != "\t" or _is_quoted_tsv(sample, layout, spec, file)
    quotes_may_be_text = delimiter == "\t" and not spec.quoted
    usual_width = _usual_width(first_rows)

    rows = _csv_reader(chain(sample, lines), delimiter, quoted)
    line = first_line = layout.start + 1
    try:
        for row in rows:
            if len(row) > width:
                # A stray separator can push part of a sentence into a column that is not read, and leave only a blank
                # cell past the last one. So in an unusually long row, every cell after those that are read is suspect.
                first_suspect = max(positions) + 1 if len(row) > usual_width else width
                if "".join(row[first_suspect:]).strip():
                    raise InputError(
                        f"{file}, line {line}: {len(row)} cells in a table of {width} columns. "
                        f"Put double quotes around a cell that holds {delimiter!r}."
                    )
            elif len(row) < width:
                row += [""] * (width - len(row))
            next_line = first_line + rows.line_num
            if next_line > line + 1 and quotes_may_be_text and swallowed_tabs(row, width):
                raise csv.Error(f"a cell runs on to line {next_line - 1}")
            cells = pick_cells(row)
            if row != repeated_header and (cells[0] or "".join(row).strip()):
                yield line, *cells
            line = next_line
    except csv.Error as error:
        raise InputError(
            f"{file}, line {line}: unbalanced double quotes ({error}). Put quotes around the whole cell, and write a "
            'quote inside it as "". If all quotes are text, set `quoted: false`.'
        ) from None


def _csv_reader(lines: Iterable[str], delimiter: str, quoted: bool) -> Any:
    quote = '"' if quoted else None
    return csv.reader(lines, delimiter=delimiter, quotechar=quote, strict=True, skipinitialspace=delimiter != " ")


def split_leniently(lines: list[str], delimiter: str) -> list[list[str]]:
    """Splits each line into cells on its own, whatever is wrong with its quotes."""
    rows = []
    for line in lines:
        text = line.rstrip("\n")
        row = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True), [])
        if delimiter == "\t" and len(row) < 2:  # An opening quote may have swallowed the tabs.
            row = text.split("\t")
        rows.append(row)
    return rows


def swallowed_tabs(row: list[str], width: int) -> bool:
    """Returns whether a cell began with a quote that was only text, and so ran on over the tabs that followed.

    The sign is a cell with a tab in it that also has a line break, or that leaves its row short of cells.
    """
    return any("\t" in cell and ("\n" in cell or len(row) < width) for cell in row)


def _is_quoted_tsv(lines: list[str], layout: _Layout, spec: ColumnSpec, file: File) -> bool:
    """Returns whether double quotes in this TSV file are syntax and not text.

    Spreadsheets quote the cells that need it, while most other tools write quotes as ordinary text.
    """
    with_quotes = [line for line in lines if '"' in line]
    if not with_quotes:
        return True  # So far it makes no difference. Further on, quotes that are text would stop the reading.
    rows = _csv_reader(lines, "\t", quoted=True)
    try:
        parses = not any(swallowed_tabs(row, len(layout.header)) for row in rows)
    except csv.Error:
        parses = len(lines) == _QUOTING_SAMPLE_LINES == rows.line_num  # The sample only ends inside a quoted cell.
    has_doubled_quotes = any(_DOUBLED_QUOTE.search(line) for line in with_quotes)
    if not parses:
        if has_doubled_quotes:
            cause = f"line {layout.start + rows.line_num} does not read otherwise"
            spec.warnings.append(
                f"{file}: quotes were read as text, since {cause}. If they are not, set `quoted: true`."
            )
        return False
    quotes_every_line = all('"' in line or not line.strip() for line in lines)  # as R and pandas can write
    return has_doubled_quotes or quotes_every_line or not any(map(_NEEDLESS_QUOTES.search, with_quotes))
