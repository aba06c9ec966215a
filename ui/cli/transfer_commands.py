"""Commands that carry a run to another computer."""

from pathlib import Path
from typing import Any

import click

from lrmt import api
from lrmt.api.views.wording import byte_size
from lrmt.ui.cli.completion import complete_run
from lrmt.ui.cli.output import json_option, report


@click.command()
@click.argument("run", shell_complete=complete_run)
@click.option("--output", required=True, metavar="FILE", type=click.Path(path_type=Path), help="A new file.")
@json_option
def pack(run: str, output: Path, as_json: bool) -> None:
    """Write a run to one file, with its checkpoints, scores and sentences, for `unpack` on another computer.

    \b
    Example: lrmt-jobs pack twi-direct --output twi.lrmt
    """

    def describe(packed: dict[str, Any]) -> str:
        return f"Packed {packed['run']} into {packed['path']} ({byte_size(packed['bytes'])})."

    report(api.pack(run, output), describe, as_json)


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@json_option
def unpack(file: Path, as_json: bool) -> None:
    """Add a run that `pack` wrote to this computer's runs.

    \b
    Example: lrmt-jobs unpack twi.lrmt
    """

    def describe(added: dict[str, Any]) -> str:
        if added["state"] == "paused":
            return f"Unpacked {added['run']}, which is paused. Continue it with: lrmt-jobs resume {added['run']}"
        return f"Unpacked {added['run']}."

    report(api.unpack(file), describe, as_json)


COMMANDS = [pack, unpack]
