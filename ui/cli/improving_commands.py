"""Commands that make a first recipe, and that go on from a finished run."""

import os
import shlex
import sys
from pathlib import Path
from typing import Any

import click

from lrmt import api
from lrmt.api.views.wording import Record, forecast_sentence
from lrmt.jobs.languages.names import direction_in_words, language_in_words
from lrmt.ui.cli.completion import complete_run
from lrmt.ui.cli.layout import sections, visible
from lrmt.ui.cli.options import comma_separated, direction_options, name_option, recipe_options, text_options
from lrmt.ui.cli.output import json_option, report, tell
from lrmt.ui.cli.waiting import report_queued

_EXAMPLE_CHARACTERS = 70


@click.command()
@click.argument("files", metavar="FILE [FILE]", nargs=-1, required=True)
@text_options("Names, or numbers from 1. By default they are found by their headings and content.")
@click.option("--languages", metavar="SOURCE,TARGET", callback=comma_separated, help="Names or codes: Twi,English.")
@click.option("--sheet", help="For a workbook with several tables.")
@click.option("--base", metavar="MODEL", help="Start from this pretrained model.")
@click.option("--scratch", is_flag=True, help="Start from no pretrained model.")
@click.option("--output", metavar="RECIPE", type=click.Path(path_type=Path), help="By default, named after FILE.")
@json_option
def init(files: tuple[str, ...], as_json: bool, **given: Any) -> None:
    """Write a recipe that suits a spreadsheet, or two aligned files, and this machine.

    \b
    Example: lrmt-jobs init pairs.xlsx
    """
    has_someone_to_ask = sys.stdin is not None and sys.stdin.isatty()
    report(api.init(files, **given, ask=_ask if has_someone_to_ask else None), _recipe_page, as_json)


def _ask(question: str) -> str:
    tell(question)
    print("> ", end="", file=sys.stderr, flush=True)
    if not (answer := sys.stdin.readline().strip()):
        raise api.InputError("there was no answer, so no recipe was written")
    return answer


def _recipe_page(written: Record) -> str:
    sides = []
    for side, title in enumerate(("From", "Into")):
        column = f", in the column '{visible(written['columns'][side])}'" if written["columns"] else ""
        sides.append(f"{title} {language_in_words(written['languages'][side])}{column}:")
        sides.append(f"  {visible(written['example'][side][:_EXAMPLE_CHARACTERS])}")
    path = _as_typed(written["recipe"])
    return sections(
        "\n".join(sides),
        f"{written['reason']} {forecast_sentence(written['forecast'])}",
        f"Wrote {path}. If the above is right, train with:\n  lrmt-jobs submit {path} --wait",
    )


@click.command("continue")
@click.argument("run", shell_complete=complete_run)
@click.option("--epochs", type=float, help="By default, as long as the last phase, or less with --add.")
@click.option("--add", multiple=True, metavar="FILE", help="New pairs, or a sheet from `review`. May be repeated.")
@click.option("--wait", "then_wait", is_flag=True, help="Show progress until the run ends, then its verdict.")
@text_options("For an added table whose columns cannot be found.")
@click.option("--sheet", help="For an added workbook with several tables.")
@name_option
@recipe_options
@json_option
def continue_run(run: str, then_wait: bool, as_json: bool, **given: Any) -> None:
    """Train a finished run's model further, as a new run with the same settings and test sets.

    \b
    Example: lrmt-jobs continue pairs --add corrections.xlsx --wait
    """
    report_queued(api.continue_run(run, **given), then_wait, as_json)


@click.command()
@click.argument("run", shell_complete=complete_run)
@click.option("--text", multiple=True, metavar="FILE", help="More sentences for RUN to translate. May be repeated.")
@click.option("--wait", "then_wait", is_flag=True, help="Show progress until the run ends, then its verdict.")
@click.option("--from", "source", metavar="LANGUAGE", help="Learn only the directions from this language.")
@click.option("--to", "target", metavar="LANGUAGE", help="Learn only the directions into this language.")
@click.option("--column", help="For a --text that is a table: the column's name, or its number from 1.")
@click.option("--sheet", help="For a --text that is a workbook with several tables.")
@click.option("--encoding", default="utf-8", help="For a --text that is not UTF-8 and has no byte-order mark.")
@name_option
@recipe_options
@json_option
def distil(run: str, then_wait: bool, as_json: bool, **given: Any) -> None:
    """Train a small, quick model on a finished run's translations, as a new run with the same test sets.

    \b
    Example: lrmt-jobs distil pairs --text stories.txt --wait
    """
    report_queued(api.distil(run, **given), then_wait, as_json)


@click.command()
@click.argument("run", shell_complete=complete_run)
@click.option("--output", required=True, metavar="SHEET.xlsx", type=click.Path(path_type=Path), help="A new file.")
@click.option("--file", type=click.Path(path_type=Path), help="New sentences. By default, training rows are used.")
@click.option("--rows", type=int, help="Keep only so many. By default, all of --file, or 200 training rows.")
@click.option("--encoding", default="utf-8", help="For a --file that is not UTF-8 and has no byte-order mark.")
@direction_options
@json_option
def review(run: str, as_json: bool, **given: Any) -> None:
    """Write a sheet in which a speaker corrects the model, the most doubtful lines first.

    \b
    Example: lrmt-jobs review pairs --file new.txt --output corrections.xlsx
    """

    def describe(written: Record) -> str:
        path = _as_typed(written["path"])
        return (
            f"Wrote {written['rows']:,} rows to {path}, {direction_in_words(written['direction'])}. A speaker fills in "
            "the column 'correction', or writes ok there if the translation is right. Then:\n"
            f"  lrmt-jobs continue {written['run']} --add {path} --wait"
        )

    report(api.review(run, **given), describe, as_json)


def _as_typed(path: str) -> str:
    """Returns a path as the user would type it here."""
    return shlex.quote(min(path, os.path.relpath(path), key=len))


COMMANDS = [init, continue_run, distil, review]
