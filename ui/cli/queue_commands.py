"""Commands that put work on the queue or serve it."""

import click

from lrmt import api
from lrmt.ui.cli import views
from lrmt.ui.cli.live import follow_run
from lrmt.ui.cli.output import json_option, print_json, report, tell

_INTERRUPTED = 130


@click.command()
@click.argument("recipe")
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Override a key; the value is YAML.")
@click.option("--wait", "then_wait", is_flag=True, help="Show progress until the run ends, then its scores.")
@click.option("--priority", type=click.IntRange(-1000, 1000), default=0, help="Higher runs sooner. The default is 0.")
@click.option("--dry-run", is_flag=True, help="Check the recipe and forecast memory, disk and time; queue nothing.")
@json_option
def submit(
    recipe: str, overrides: tuple[str, ...], then_wait: bool, priority: int, dry_run: bool, as_json: bool
) -> None:
    """Check a built-in recipe or a YAML file, and queue it.

    \b
    Example: lrmt-jobs submit twi-direct --set phases.human.epochs=3 --wait
    """
    if dry_run:
        report({"run": None, "state": None} | api.dry_run(recipe, overrides), views.forecast_page, as_json)
        tell("The recipe is sound. Nothing was queued.")
        return
    queued = api.submit(recipe, overrides, priority)
    run = queued["run"]
    tell(f"Queued {run}." + ("" if then_wait else f" Follow it with: lrmt-jobs wait {run}"))
    if then_wait:
        _wait_and_report(run, as_json)
    elif as_json:
        print_json(queued)
    else:
        click.echo(run)


@click.command()
@click.argument("run")
@json_option
def wait(run: str, as_json: bool) -> None:
    """Show a run's progress until it ends, then its scores.

    \b
    Example: lrmt-jobs wait demo-3f9a2c
    """
    _wait_and_report(run, as_json)


@click.command()
@click.option("--exit-when-idle", is_flag=True, help="Stop once the queue is empty.")
def worker(exit_when_idle: bool) -> None:
    """Run queued steps, one at a time. Ctrl-C or SIGTERM saves a checkpoint and stops.

    \b
    Example: LRMT_BROKER_URL=redis://localhost:6379/0 lrmt-jobs worker
    """
    api.run_worker(exit_when_idle)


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


def _wait_and_report(run: str, as_json: bool) -> None:
    try:
        follow_run(run)
    except KeyboardInterrupt:
        tell(f"The run carries on. Come back with: lrmt-jobs wait {run}")
        raise SystemExit(_INTERRUPTED) from None
    record, scores = api.show(run), api.results([run])
    if as_json:
        print_json({key: record[key] for key in ("run", "state", "steps", "notes", "artifacts")} | {"results": scores})
    else:
        click.echo(views.outcome(record, scores), err=record["state"] != "succeeded")
    if record["state"] != "succeeded":
        raise api.LrmtError(f"the run {record['state']}. Its log: lrmt-jobs logs {record['run']}")


COMMANDS = [submit, wait, worker, doctor]
