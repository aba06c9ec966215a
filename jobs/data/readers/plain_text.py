"""The reader of text in one language, which has no translation yet."""

from collections.abc import Iterable, Iterator

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.readers.columns import Row
from lrmt.jobs.data.readers.registry import reader_for_content, reader_for_suffix, two_file_reader_for
from lrmt.jobs.data.readers.streams import File
from lrmt.jobs.data.readers.unusable_formats import refuse_unusable_format
from lrmt.jobs.languages.sentence_splitting import split_sentences

_REMEDY = "Give plain text, with a sentence or a paragraph on each line, or name a table's column with `columns`."


def read_lines(file: File) -> Iterator[Row]:
    """Yields each line that is not blank, as both sides of a row."""
    if reader_for_suffix(file.suffix) or reader_for_content(file) or two_file_reader_for(file):
        raise InputError(f"{file} is not plain text. {_REMEDY}")
    refuse_unusable_format(file, trust_suffix=file.has_format_ending, remedy=_REMEDY)
    for number, line in enumerate(file.lines(), 1):
        if line.strip():
            yield number, line, line


def as_sentences(rows: Iterable[Row], language: str) -> Iterator[Row]:
    """Yields a row for each sentence of each row's text, since a model translates one sentence at a time."""
    for number, text, _ in rows:
        for sentence in split_sentences(" ".join(text.split()), language) or [""]:
            yield number, sentence, sentence
