"""Commands about scores."""

from datetime import datetime
from pathlib import Path
from typing import Any

import click

from lrmt import api
from lrmt.api.views import score_formats
from lrmt.api.views.wording import failure_sentence
from lrmt.jobs.recipes.bleu_tokenizers import BLEU_TOKENIZERS
from lrmt.jobs.scoring.names import LABELS
from lrmt.ui.cli import result_views, score_views
from lrmt.ui.cli.completion import complete_run
from lrmt.ui.cli.options import direction_options
from lrmt.ui.cli.output import json_option, print_page, report, tell, verbose_option

_FORMATS = {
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
@click.option("--format", "kind", type=click.Choice(["table", *_FORMATS, "json"]), default="table", show_default=True)
@verbose_option
@json_option
def results(run: tuple[str, ...], kind: str, verbose: bool, as_json: bool, **filters: Any) -> None:
    """Print the test scores of these runs, or of all runs. A schedule's name gives its history.

    \b
    Example: lrmt-jobs results --recipe twi-direct --metric chrf++ --format markdown
    """
    scores = api.results(run, **filters)
    failures = [] if any(filters.values()) and not run else api.failed_evaluations(run)
    if kind == "table" and not as_json:
        print_page(score_views.scores_page(scores, failures, verbose))
        return
    for failure in failures:
        tell(failure_sentence(failure))
    report(scores, _FORMATS.get(kind, str), as_json or kind == "json", is_data=True)


@click.command()
@click.argument("first", metavar="A", shell_complete=complete_run)
@click.argument("second", metavar="B", shell_complete=complete_run)
@click.option("--test-set", metavar="NAME", help="Only this test set.")
@verbose_option
@json_option
def compare(first: str, second: str, test_set: str | None, verbose: bool, as_json: bool) -> None:
    """Test whether two models differ by more than chance.

    Each is RUN, RUN:PHASE or RUN:baseline. One may be a file of another system's translations of what `sources` prints.

    \b
    Example: lrmt-jobs compare twi-direct twi-curriculum
    """
    report(api.compare(first, second, test_set), lambda found: result_views.comparison_page(found, verbose), as_json)


@click.command()
@click.argument("run", shell_complete=complete_run)
@click.option("--test-set", metavar="NAME", help="For a run with several.")
@direction_options
@json_option
def sources(run: str, as_json: bool, **given: Any) -> None:
    """Print the source sentences of a run's test set, for another system to translate.

    \b
    Example: lrmt-jobs sources twi-direct > sources.txt
    """
    report(api.sources(run, **given), "\n".join, as_json, is_data=True)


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
@verbose_option
@json_option
def score(verbose: bool, as_json: bool, **given: Any) -> None:
    """Score any system's output against one or several references, each a file of one sentence a line.

    \b
    Example: lrmt-jobs score output.txt reference.txt --metric chrf++
    """
    report(api.score(**given), lambda scores: result_views.file_scores_table(scores, verbose), as_json)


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
    report(
        written,
        lambda _: "\n".join(written[kind] for kind in ("html", "pdf") if kind in written),
        as_json,
        is_data=True,
    )


COMMANDS = [results, compare, sources, score, write_report]
