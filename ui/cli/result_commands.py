"""Commands about scores."""

from datetime import datetime
from pathlib import Path
from typing import Any

import click

from lrmt import api
from lrmt.api.views import score_formats
from lrmt.jobs.recipes.bleu_tokenizers import BLEU_TOKENIZERS
from lrmt.jobs.scoring.names import LABELS
from lrmt.ui.cli import result_views, views
from lrmt.ui.cli.completion import complete_run
from lrmt.ui.cli.output import json_option, report

_FORMATS = {
    "table": views.scores_table,
    "csv": score_formats.as_csv,
    "markdown": score_formats.as_markdown,
    "latex": score_formats.as_latex,
}
_metric_option = click.option(
    "--metric", "metrics", multiple=True, type=click.Choice(list(LABELS), case_sensitive=False)
)


def _day(_context: object, _option: object, given: datetime | None) -> object:
    return given.date() if given else None


@click.command()
@click.argument("run", nargs=-1, shell_complete=complete_run)
@click.option("--recipe", "recipes", multiple=True, help="Only runs of this recipe. Each filter may be repeated.")
@click.option("--test-set", "test_sets", multiple=True, help="Only this corpus.")
@_metric_option
@click.option("--since", type=click.DateTime(["%Y-%m-%d"]), callback=_day, help="The first day.")
@click.option("--until", type=click.DateTime(["%Y-%m-%d"]), callback=_day, help="The last day.")
@click.option("--format", "kind", type=click.Choice([*_FORMATS, "json"]), default="table", show_default=True)
@json_option
def results(run: tuple[str, ...], kind: str, as_json: bool, **filters: Any) -> None:
    """Print the test scores of these runs, or of all runs. A schedule's name gives its history.

    \b
    Example: lrmt-jobs results --recipe twi-direct --metric chrf++ --format markdown
    """
    report(api.results(run, **filters), _FORMATS.get(kind, str), as_json or kind == "json")


@click.command()
@click.argument("first", metavar="RUN[:MODEL]", shell_complete=complete_run)
@click.argument("second", metavar="RUN[:MODEL]", shell_complete=complete_run)
@json_option
def compare(first: str, second: str, as_json: bool) -> None:
    """Test whether two runs differ by more than chance.

    MODEL is a phase or baseline. The default is the model that the run uses for each direction.

    \b
    Example: lrmt-jobs compare twi-direct twi-curriculum
    """
    report(api.compare(first, second), result_views.comparison_page, as_json)


@click.command()
@click.argument("hypotheses", type=click.Path(path_type=Path))
@click.argument("references", nargs=-1, required=True, type=click.Path(path_type=Path))
@_metric_option
@click.option(
    "--tokenizer",
    type=click.Choice(BLEU_TOKENIZERS),
    default="auto",
    help="For BLEU. The default, auto, suits the references' script.",
)
@click.option("--language", help="The references' language, such as azj_Latn, whose rules WER and CER then follow.")
@click.option(
    "--letters",
    metavar="CHARS",
    help="The marks and symbols that WER and CER take as letters. By default, those that the references spell with.",
)
@click.option("--encoding", default="utf-8", help="For files that are not UTF-8 and have no byte-order mark.")
@json_option
def score(as_json: bool, **given: Any) -> None:
    """Score any system's output against one or several references, each a file of one sentence a line.

    \b
    Example: lrmt-jobs score output.txt reference.txt --metric chrf++
    """
    report(api.score(**given), result_views.file_scores_table, as_json)


@click.command("report")
@click.argument("run", shell_complete=complete_run)
@click.option("--output", type=click.Path(path_type=Path), help="The default is report.html in the run's folder.")
@click.option("--pdf", is_flag=True, help="Also write a PDF beside it.")
@json_option
def write_report(run: str, output: Path | None, pdf: bool, as_json: bool) -> None:
    """Write a run's scores, plots, examples and settings as one HTML file.

    \b
    Example: lrmt-jobs report demo --output demo.html --pdf
    """
    written = api.report(run, output, pdf)
    report(written, lambda _: "\n".join(written[kind] for kind in ("html", "pdf") if kind in written), as_json)


COMMANDS = [results, compare, score, write_report]
