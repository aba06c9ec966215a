"""Commands that use a trained model."""

import io
import sys
from itertools import islice
from pathlib import Path

import click

from lrmt import api
from lrmt.ui.cli.output import json_option, print_json, report

_LINES_AT_A_TIME = 2048


@click.command()
@click.argument("run")
@click.argument("sentence", required=False)
@click.option("--backward", is_flag=True, default=None, help="From the target language, if both ways were trained.")
@click.option(
    "--keyboard/--no-keyboard",
    default=None,
    help="Read 3 as ɛ and ) as ɔ in Twi words. On for what you type, and off for what is piped in.",
)
def translate(run: str, sentence: str | None, backward: bool | None, keyboard: bool | None) -> None:
    """Translate a sentence, or each line of standard input, on the CPU.

    \b
    Example: lrmt-jobs translate twi-direct "Me ho y3."
    """
    is_typed = sentence is not None or sys.stdin.isatty()
    translate_lines = api.translator(run, backward, keyboard=is_typed if keyboard is None else keyboard)
    lines = iter([sentence] if sentence is not None else io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig"))
    try:
        while batch := list(islice(lines, 1 if is_typed else _LINES_AT_A_TIME)):
            click.echo("\n".join(translate_lines(batch)))
    except UnicodeError:
        raise api.InputError("the text is not valid UTF-8") from None


@click.command()
@click.argument("run")
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path))
@json_option
def transcribe(run: str, files: tuple[Path, ...], as_json: bool) -> None:
    """Print one line of text for each recording, of any length, on the CPU.

    \b
    Example: lrmt-jobs transcribe kinyarwanda-asr interview.m4a
    """
    done = []
    for each in api.transcribe(run, files):
        done.append(each)
        if not as_json:
            click.echo(each["text"])
    if as_json:
        print_json(done)
    if faults := [f"{each['file']} {each['error']}" for each in done if "error" in each]:
        raise api.InputError("\n".join(faults))


@click.command()
@click.argument("run")
@click.option("--output", type=click.Path(path_type=Path), help="A new folder. The default is named after the run.")
@json_option
def export(run: str, output: Path | None, as_json: bool) -> None:
    """Write a run's best model as a plain transformers model, with its tokenizer and orthography rules.

    \b
    Example: lrmt-jobs export twi-direct --output my-model
    """
    report(api.export(run, output), lambda written: written["path"], as_json)


COMMANDS = [translate, transcribe, export]
