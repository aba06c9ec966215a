"""Commands that score a run again, now or every night."""

from typing import Any

import click

from lrmt import api
from lrmt.jobs.recipes.bleu_tokenizers import BLEU_TOKENIZERS
from lrmt.ui.cli import queue_views
from lrmt.ui.cli.completion import complete_recipe, complete_run
from lrmt.ui.cli.options import comma_separated, stacked, text_options
from lrmt.ui.cli.output import json_option, report
from lrmt.ui.cli.waiting import report_queued

_request_options = stacked(
    click.option(
        "--test",
        "tests",
        multiple=True,
        metavar="[NAME=]FILE[,FILE]",
        help="A table, or two aligned files, in place of the run's own test sets. May be repeated.",
    ),
    text_options("The default is the recipe's columns if the table has them, else its first two."),
    click.option(
        "--languages",
        metavar="FIRST,SECOND",
        callback=comma_separated,
        help="The languages of the test set's columns. A run with several pairs of languages needs them.",
    ),
    click.option(
        "--checkpoint",
        type=click.Choice(["auto", "newest", "best"]),
        default="auto",
        show_default=True,
        help="best is what `translate` uses. auto is the same, but the newest while a phase is in training.",
    ),
    json_option,
)


@click.command()
@click.argument("run", shell_complete=complete_run)
@click.option("--wait", "then_wait", is_flag=True, help="Show progress until it ends, then its scores.")
@click.option("--tokenizer", type=click.Choice(BLEU_TOKENIZERS), help="For BLEU, in place of the recipe's.")
@_request_options
def evaluate(run: str, then_wait: bool, as_json: bool, **request: Any) -> None:
    """Score a run's model, ahead of any training.

    \b
    Example: lrmt-jobs evaluate twi-direct --test new-sentences.csv --wait
    """
    report_queued(api.evaluate(run, **request), then_wait, as_json)


@click.group()
def schedule() -> None:
    """Evaluate a run every night.

    \b
    Example: lrmt-jobs schedule add nightly --recipe twi-direct
    """


@schedule.command()
@click.argument("name")
@click.option("--cron", default="0 2 * * *", show_default=True, help="Minute, hour, day, month and weekday.")
@click.option("--timezone", help="Such as Africa/Accra. The default is this machine's.")
@click.option("--run", shell_complete=complete_run, help="The run to evaluate.")
@click.option("--recipe", shell_complete=complete_recipe, help="Evaluate whichever run of this recipe is the latest.")
@_request_options
def add(name: str, as_json: bool, **settings: Any) -> None:
    """Add a schedule. Its --test files are read afresh each time.

    \b
    Example: lrmt-jobs schedule add nightly --cron "0 2 * * *" --timezone Africa/Accra --recipe twi-direct
    """
    report(api.add_schedule(name, **settings), lambda added: queue_views.schedules_table([added]), as_json)


@schedule.command("list")
@json_option
def list_schedules(as_json: bool) -> None:
    """List the schedules. `results NAME` shows one's history.

    \b
    Example: lrmt-jobs schedule list
    """
    report(api.schedules(), queue_views.schedules_table, as_json)


@schedule.command()
@click.argument("name")
@json_option
def remove(name: str, as_json: bool) -> None:
    """Remove a schedule. Its scores stay.

    \b
    Example: lrmt-jobs schedule remove nightly
    """
    api.remove_schedule(name)
    report({"removed": name}, lambda _: f"Removed {name}.", as_json)


COMMANDS = [evaluate, schedule]
