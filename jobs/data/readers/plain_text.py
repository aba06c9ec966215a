"""The reader of text in one language, which has no translation yet."""

import math
from collections.abc import Iterator
from itertools import chain, islice

import regex

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.readers.columns import Row
from lrmt.jobs.data.readers.registry import reader_for_content, reader_for_suffix, two_file_reader_for
from lrmt.jobs.data.readers.streams import File
from lrmt.jobs.data.readers.unusable_formats import refuse_unusable_format

_REMEDY = "Give plain text, with a sentence or a paragraph on each line, or name a table's column with `columns`."
_LINES_JUDGED = 200
_MARGINS = range(40, 133)  # Text is wrapped at one of these widths.
_SHARE_OF_THE_MARGIN = 0.7
_LONG_PARAGRAPH = 1000
_ENDS_A_SENTENCE = regex.compile(r"\p{Sentence_Terminal}[\p{Quotation_Mark}\p{Pe}]*$")


def read_paragraphs(file: File) -> Iterator[Row]:
    """Yields each paragraph as both sides of a row. That is a line, unless the lines are wrapped to a page's width."""
    if reader_for_suffix(file.suffix) or reader_for_content(file) or two_file_reader_for(file):
        raise InputError(f"{file} is not plain text. {_REMEDY}")
    refuse_unusable_format(file, trust_suffix=file.has_format_ending, remedy=_REMEDY)
    lines = map(str.strip, file.lines())
    opening = list(islice(lines, _LINES_JUDGED))
    full_length = _length_of_a_full_line(opening)
    start, paragraph = 0, ""
    for number, line in enumerate(chain(opening, lines, [""]), 1):
        if not paragraph:
            start = number
        paragraph = f"{paragraph} {line}".strip()
        # Some files never end a paragraph, so a long one is closed at the next line that ends a sentence.
        is_long = len(paragraph) > _LONG_PARAGRAPH and _ENDS_A_SENTENCE.search(line)
        if paragraph and (len(line) < full_length or is_long):
            yield start, paragraph, paragraph
            paragraph = ""


def _length_of_a_full_line(lines: list[str]) -> float:
    """Returns the length from which a line runs on into the next, which is infinite unless the text is wrapped.

    In wrapped text most lines reach the same margin, and most of those stop in the middle of a sentence.
    """
    filled = [line for line in lines if line]
    margin = max(map(len, filled), default=0)
    full = [line for line in filled if len(line) >= _SHARE_OF_THE_MARGIN * margin]
    unfinished = [line for line in full if not _ENDS_A_SENTENCE.search(line)]
    has_punctuation = any(map(_ENDS_A_SENTENCE.search, filled))
    is_wrapped = (
        margin in _MARGINS and has_punctuation and 2 * len(full) > len(filled) and 2 * len(unfinished) > len(full)
    )
    return _SHARE_OF_THE_MARGIN * margin if is_wrapped else math.inf
