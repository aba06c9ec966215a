"""What `translate` says about its translations, on standard error."""

from collections.abc import Iterable, Mapping
from typing import Any

from lrmt.jobs.core.shortening import cut_short
from lrmt.jobs.documents.flags import faults_among, in_words
from lrmt.jobs.documents.translated import TranslatedLine
from lrmt.ui.cli.output import tell

_MOST_LINES_NAMED = 10
_SHOWN_CHARACTERS = 40


class Doubts:
    """Names the first few lines that have a flag, and counts the rest."""

    def __init__(self, is_typed: bool) -> None:
        self._is_typed = is_typed
        self._lines = 0
        self._flagged = 0

    def note(self, lines: Iterable[TranslatedLine]) -> None:
        for line in lines:
            self._lines += 1
            if self._is_typed and line["flags"]:
                tell(f"Check this: {in_words(line['flags'])}.")
            elif faults := faults_among(line["flags"]):
                self._flagged += 1
                if self._flagged <= _MOST_LINES_NAMED:
                    tell(f"Check line {self._lines:,}: {in_words(faults)}.")

    def finish(self) -> None:
        if self._flagged > _MOST_LINES_NAMED:
            tell(f"{self._flagged:,} of {self._lines:,} lines need checking. --json gives each line's flags.")


def document_summary(done: Mapping[str, Any]) -> str:
    """Describes what `translate_document` did."""
    counts = [f"{done['segments']:,} translated"]
    if done["kept"]:
        counts.append(f"{done['kept']:,} already translated and left alone")
    if done["flagged"]:
        counts.append(f"{done['flagged']:,} to check")
    lines = [done["path"], f"Segments: {', '.join(counts)}."]
    for line in done["doubtful"][:_MOST_LINES_NAMED]:
        lines.append(f"  {cut_short(line['source'], _SHOWN_CHARACTERS)}: {in_words(faults_among(line['flags']))}")
    return "\n".join(lines)
