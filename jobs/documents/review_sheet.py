"""Writing a workbook in which a speaker corrects a model's translations."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from openpyxl import Workbook
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.comments import Comment
from openpyxl.styles import Alignment, Font, PatternFill

from lrmt.jobs.core import files
from lrmt.jobs.data.readers.review_sheet import (
    CONFIDENCE_COLUMN,
    CORRECTION_COLUMN,
    DIRECTION_COLUMN,
    SOURCE_COLUMN,
    TRANSLATION_COLUMN,
)
from lrmt.jobs.recipes.directions import Direction

_WIDTHS = {
    SOURCE_COLUMN: 45,
    TRANSLATION_COLUMN: 45,
    CORRECTION_COLUMN: 45,
    CONFIDENCE_COLUMN: 12,
    "note": 30,
    DIRECTION_COLUMN: 20,
}
_INSTRUCTIONS = (
    "Write the right translation here, or ok if the model's is right. Rows that you leave empty are not used."
)


class ReviewRow(NamedTuple):
    source: str
    translation: str
    confidence: float
    note: str


def write_review_sheet(rows: Sequence[ReviewRow], direction: Direction, path: Path) -> None:
    """Each row names its direction, which thereby survives sorting, copying, and saving in another format."""
    workbook = Workbook()
    sheet = workbook.active
    sheet.title = "review"
    sheet.append(list(_WIDTHS))
    for row in rows:
        values = (row.source, row.translation, None, round(row.confidence, 2), row.note or None, direction.name)
        sheet.append([ILLEGAL_CHARACTERS_RE.sub("", each) if isinstance(each, str) else each for each in values])
    for (heading, *cells), width in zip(sheet.columns, _WIDTHS.values(), strict=True):
        heading.font = Font(bold=True)
        sheet.column_dimensions[heading.column_letter].width = width
        for cell in cells:
            cell.alignment = Alignment(wrap_text=True, vertical="top")
            if not isinstance(cell.value, float):
                cell.number_format = "@"  # Otherwise a spreadsheet would turn a typed 3/4 into a date.
            if isinstance(cell.value, str):
                cell.data_type = "s"  # openpyxl takes text that starts with = for a formula.
        if heading.value == CORRECTION_COLUMN:
            heading.comment = Comment(_INSTRUCTIONS, "lrmt-jobs", height=110, width=300)
            heading.fill = PatternFill("solid", fgColor="FFF2CC")
    sheet.freeze_panes = "A2"
    with files.atomically(path) as draft:
        workbook.save(draft)
