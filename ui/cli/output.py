"""Printing for people and for scripts. Results go to standard output, everything else to standard error."""

import json
import sys
from collections.abc import Callable
from typing import Any

import click

from lrmt.ui.cli.layout import fitted
from lrmt.ui.cli.streams import terminal_behind

verbose_option = click.option("--verbose", "-v", is_flag=True, help="Also show settings, hashes and signatures.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")


def print_result(text: str) -> None:
    """Prints to standard output. click.echo would silently delete some escape codes, which the user needs to see."""
    print(text, flush=True)


def print_page(text: str) -> None:
    """Prints text for people to standard output, fitted to its width."""
    print_result(fitted(text))


def print_json(value: object) -> None:
    print_result(json.dumps(value, ensure_ascii=False))


def report(value: Any, for_people: Callable[[Any], str], as_json: bool, is_data: bool = False) -> None:
    """Prints a value as JSON, or as the text that `for_people` makes of it. Text that `is_data` is never wrapped."""
    if as_json:
        print_json(value)
    elif is_data:
        print_result(for_people(value))
    else:
        print_page(for_people(value))


def tell(message: str) -> None:
    """Prints a message to standard error. It is wrapped only on a terminal, since a log is searched line by line."""
    print(fitted(message) if terminal_behind(sys.stderr) else message, file=sys.stderr, flush=True)
