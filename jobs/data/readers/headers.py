"""Finding a table's header among its first rows, in delimited text and workbooks alike."""

import re
from collections.abc import Sequence

from lrmt.jobs.data.readers.columns import ColumnSpec, column_key

HEADER_SEARCH_ROWS = 50
_USUAL_HEADINGS = {"source", "target", "src", "tgt", "trg", "text", "label", "translation", "sentence", "id"}
_USUAL_HEADINGS |= {"front", "back", "original", "input", "output"}
_SURE_HEADINGS = {"english", "eng", "id", "source"}
_LONGEST_HEADING_WORDS = 3


def find_header(rows: list[list[str]], wanted: ColumnSpec) -> int | None:
    """The row that names most of the wanted columns; else the first with two cells, unless that is a title."""
    widths = list(map(_width, rows))
    wide = [index for index, width in enumerate(widths) if width >= 2]
    if not wide:  # recordings without transcripts need only one column
        return next((index for index, width in enumerate(widths) if width and wanted.holds_audio), None)
    named = {index: len(wanted.names & set(map(column_key, rows[index]))) for index in wide}
    if any(named.values()):
        return max(wide, key=named.__getitem__)
    headers = (index for index in wide[1:3] if _looks_like_header(rows[index], by_codes=False))
    return next((index for index in headers if _is_title(rows[wide[0]], rows[index])), wide[0])


def _is_title(first: list[str], header: list[str]) -> bool:
    """A row above what looks like a header, unless it looks at least as much like one."""
    return not _looks_like_header(first) or len(" ".join(first[:2]).split()) > len(" ".join(header[:2]).split())


def decide_header(rows: list[list[str]], index: int, wanted: ColumnSpec, usually: bool, place: object) -> bool:
    """Whether a table's first row names its columns. Where that is a judgement, the user is told."""
    if wanted.header is not None or wanted.names:
        return wanted.header is not False
    cells = rows[index]
    is_header = usually or _looks_like_header(cells)
    if is_header:
        is_clear = _looks_like_header(cells, by_codes=usually) and all(_width(row) < 2 for row in rows[:index])
    else:
        is_clear = any(cell.rstrip().endswith((".", "?", "!")) for cell in cells[:2])
    if not is_clear:
        taken, otherwise = ("the header", "false") if is_header else ("a pair", "true")
        shown = " | ".join(cell.strip()[:30] for cell in cells[:2])
        remark = f"line {index + 1} ({shown}) was read as {taken}. If it is not, set `header: {otherwise}`."
        wanted.remarks.append(f"{place}: {remark}")
    return is_header


def _looks_like_header(cells: Sequence[str], by_codes: bool = True) -> bool:
    """Do the first two cells name languages, or have usual headings? Codes are weak evidence: `me` and `my` are two."""
    from iso639 import Lang, is_language

    def is_heading(word: str) -> bool:
        # Thousands of small languages have names such as Day and One.
        return word in _USUAL_HEADINGS or (is_language(word.title(), "name") and bool(Lang(word.title()).pt2t))

    def names_a_column(cell: str) -> bool:
        words = re.split(r"[\s_()-]+", cell.strip("()"))
        if len(words) > _LONGEST_HEADING_WORDS or not all(map(str.isalnum, words)):
            return False
        is_code = by_codes and " " not in cell and is_language(words[0], ("pt1", "pt2t", "pt2b"))
        return is_code or any(map(is_heading, words))

    first_two = [column_key(cell) for cell in cells if cell.strip()][:2]
    return all(map(names_a_column, first_two)) or not _SURE_HEADINGS.isdisjoint(first_two)


def _width(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)
