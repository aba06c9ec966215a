"""What CSV files and workbooks share: choosing the column to read, and the column that gets the translations."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from lrmt.jobs.core.errors import InputError, suggest
from lrmt.jobs.data.readers.headings import column_key, heading_words, is_language_tag, names_metadata, visible
from lrmt.jobs.documents.formats.document import Document
from lrmt.jobs.documents.formats.language_tags import names_language
from lrmt.jobs.languages.codes import code_of_name

_SOURCE_WORDS = {"source", "src", "msgid", "original", "text", "sentence"}
_TARGET_WORDS = {"target", "tgt", "trg", "msgstr", "translation"}
_MOST_HEADINGS_SHOWN = 30


class Columns(NamedTuple):
    """Rows and columns count from 0. `target` is None if a column must be added."""

    heading_row: int
    source: int
    target: int | None


def find_columns(opening: Sequence[Sequence[str]], document: Document) -> Columns | None:
    """Looks for the headings among a table's first rows, since a title may stand above them."""
    source, target = document.direction
    for number, row in enumerate(opening):
        filled = sum(bool(cell.strip()) for cell in row)
        if document.column is not None:
            sources = [index for index, cell in enumerate(row) if column_key(cell) == column_key(document.column)]
        else:
            # Below the first row, a lone cell that says "English" or "Text" is more likely data than a heading.
            sources = _named(row, source, _SOURCE_WORDS) if filled > 1 or number == 0 else []
        if len(sources) > 1:
            names = ", ".join(visible(row[index]) for index in sources)
            raise InputError(f"{document.name} has several columns that could be meant ({names}); name just one")
        if sources:
            targets = [index for index in _named(row, target, _TARGET_WORDS) if index != sources[0]]
            # A column of translations belongs to the main text, and not to another column such as the notes.
            is_main = sources == (_named(row, source, _SOURCE_WORDS) or sources)
            added = [index for index, cell in enumerate(row) if cell == new_heading(row[sources[0]], document)]
            return Columns(number, sources[0], next(iter(added or (targets if is_main else [])), None))
        if document.column is None and filled > 1:
            break
    return None


def new_heading(source_heading: str, document: Document) -> str:
    """Returns the heading of an added column, such as `Title (deu_Latn)`, or `deu_Latn` beside `English`."""
    source, target = document.direction
    return target if _names_only(source_heading, source) else f"{visible(source_heading)} ({target})"


def no_such_column(openings: Iterable[Sequence[Sequence[str]]], document: Document) -> InputError:
    """Returns the error for a file in which `find_columns` found nothing. It lists the likely headings."""
    rows = [max(opening, key=lambda row: sum(map(bool, row)), default=[]) for opening in openings]
    headings = [visible(cell)[:40] for row in rows for cell in row if cell.strip()][:_MOST_HEADINGS_SHOWN]
    if not headings:
        return InputError(f"{document.name} is empty")
    if document.column is None:
        return InputError(f"name the column of {document.name} to translate. Its headings are: {', '.join(headings)}")
    return InputError(f"{document.name} has no column '{document.column}'. {suggest(document.column, headings)}")


def _named(row: Sequence[str], language: str, side_words: set[str]) -> list[int]:
    """Returns the columns that are headed by a language or, if there are none, by a word such as `source`."""
    by_language = [index for index, cell in enumerate(row) if _names_only(cell, language)]
    return by_language or [index for index, cell in enumerate(row) if column_key(cell) in side_words]


def _names_only(heading: str, language: str) -> bool:
    """Tells whether a heading is a language's name or code, alone or as in `Target (Hausa)` and `text_en`."""
    key = column_key(heading)
    if key == column_key(language):
        return True
    words = [word for word in heading_words(heading) if word not in _SOURCE_WORDS | _TARGET_WORDS]
    # `id` and `no` are also the codes of Indonesian and Norwegian.
    if not words or len(words) > 3 or names_metadata(heading) or re.search(r"[,;|\t]", heading):
        return False
    tag = "-".join(words)
    return names_language(tag if is_language_tag(tag) else code_of_name(" ".join(words)) or "", language)
