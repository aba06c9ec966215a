"""Commands that stop, continue, reorder or remove runs."""

from collections.abc import Callable
from typing import Any

import click

from lrmt import api
from lrmt.api.views.wording import byte_size
from lrmt.ui.cli.completion import complete_run
from lrmt.ui.cli.output import json_option, report
from lrmt.ui.cli.sweep_commands import sweep_page


def _state(outcome: dict[str, Any]) -> str:
    return f"{outcome['run']}: {outcome['state']}"


def _changing_state(change: Callable[[str], dict[str, Any]], purpose: str) -> click.Command:
    @click.command(change.__name__, help=f"{purpose}\n\n\b\nExample: lrmt-jobs {change.__name__} demo-3f9a2c")
    @click.argument("run", shell_complete=complete_run)
    @json_option
    def command(run: str, as_json: bool) -> None:
        report(change(run), _state, as_json)

    return command


pause = _changing_state(api.pause, "Save a checkpoint, free the device, and hold the run until `resume`.")
resume = _changing_state(api.resume, "Put a paused run back in the queue.")
retry = _changing_state(api.retry, "Continue a failed or cancelled run from its last checkpoint.")


@click.command()
@click.argument("run", shell_complete=complete_run)
@json_option
def cancel(run: str, as_json: bool) -> None:
    """End a run, or the unfinished runs of a sweep. Checkpoints stay, and `retry` would continue from them.

    \b
    Example: lrmt-jobs cancel demo-3f9a2c
    """
    if api.is_sweep(run):
        report(api.cancel_sweep(run), sweep_page, as_json)
    else:
        report(api.cancel(run), _state, as_json)


@click.command(context_settings={"ignore_unknown_options": True})  # Otherwise -5 would be read as an option.
@click.argument("run", shell_complete=complete_run)
@click.argument("number", type=int)
@json_option
def priority(run: str, number: int, as_json: bool) -> None:
    """Change a run's priority. Higher runs sooner, and takes the device from less urgent training.

    \b
    Example: lrmt-jobs priority demo-3f9a2c 10
    """
    report(api.set_priority(run, number), lambda outcome: f"{_state(outcome)}, priority {number}", as_json)


@click.command()
@click.argument("run", shell_complete=complete_run)
@json_option
def delete(run: str, as_json: bool) -> None:
    """Remove a run that has ended, with its checkpoints, scores and evaluations.

    \b
    Example: lrmt-jobs delete demo-3f9a2c
    """

    def describe(outcome: dict[str, Any]) -> str:
        *evaluations, deleted = outcome["deleted"]
        also = f" and {len(evaluations)} evaluations of it" if evaluations else ""
        return f"Deleted {deleted}{also}, which freed {byte_size(outcome['freed_bytes'])}."

    report(api.delete(run), describe, as_json)


@click.command()
@click.option("--dry-run", is_flag=True, help="List what would go, and remove nothing.")
@json_option
def prune(dry_run: bool, as_json: bool) -> None:
    """Free disk. Every run keeps its best checkpoints, its scores and what it needs to continue.

    \b
    Example: lrmt-jobs prune --dry-run
    """

    def describe(outcome: dict[str, Any]) -> str:
        total = f"{'Would free' if dry_run else 'Freed'} {byte_size(outcome['freed_bytes'])}."
        return "\n".join([*outcome["removed"], total]) if outcome["removed"] else "There is nothing to remove."

    report(api.prune(dry_run), describe, as_json)


COMMANDS = [pause, resume, cancel, retry, priority, delete, prune]
