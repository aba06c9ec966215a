"""Counting the ways in which outputs go wrong that a score does not name."""

import re
from collections.abc import Sequence

from lrmt.jobs.languages.normalising import LanguageNormaliser
from lrmt.jobs.languages.scripts import main_script

_NORMALISER = LanguageNormaliser()
# This matches a stretch of up to 40 characters, with a letter in it, that comes four times running.
_LOOP = re.compile(r"(?=[\W\d_]{0,39}[^\W\d_])(.{2,40}?)\1{3}")


def count_faults(sources: Sequence[str], outputs: Sequence[str], references: Sequence[str]) -> dict[str, int]:
    """Returns how many outputs are empty, copy their source, repeat themselves, or are in the wrong script.

    An output is not faulted for copying or repeating if its reference does the same.
    """
    counts = dict.fromkeys(("empty_outputs", "copied_outputs", "looping_outputs", "wrong_script_outputs"), 0)
    for source, output, reference in zip(sources, outputs, references, strict=True):
        if not output.strip():
            counts["empty_outputs"] += 1
        if _copies(output, source) and not _copies(reference, source):
            counts["copied_outputs"] += 1
        if _loops(output) and not _loops(reference):
            counts["looping_outputs"] += 1
        output_script = main_script(output)
        reference_script = main_script(reference)
        if output_script and reference_script and output_script != reference_script:
            counts["wrong_script_outputs"] += 1
    return counts


def fault_of(output: str, source: str) -> str | None:
    """Returns `empty`, `copied` or `looping` for a translation that is so, and otherwise None."""
    if not _NORMALISER.words(output):
        return "empty"
    if _copies(output, source):
        return "copied"
    if _loops(output) and not _loops(source):
        return "looping"
    return None


def _copies(text: str, source: str) -> bool:
    words = _NORMALISER.words(text)
    return words != "" and words == _NORMALISER.words(source)


def _loops(text: str) -> bool:
    return bool(_LOOP.search(f"{text.casefold()} "))
