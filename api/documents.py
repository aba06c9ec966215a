"""Translating a document, such as a Word file or subtitles, into a file of the same format."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from lrmt.jobs.documents.formats import FORMATS
from lrmt.jobs.documents.translated import TranslatedLine

if TYPE_CHECKING:
    from lrmt.jobs.recipes.directions import Direction

DOCUMENT_SUFFIXES = tuple(FORMATS)


class DocumentModel(Protocol):
    """What a document needs of a model. `translator` returns one."""

    @property
    def direction(self) -> "Direction": ...

    def with_sentences(self, lines: Sequence[str], /) -> list[TranslatedLine]: ...


def is_document(path: str | Path) -> bool:
    """Tells by its name whether a file has a format to keep. Any other file is plain lines."""
    return Path(path).suffix.lower() in FORMATS


def translate_document(
    model: DocumentModel, file: str | Path, output: str | Path, column: str | None = None, encoding: str = "utf-8"
) -> dict[str, Any]:
    """Writes a translation of `file` to the new file `output`. `column` is the heading of a table's column.

    Returns {path, format, segments, kept, flagged, doubtful}. `kept` counts the existing translations that were left
    alone, and `flagged` the distinct segments with a flag other than `unseen_words`. `doubtful` holds up to 20 of
    those, least confident first.
    """
    from lrmt.jobs.documents.rewriting import translate_file

    return translate_file(Path(file), Path(output).absolute(), model.direction, model.with_sentences, column, encoding)
