"""The command that writes a run's model for other programs."""

from pathlib import Path
from typing import Any

import click

from lrmt import api
from lrmt.api.exporting import FORMATS
from lrmt.ui.cli.completion import complete_run
from lrmt.ui.cli.layout import fitted, sections, table
from lrmt.ui.cli.options import direction_options
from lrmt.ui.cli.output import json_option, report


@click.command()
@click.argument("run", shell_complete=complete_run)
@click.option(
    "--format",
    type=click.Choice(FORMATS),
    help="The default is merged, or adapter for speech, or ctranslate2 with --int8.",
)
@click.option(
    "--output",
    "folder",
    type=click.Path(path_type=Path),
    help="A new folder, or a file for argos; by default named after the run.",
)
@click.option("--int8", is_flag=True, help="Store the weights in 8 bits, at a quarter of the size.")
@click.option("--trim-vocabulary", is_flag=True, help="Keep only the tokens that the run's languages need.")
@click.option(
    "--score-rows",
    type=click.IntRange(min=0),
    metavar="N",
    help="Score the export on N rows of each test set, or with 0 on none. By default it stops after about a minute.",
)
@direction_options
@click.option("--push-to-hub", metavar="NAME/MODEL", help="Also upload it, as a private repository.")
@click.option("--public", is_flag=True, help="Let anyone download what is uploaded.")
@json_option
def export(as_json: bool, **given: Any) -> None:
    """Write a run's best model for other programs and score what was written, or write its curves for TensorBoard.

    \b
    Example: lrmt-jobs export twi-direct --int8 --trim-vocabulary --output my-model
    """
    report(api.export(**given), _describe, as_json, is_data=True)


def _describe(written: dict[str, Any]) -> str:
    """The path has the first line to itself, for scripts."""
    places = "\n".join(written[key] for key in ("path", "url") if written.get(key))
    if written["format"] == "tensorboard":
        return places
    from lrmt.jobs.exporting.export_scores import EXPORT_SCORE_COLUMNS, ExportScore  # It imports NumPy.

    size = f"It takes {written['bytes'] / 1e6:,.1f} MB"
    scores = [ExportScore(**score) for score in written["scores"]]
    if not scores:
        return sections(places, f"{size}, and was not scored.")
    headings = [column.lower() for column in EXPORT_SCORE_COLUMNS]
    rows = table(headings, [score.cells for score in scores], numeric=("rows", "export", "checkpoint"))
    remark = ""
    if any(score.rows < score.rows_in_set for score in scores):
        remark = "To save time, a random sample of the rows was scored. --score-rows sets their number."
    heading = f"{size}. It was loaded and scored beside the run's checkpoint, on the same rows:"
    return sections(places, fitted(sections(f"{heading}\n{rows}", remark)))


COMMANDS = [export]
