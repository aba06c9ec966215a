"""Commands that use a trained model."""

import json
import sys
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

import click

from lrmt import api
from lrmt.api.documents import is_document
from lrmt.api.inputs import read_lines
from lrmt.jobs.core import files
from lrmt.jobs.documents.progress import Progress
from lrmt.jobs.documents.translated import LINES_AT_A_TIME, TranslatedLine
from lrmt.ui.cli.completion import complete_run
from lrmt.ui.cli.options import direction_options
from lrmt.ui.cli.output import json_option, print_json, print_result, report
from lrmt.ui.cli.translation_input import piped_lines, prompted_lines
from lrmt.ui.cli.translation_views import Doubts, document_summary


@click.command()
@click.argument("run", shell_complete=complete_run)
@click.argument("text", required=False)
@click.option("--file", type=click.Path(path_type=Path), help="A text file, or a document such as .docx, .srt or .po.")
@click.option("--output", type=click.Path(path_type=Path), help="Write to this new file. A document needs it.")
@click.option("--column", metavar="HEADING", help="The column to translate, in a CSV file or a workbook.")
@click.option("--encoding", default="utf-8", help="For a --file that is not UTF-8 and has no byte-order mark.")
@direction_options
@click.option(
    "--keyboard/--no-keyboard",
    default=None,
    help="Read 3 as ɛ and ) as ɔ in Twi words. On for what you type, and off for files and pipes.",
)
@click.option("--glossary", type=click.Path(path_type=Path), help="A table of terms, and the translations to use.")
@click.option("--trim-vocabulary", is_flag=True, help="Be quicker, by using only the words of the run's languages.")
@click.option("--attention", metavar="PNG", type=click.Path(path_type=Path), help="Draw the attention map of TEXT.")
@json_option
def translate(
    run: str,
    text: str | None,
    file: Path | None,
    output: Path | None,
    column: str | None,
    encoding: str,
    source: str | None,
    target: str | None,
    backward: bool | None,
    keyboard: bool | None,
    glossary: Path | None,
    trim_vocabulary: bool,
    attention: Path | None,
    as_json: bool,
) -> None:
    """Translate TEXT, a file or standard input. With none of them, open a prompt.

    Plain text is translated line for line, and a document keeps its format.
    RUN:baseline is the model before training, and RUN:PHASE the best of that phase.

    \b
    Example: lrmt-jobs translate twi-direct "Me ho y3."
    """
    if text is not None and file:
        raise api.InputError("give TEXT or --file, not both")
    if attention and not text:
        raise api.InputError("--attention needs a sentence as TEXT")
    _check_files(file, output, column)
    at_prompt = text is None and not file and sys.stdin.isatty()
    is_typed = at_prompt or text is not None
    keyboard = is_typed if keyboard is None else keyboard
    if file and output and is_document(file):
        model = api.translator(run, backward, keyboard, source, target, glossary, trim_vocabulary)
        model.progress = Progress()
        report(api.translate_document(model, file, output, column, encoding), document_summary, as_json)
        return

    lines: Iterator[str]
    if text is not None:
        lines = iter(text.removesuffix("\n").split("\n"))
    elif file:
        lines = read_lines(file, encoding)
    else:
        lines = prompted_lines() if at_prompt else piped_lines()
    # Counting also finds a byte that cannot be decoded before any time is spent. A named pipe can be read only once.
    expected = sum(1 for _ in read_lines(file, encoding)) if file and file.is_file() else 0
    model = api.translator(run, backward, keyboard, source, target, glossary, trim_vocabulary)
    model.progress = None if is_typed else Progress(expected)
    try:
        if text and attention:
            model.draw_attention(text, attention)
        batches: Iterable[list[TranslatedLine]] = map(
            model.with_sentences, _batches(lines, 1 if at_prompt else LINES_AT_A_TIME)
        )
        if as_json and not at_prompt:
            batches = [[line for batch in batches for line in batch]]
        _write(_as_text(batches, as_json, is_typed), output)
    except UnicodeError:
        raise api.InputError("the text is not valid UTF-8; for another encoding, use --file with --encoding") from None


def _check_files(file: Path | None, output: Path | None, column: str | None) -> None:
    if file and is_document(file):
        if not output:
            raise api.InputError(
                f"{file.name} is a document, and its translation keeps its format; name that with --output. "
                "To translate its raw lines, give it as standard input."
            )
    elif column is not None:
        raise api.InputError("--column goes with a --file that is a CSV file or a workbook")
    elif output and is_document(output):
        raise api.InputError(f"plain text gives plain text, so {output.name} needs another ending, such as .txt")
    elif output and output.exists():
        raise api.InputError(f"{output} already exists, and may hold someone's corrections; name a new file")


def _as_text(batches: Iterable[list[TranslatedLine]], as_json: bool, is_typed: bool) -> Iterator[str]:
    """Yields the output for each batch, and then tells of the lines that need checking."""
    if as_json:
        yield from (json.dumps(batch, ensure_ascii=False) for batch in batches)
        return
    doubts = Doubts(is_typed)
    for batch in batches:
        yield "\n".join(line["translation"] for line in batch)
        doubts.note(batch)
    doubts.finish()


def _write(texts: Iterable[str], output: Path | None) -> None:
    if output is None:
        for text in texts:
            print_result(text)
        return
    try:
        with files.atomically(output.absolute()) as draft, draft.open("w", encoding="utf-8") as written:
            written.writelines(f"{text}\n" for text in texts)
    except OSError as error:
        raise api.InputError(f"cannot write {output}: {error.strerror}") from None


def _batches(lines: Iterator[str], size: int) -> Iterator[list[str]]:
    """Yields the lines, without their line ends, so many at a time."""
    while batch := list(islice(lines, size)):
        yield [line.rstrip("\r\n") for line in batch]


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
