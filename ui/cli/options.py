"""Helpers for options that several commands share."""

from collections.abc import Callable
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def stacked(*options: Decorator) -> Decorator:
    """Returns one decorator that adds all these options to a command, in this order."""

    def add_options(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return add_options


def comma_separated(_context: object, _option: object, given: str | None) -> list[str] | None:
    return [part.strip() for part in given.split(",")] if given else None


def text_options(about_columns: str) -> Decorator:
    return stacked(
        click.option("--columns", metavar="SOURCE,TARGET", callback=comma_separated, help=about_columns),
        click.option("--encoding", default="utf-8", help="For a file that is not UTF-8 and has no byte-order mark."),
    )
