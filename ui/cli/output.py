"""Printing for people and for scripts. Results go to standard output, everything else to standard error."""

import json
import unicodedata
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import click

_BAR_WIDTH = 16

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")


def print_json(value: object) -> None:
    click.echo(json.dumps(value, ensure_ascii=False))


def report(value: Any, for_people: Callable[[Any], str], as_json: bool) -> None:
    if as_json:
        print_json(value)
    else:
        click.echo(for_people(value))


def tell(message: str) -> None:
    click.echo(message, err=True)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], numeric: Collection[str] = ()) -> str:
    """Aligned columns. Nothing is wrapped or cut, so ids and paths can be copied whole."""
    lines = [list(headings), *([visible(str(cell)) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    pattern = "  ".join(
        f"{{:{'>' if name in numeric else '<'}{width}}}" for name, width in zip(headings, widths, strict=True)
    )
    text = [pattern.format(*line).rstrip() for line in lines]
    return "\n".join([click.style(text[0], bold=True), *text[1:]])


def bar(fraction: float) -> str:
    return f"{'━' * int(fraction * _BAR_WIDTH):·<{_BAR_WIDTH}} {int(fraction * 100):3d}%"


def visible(text: str) -> str:
    """Control characters in a user's file, or in a model's output, must not reach the terminal."""
    if text.isprintable():
        return text
    hidden = ("Cc", "Zl", "Zp")
    return "".join(ascii(each)[1:-1] if unicodedata.category(each) in hidden else each for each in text)


def sections(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))
