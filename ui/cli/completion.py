"""Shell completion for the names of runs and recipes."""

from contextlib import suppress

import click
from click.shell_completion import CompletionItem

from lrmt import api


def add_completion(command: click.Command) -> None:
    for parameter in command.params:
        if complete := _BY_NAME.get(parameter.name or ""):
            parameter._custom_shell_complete = complete
    for inner in command.commands.values() if isinstance(command, click.Group) else ():
        add_completion(inner)


def _runs(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    with suppress(api.LrmtError):  # a database that is down must not spill into the command line
        return [CompletionItem(each["run"], help=each["state"]) for each in api.runs() if each["run"].startswith(typed)]
    return []


def _recipes(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    built_in = [CompletionItem(each["name"]) for each in api.recipes() if each["name"].startswith(typed)]
    return built_in if built_in and typed else [*built_in, CompletionItem(typed, type="file")]


_BY_NAME = {"run": _runs, "first": _runs, "second": _runs, "recipe": _recipes}
