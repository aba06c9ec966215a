"""Commands that read the run database."""

import sys
import time
from contextlib import suppress
from typing import Any

import click

from lrmt import api
from lrmt.api.context import watch_home
from lrmt.ui.cli import queue_views, views
from lrmt.ui.cli.completion import complete_run
from lrmt.ui.cli.live import redrawn
from lrmt.ui.cli.output import json_option, print_json, report, verbose_option
from lrmt.ui.cli.streams import terminal_behind
from lrmt.ui.cli.sweep_commands import sweep_with_runs


@click.command()
@click.option("--watch", is_flag=True, help="Refresh every second, until Ctrl-C.")
@json_option
def status(watch: bool, as_json: bool) -> None:
    """Show what runs, what waits and why, and the schedules.

    \b
    Example: lrmt-jobs status --watch
    """
    home = watch_home()
    with suppress(KeyboardInterrupt):
        if watch and not as_json and (terminal := terminal_behind(sys.stdout)):
            with redrawn(terminal) as draw:
                while True:
                    draw(queue_views.status_screen(api.status()))
                    time.sleep(1)
                    home.require_present()
        while True:
            report(api.status(), queue_views.status_screen, as_json)
            if not watch:
                return
            time.sleep(1)
            home.require_present()


@click.command()
@click.argument("run", shell_complete=complete_run)
@click.option("--follow", "-f", is_flag=True, help="Keep printing until the run ends.")
@json_option
def logs(run: str, follow: bool, as_json: bool) -> None:
    """Print a run's log.

    \b
    Example: lrmt-jobs logs demo-3f9a2c --follow
    """
    if as_json and not follow:
        print_json([{"line": line} for line in api.logs(run)])
        return
    for line in api.logs(run, follow):
        report({"line": line}, lambda entry: entry["line"], as_json, is_data=True)


@click.command()
@json_option
def runs(as_json: bool) -> None:
    """List all runs, oldest first.

    \b
    Example: lrmt-jobs runs --json
    """
    report(api.runs(), views.runs_table, as_json)


@click.command()
@click.argument("run", shell_complete=complete_run)
@verbose_option
@json_option
def show(run: str, verbose: bool, as_json: bool) -> None:
    """Show a run's verdict, scores, data and steps. Or show a sweep.

    \b
    Example: lrmt-jobs show demo-3f9a2c
    """
    if api.is_sweep(run):
        report(api.show_sweep(run), sweep_with_runs, as_json)
        return

    def describe(record: dict[str, Any]) -> str:
        its_own = [record["run"]]
        return views.run_page(record, api.results(its_own), api.failed_evaluations(its_own), verbose)

    report(api.show(run), describe, as_json)


COMMANDS = [status, logs, runs, show]
