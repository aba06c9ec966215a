"""Joins verses that a translation renders together. Verse-per-line Bibles mark the later ones with `<range>`."""

from collections.abc import Iterator, Sequence

from lrmt.jobs.data.readers.columns import LETTER_OR_DIGIT, ColumnSpec, Row

_MARK = "<range>"


def with_ranges_joined(rows: Iterator[Row], spec: ColumnSpec) -> Iterator[Row]:
    """Returns the rows, with each one that has `<range>` on a side joined to the row above, on both sides."""
    if spec.version == 1 or spec.holds_audio:
        return rows
    return _joined(rows)


def joined_verses(verses: Sequence[str]) -> str:
    """Returns the verses as one text, or "" if one is missing, since the rest is only part of a translation."""
    return " ".join(verses) if all(map(LETTER_OR_DIGIT.search, verses)) else ""


def _joined(rows: Iterator[Row]) -> Iterator[Row]:
    first = next(rows, None)
    if first is None:
        return
    later: list[Row] = []
    is_range = _continues_range(first)  # A file that starts inside a range lacks that verse's text.
    for row in rows:
        if (_MARK in row[1] or _MARK in row[2]) and _continues_range(row):  # The first test is only for speed.
            later.append(row)
            is_range = True
            continue
        if is_range:
            first = _as_one_row([first, *later])
            later = []
            is_range = False
        yield first
        first = row
    yield _as_one_row([first, *later]) if is_range else first


def _continues_range(row: Row) -> bool:
    return _MARK in (row[1].strip(), row[2].strip())


def _as_one_row(rows: Sequence[Row]) -> Row:
    line, _, _, *extras = rows[0]
    return line, _side([row[1] for row in rows]), _side([row[2] for row in rows]), *extras


def _side(cells: Sequence[str]) -> str:
    if cells[0].strip() == _MARK:
        return ""
    return joined_verses([cell for cell in cells if cell.strip() != _MARK])
