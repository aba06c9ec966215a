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


recipe_options = stacked(
    click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Override a key; the value is YAML."),
    click.option("--priority", type=int, default=0, help="Up to 1000; higher runs sooner. The default is 0."),
)
name_option = click.option("--name", help="What to call the run. Commands take a name for its newest run.")
direction_options = stacked(
    click.option("--from", "source", metavar="LANGUAGE", help="The language to translate from."),
    click.option("--to", "target", metavar="LANGUAGE", help="The language to translate into."),
    click.option("--backward", is_flag=True, default=None, help="From the target language, if both ways were trained."),
)


def text_options(about_columns: str) -> Decorator:
    return stacked(
        click.option("--columns", metavar="SOURCE,TARGET", callback=comma_separated, help=about_columns),
        click.option("--encoding", default="utf-8", help="For a file that is not UTF-8 and has no byte-order mark."),
    )
