"""Commands that put work on the queue."""

import click

from lrmt import api
from lrmt.ui.cli import views
from lrmt.ui.cli.completion import complete_recipe, complete_run
from lrmt.ui.cli.options import name_option, recipe_options
from lrmt.ui.cli.output import json_option, report, tell
from lrmt.ui.cli.sweep_commands import wait_for_sweep
from lrmt.ui.cli.waiting import report_queued, wait_and_report


@click.command()
@click.argument("recipe", shell_complete=complete_recipe)
@name_option
@recipe_options
@click.option("--wait", "then_wait", is_flag=True, help="Show progress until the run ends, then its verdict.")
@click.option("--dry-run", is_flag=True, help="Check the recipe and forecast memory, disk and time; queue nothing.")
@json_option
def submit(
    recipe: str,
    overrides: tuple[str, ...],
    then_wait: bool,
    priority: int,
    name: str | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Check a built-in recipe or a YAML file, and queue it.

    \b
    Example: lrmt-jobs submit twi-direct --set phases.human.epochs=3 --wait
    """
    if dry_run:
        report({"run": None, "state": None} | api.dry_run(recipe, overrides), views.forecast_page, as_json)
        tell("The recipe is sound. Nothing was queued.")
        return
    report_queued(api.submit(recipe, overrides, priority, name), then_wait, as_json)


@click.command()
@click.argument("run", shell_complete=complete_run)
@json_option
def wait(run: str, as_json: bool) -> None:
    """Show a run's or a sweep's progress until it ends, then its scores.

    \b
    Example: lrmt-jobs wait demo-3f9a2c
    """
    if api.is_sweep(run):
        wait_for_sweep(run, as_json)
    else:
        wait_and_report(run, as_json)


@click.command()
@json_option
def doctor(as_json: bool) -> None:
    """Check the database, broker, disk and device, and train a tiny model on the device.

    \b
    Example: lrmt-jobs doctor
    """
    checks = api.doctor()
    report(checks, views.checks_table, as_json)
    if any(check["outcome"] == "failed" for check in checks):
        raise SystemExit(1)


COMMANDS = [submit, wait, doctor]
