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
    """Not click.echo, which would silently delete some escape codes where the user needs to see that they are there."""
    print(text, flush=True)


def print_json(value: object) -> None:
    print_result(json.dumps(value, ensure_ascii=False))


def report(value: Any, for_people: Callable[[Any], str], as_json: bool) -> None:
    if as_json:
        print_json(value)
    else:
        print_result(for_people(value))


def tell(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], numeric: Collection[str] = ()) -> str:
    """Aligned columns. Nothing is wrapped or cut, so ids and paths can be copied whole."""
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
    """A user's text as one line, and as wide as it will be printed, for a table or a list."""
    if text.isprintable():
        return text
    return escape_controls(text).translate(_LAYOUT_CHARACTERS)


def sections(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
