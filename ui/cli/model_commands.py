"""Commands that use a trained model."""

import io
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import click

from lrmt import api
from lrmt.api.inputs import read_lines
from lrmt.scheduler.settings import Settings
from lrmt.ui.cli.completion import complete_run
from lrmt.ui.cli.options import direction_options
from lrmt.ui.cli.output import json_option, print_json, print_result, tell

_LINES_AT_A_TIME = 2048
_LINES_OF_HISTORY = 1000


@click.command()
@click.argument("run", shell_complete=complete_run)
@click.argument("text", required=False)
@click.option("--file", type=click.Path(path_type=Path), help="Translate each line of this file.")
@click.option("--encoding", default="utf-8", help="For a --file that is not UTF-8 and has no byte-order mark.")
@direction_options
@click.option(
    "--keyboard/--no-keyboard",
    default=None,
    help="Read 3 as ɛ and ) as ɔ in Twi words. On for what you type, and off for files and pipes.",
)
@click.option("--attention", metavar="PNG", type=click.Path(path_type=Path), help="Draw the attention map of TEXT.")
@json_option
def translate(
    run: str,
    text: str | None,
    file: Path | None,
    encoding: str,
    source: str | None,
    target: str | None,
    backward: bool | None,
    keyboard: bool | None,
    attention: Path | None,
    as_json: bool,
) -> None:
    """Translate TEXT, a file or standard input, line for line, on the CPU. With none of them, open a prompt.

    RUN:baseline is the model before training, and RUN:PHASE the best of that phase.

    \b
    Example: lrmt-jobs translate twi-direct "Me ho y3."
    """
    if text is not None and file:
        raise api.InputError("give TEXT or --file, not both")
    if attention and not text:
        raise api.InputError("--attention needs a sentence as TEXT")
    at_prompt = text is None and not file and sys.stdin.isatty()
    lines: Iterator[str]
    if text is not None:
        lines = iter(text.removesuffix("\n").split("\n"))
    elif file:
        lines = read_lines(file, encoding)
    elif at_prompt:
        lines = _prompt()
    else:
        lines = _piped()
    if keyboard is None:
        keyboard = at_prompt or text is not None
    model = api.translator(run, backward, keyboard, source, target)
    try:
        if text and attention:
            model.draw_attention(text, attention)
        if as_json and not at_prompt:
            print_json([line for batch in _batches(lines, _LINES_AT_A_TIME) for line in model.with_sentences(batch)])
            return
        for batch in _batches(lines, 1 if at_prompt else _LINES_AT_A_TIME):
            if as_json:
                print_json(model.with_sentences(batch))
            else:
                print_result("\n".join(model(batch)))
    except UnicodeError:
        raise api.InputError("the text is not valid UTF-8; for another encoding, use --file with --encoding") from None


def _batches(lines: Iterator[str], size: int) -> Iterator[list[str]]:
    """Yields the lines, without their line ends, so many at a time."""
    while batch := list(islice(lines, size)):
        yield [line.rstrip("\r\n") for line in batch]


def _piped() -> Iterator[str]:
    lines = io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig", newline="\n")
    try:
        while line := lines.readline():
            yield line
    finally:
        lines.detach()  # Otherwise the wrapper would close standard input when it is collected.


def _prompt() -> Iterator[str]:
    import readline

    history = Settings.from_environment().home / "translate.history"
    history.touch(0o600)
    readline.set_history_length(_LINES_OF_HISTORY)
    with suppress(OSError):  # libedit refuses to read an empty history.
        readline.read_history_file(history)
    tell("Type a sentence. Ctrl-D leaves.")
    try:
        while True:
            try:
                yield input("> ")
            except KeyboardInterrupt:
                tell("")
    except EOFError:
        tell("")
    finally:
        readline.write_history_file(history)


@click.command()
@click.argument("run", shell_complete=complete_run)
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
            print_result(each["text"])
    if as_json:
        print_json(done)
    if faults := [f"{each['file']} {each['error']}" for each in done if "error" in each]:
        raise api.InputError("\n".join(faults))


COMMANDS = [translate, transcribe]
