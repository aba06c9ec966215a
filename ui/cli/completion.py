"""Shell completion for the names of runs and recipes. These functions are given to click as `shell_complete`."""

import click
from click.shell_completion import CompletionItem

from lrmt import api


def complete_run(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    try:
        runs = api.runs()
    except api.LrmtError:  # An error from a database that is down must not spill into the command line.
        return []
    return [CompletionItem(each["run"], help=each["state"]) for each in runs if each["run"].startswith(typed)]


def complete_recipe(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    built_in = [CompletionItem(each["name"]) for each in api.recipes() if each["name"].startswith(typed)]
    if built_in and typed:
        return built_in
    return [*built_in, CompletionItem(typed, type="file")]
