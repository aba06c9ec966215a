"""Translating a document into a new file of the same format.

A format rewrites the document twice. The first time only collects its segments, so that a faulty file is refused before
any work is done, and the model gets all the text at once. The second time puts the translations in.
"""

import importlib
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lrmt.jobs.core import files
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.documents.flags import faults_among
from lrmt.jobs.documents.formats import FORMATS, Format
from lrmt.jobs.documents.formats.document import Document
from lrmt.jobs.documents.protection import translate_segments
from lrmt.jobs.documents.segments import Mark, Segment, has_letters
from lrmt.jobs.documents.translated import TranslatedLine, TranslateLines

if TYPE_CHECKING:
    from lrmt.jobs.recipes.directions import Direction

MOST_BYTES = 256 << 20
_MOST_UNPACKED_BYTES = 1 << 30
_MOST_DOUBTFUL = 20
_TABLE_MODULES = ("delimited", "workbook")


def translate_file(
    source: Path,
    output: Path,
    direction: "Direction",
    translate: TranslateLines,
    column: str | None,
    encoding: str,
    most_unpacked_bytes: int = _MOST_UNPACKED_BYTES,
) -> dict[str, Any]:
    """Writes the translated document, and returns what was done. `output` appears whole or not at all."""
    kind = _format_of(source, output, column)
    rewrite: Callable[[Document], bytes] = importlib.import_module(f"{__package__}.formats.{kind.module}").rewrite
    segments = _Segments()
    document = Document(source.name, _read(source), encoding, column, direction, segments.collect, most_unpacked_bytes)
    _refuse_to_replace(source, output)
    rewrite(document)
    try:
        with files.atomically(output) as draft:  # A folder that cannot be written to is found before the long wait.
            lines = segments.translate(translate)
            draft.write_bytes(rewrite(replace(document, translator=segments.look_up, kept=0)))
    except OSError as error:
        raise InputError(f"cannot write {output.name}: {error.strerror}") from None
    flagged, doubtful = doubts_about(lines)
    return {
        "path": str(output),
        "format": kind.name,
        "segments": segments.count,
        "kept": document.kept,
        "flagged": flagged,
        "doubtful": doubtful,
    }


def doubts_about(lines: Iterable[TranslatedLine]) -> tuple[int, list[TranslatedLine]]:
    """Returns how many of the lines have a fault, and the least confident of those."""
    flagged = sorted((line for line in lines if faults_among(line["flags"])), key=lambda line: line["confidence"])
    return len(flagged), flagged[:_MOST_DOUBTFUL]


class _Segments:
    """A document's distinct segments. Two are the same if they differ only in what their marks hold."""

    def __init__(self) -> None:
        self.count = 0
        self._sources: dict[Hashable, Segment] = {}
        self._translations: dict[Hashable, Segment] = {}

    def collect(self, segment: Segment) -> None:
        if has_letters(segment):
            self.count += 1
            self._sources.setdefault(_shape(segment), segment)

    def translate(self, translate: TranslateLines) -> list[TranslatedLine]:
        results = translate_segments(list(self._sources.values()), translate)
        for (shape, source), result in zip(self._sources.items(), results, strict=True):
            if result.segment != source:
                self._translations[shape] = result.segment
        return [result.line for result in results]

    def look_up(self, segment: Segment) -> Segment | None:
        """Returns the translation with this segment's own marks, or None if it is the same as the source."""
        shape = _shape(segment)
        if shape not in self._translations:
            return None
        own = dict(zip(self._sources[shape], segment, strict=True))
        return [own[piece] if isinstance(piece, Mark) else piece for piece in self._translations[shape]]


def _shape(segment: Segment) -> Hashable:
    return tuple((piece.role, piece.name) if isinstance(piece, Mark) else piece for piece in segment)


def _format_of(source: Path, output: Path, column: str | None) -> Format:
    kind = FORMATS.get(source.suffix.lower())
    if kind is None:
        raise InputError(f"{source.name} is not a document. A document's name ends in one of: {', '.join(FORMATS)}")
    if FORMATS.get(output.suffix.lower()) != kind:
        raise InputError(f"a document keeps its format, so {output.name} must end in {source.suffix.lower()}")
    if column is not None and kind.module not in _TABLE_MODULES:
        raise InputError(f"{source.name} is not a table, so it has no column '{column}'")
    return kind


def _read(source: Path) -> bytes:
    try:
        if source.stat().st_size > MOST_BYTES:
            raise InputError(f"{source.name} is over {MOST_BYTES >> 20} MiB, the limit for a document. Divide it.")
        return source.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {source.name}: {error.strerror}") from None


def _refuse_to_replace(source: Path, output: Path) -> None:
    if not output.exists():
        return
    if output.samefile(source):
        raise InputError(f"{source.name} would be replaced by its translation; name a new file for the output")
    if not output.is_file() or output.stat().st_size:
        raise InputError(f"{output.name} already exists, and may hold someone's corrections; name a new file")
