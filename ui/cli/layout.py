"""Laying text out for a terminal: tables and paragraphs that fit its width, with nothing cut off."""

import re
import shutil
import sys
from collections.abc import Collection, Iterable, Sequence

from lrmt.jobs.core.redaction import escape_controls
from lrmt.ui.cli.streams import HEADING_MARK, terminal_behind

_USUAL_WIDTH = 80
_WIDEST = 120
_NARROWEST = 40
_BAR_WIDTH = 10
_LAYOUT_CHARACTERS = str.maketrans({"\n": r"\n", "\t": r"\t", "\u2028": r"\u2028", "\u2029": r"\u2029"})
_GAP = "  "
# A line's indent, with any label that two spaces set off, such as `    source  `.
_LEAD = re.compile(r" +\S{1,12} {2,}| *")
_QUOTED_COMMAND = re.compile(r"`[^`]*`")
_KEPT_SPACE = "\N{NO-BREAK SPACE}"


def page_width() -> int:
    """Returns the terminal's width, within reason, or 80 if the results do not go to one."""
    if sys.stdout is None or not terminal_behind(sys.stdout):
        return _USUAL_WIDTH
    return min(_WIDEST, max(_NARROWEST, shutil.get_terminal_size().columns))


def fitted(text: str) -> str:
    """Wraps each line that is too wide. A path or a command is never broken, so that it can be copied."""
    width = page_width()
    return "\n".join(_wrapped(line, width) for line in text.split("\n"))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], numeric: Collection[str] = ()) -> str:
    """Returns the rows in aligned columns. Any last columns that do not fit go on a line under each row."""
    cells = [[visible(str(cell)) for cell in row] for row in rows]
    widths = [max(map(_width_of, column)) for column in zip(headings, *cells, strict=True)]
    beside, room = len(headings), page_width()
    while beside > 1 and sum(widths[:beside]) + len(_GAP) * (beside - 1) > room:
        beside -= 1

    def aligned(row: Sequence[str]) -> str:
        padded = []
        for cell, heading, width in zip(row[:beside], headings, widths, strict=False):
            padding = " " * (width - _width_of(cell))
            padded.append(padding + cell if heading in numeric else cell + padding)
        return _GAP.join(padded)

    lines = [HEADING_MARK + aligned(headings).rstrip()]
    for row in cells:
        line = aligned(row)
        left_over = zip(headings[beside:], row[beside:], strict=True)
        rest = "; ".join(f"{name}: {cell}" if name else cell for name, cell in left_over if cell)
        if _width_of(line + _GAP + rest) <= room or not rest:
            lines.append((line + _GAP + rest).rstrip())
        else:
            lines += [line.rstrip(), "    " + rest]
    return "\n".join(lines)


def bar(fraction: float) -> str:
    return f"{'━' * int(fraction * _BAR_WIDTH):·<{_BAR_WIDTH}} {int(fraction * 100):3d}%"


def visible(text: str) -> str:
    """Returns a user's text as one line with its control characters spelled out, so that its width is known."""
    if text.isprintable():
        return text
    return escape_controls(text).translate(_LAYOUT_CHARACTERS)


def sections(*parts: str) -> str:
    """Joins the parts that are not empty, with a blank line between them."""
    return "\n\n".join(filter(None, parts))


def listing(title: str, lines: Sequence[str]) -> str:
    return "\n  ".join([f"{title}:", *lines]) if lines else ""


def _width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    from wcwidth import width  # It is slow to import, and most tables do without it.

    return width(text)


def _wrapped(line: str, width: int) -> str:
    if line.startswith(HEADING_MARK) or line.lstrip().startswith("lrmt-jobs "):
        return line
    line = escape_controls(line)
    if _width_of(line) <= width:
        return line
    from wcwidth import wrap

    lead = match[0] if (match := _LEAD.match(line)) else ""
    indent = " " * len(lead)
    if lead.isspace():  # It is an item of a list, whose further lines must not look like items.
        indent += _GAP

    def unbroken(command: re.Match[str]) -> str:
        return command[0].replace(" ", _KEPT_SPACE) if len(command[0]) < width - len(indent) else command[0]

    text = _QUOTED_COMMAND.sub(unbroken, line[len(lead) :])
    is_path = any(word.startswith("/") and len(word) > width - len(indent) for word in text.split())
    lines = wrap(
        text,
        width,
        initial_indent=lead,
        subsequent_indent=indent,
        line_break="ascii",
        break_on_hyphens=False,
        break_long_words=not is_path,
    )
    return "\n".join(lines).replace(_KEPT_SPACE, " ")
