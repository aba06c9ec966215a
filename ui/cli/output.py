"""Printing for people and for scripts. Results go to standard output, everything else to standard error."""

import json
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import click

from lrmt.jobs.core.redaction import escape_controls
from lrmt.ui.cli.streams import HEADING_MARK

_BAR_WIDTH = 16
_LAYOUT_CHARACTERS = str.maketrans({"\n": r"\n", "\t": r"\t", "\u2028": r"\u2028", "\u2029": r"\u2029"})

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")


def print_result(text: str) -> None:
    """Prints to standard output. click.echo would silently delete some escape codes, which the user needs to see."""
    print(text, flush=True)


def print_json(value: object) -> None:
    print_result(json.dumps(value, ensure_ascii=False))


def report(value: Any, for_people: Callable[[Any], str], as_json: bool) -> None:
    """Prints a value as JSON, or as the text that `for_people` makes of it."""
    if as_json:
        print_json(value)
    else:
        print_result(for_people(value))


def tell(message: str) -> None:
    """Prints a message to standard error."""
    print(message, file=sys.stderr, flush=True)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], numeric: Collection[str] = ()) -> str:
    """Returns the rows in aligned columns. Nothing is wrapped or cut, so ids and paths can be copied whole."""
    lines = [list(headings), *([visible(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    pattern = "  ".join(
        f"{{:{'>' if name in numeric else '<'}{width}}}" for name, width in zip(headings, widths, strict=True)
    )
    text = [pattern.format(*line).rstrip() for line in lines]
    return "\n".join([HEADING_MARK + text[0], *text[1:]])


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
