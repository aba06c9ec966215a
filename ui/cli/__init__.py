"""The `lrmt-jobs` command."""

import atexit
import gc
import io
import logging
import sys
from typing import Any

import click

from lrmt import api
from lrmt.jobs.redaction import redact
from lrmt.ui.cli import (
    control_commands,
    evaluation_commands,
    input_commands,
    model_commands,
    queue_commands,
    record_commands,
    result_commands,
    service_commands,
    transfer_commands,
)
from lrmt.ui.cli.completion import add_completion


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except api.LrmtError as error:
            click.echo(redact(f"Error: {error}"), err=True)
            ctx.exit(2 if isinstance(error, api.InputError) else 1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="lrmt-jobs")
def main() -> None:
    """Train and score translators and speech recognisers for low-resource languages on one small GPU.

    \b
    Example: lrmt-jobs submit demo --wait
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # whatever the locale: results hold letters such as ɛ
    gc.set_threshold(200_000)  # at the default, collecting takes a third of the time to list many scores
    atexit.register(gc.freeze)  # and the collection at exit a tenth of a short command's
    for name in ("lrmt.api", "lrmt.jobs"):
        logging.getLogger(name).addHandler(logging.StreamHandler())
        logging.getLogger(name).setLevel(logging.INFO)


for module in (
    queue_commands,
    control_commands,
    evaluation_commands,
    record_commands,
    result_commands,
    model_commands,
    input_commands,
    service_commands,
    transfer_commands,
):
    for command in module.COMMANDS:
        main.add_command(command)
add_completion(main)
