"""The command that writes a run's model for other programs."""

from pathlib import Path
from typing import Any

import click

from lrmt import api
from lrmt.api.exporting import FORMATS
from lrmt.ui.cli.completion import complete_run
from lrmt.ui.cli.options import direction_options
from lrmt.ui.cli.output import json_option, report


@click.command()
@click.argument("run", shell_complete=complete_run)
@click.option("--format", type=click.Choice(FORMATS), help="The default is merged, or adapter for speech.")
@click.option(
    "--output", "folder", type=click.Path(path_type=Path), help="A new folder; by default named after the run."
)
@direction_options
@click.option("--push-to-hub", metavar="NAME/MODEL", help="Also upload it, as a private repository.")
@click.option("--public", is_flag=True, help="Let anyone download what is uploaded.")
@json_option
def export(as_json: bool, **given: Any) -> None:
    """Write a run's best model, with its tokenizer and a model card, or its curves for TensorBoard.

    \b
    Example: lrmt-jobs export twi-direct --format ctranslate2 --output my-model
    """

    def describe(written: dict[str, Any]) -> str:
        return "\n".join(written[key] for key in ("path", "url") if written.get(key))

    report(api.export(**given), describe, as_json, is_data=True)


COMMANDS = [export]
