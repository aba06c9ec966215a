"""Reading a sheet that `review` wrote, as a speaker has saved it, in any format that holds a table."""

from collections.abc import Iterator
from dataclasses import replace

from lrmt.jobs.data.readers.columns import ColumnSpec, Row

SOURCE_COLUMN = "source"
TRANSLATION_COLUMN = "translation"
CORRECTION_COLUMN = "correction"
CONFIDENCE_COLUMN = "confidence"
DIRECTION_COLUMN = "direction"
# A speaker writes one of these to say that the model's translation is right as it stands.
_APPROVALS = {"ok", "o.k", "okay", "✓", "✔", "✔\ufe0f", "✅", "√"}


def review_columns(spec: ColumnSpec) -> ColumnSpec:
    """Returns what to ask a table's reader for, so that `corrected_rows` can take its rows."""
    return replace(spec, pair=[SOURCE_COLUMN, CORRECTION_COLUMN], extras=[TRANSLATION_COLUMN])


def corrected_rows(rows: Iterator[Row]) -> Iterator[Row]:
    """Yields each source with its correction. A row that the speaker left alone is unchecked, and is skipped."""
    for line, source, correction, translation in rows:
        if correction.strip().casefold().rstrip(".!") in _APPROVALS:
            yield line, source, translation
        elif correction.strip():
            yield line, source, correction
