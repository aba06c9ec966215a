"""Counting the ways in which output goes wrong that a score does not name."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cache

from lrmt.jobs.languages.normalising import normalise

# A stretch of up to 40 characters, with a letter in it, four times running.
_LOOP = re.compile(r"(?=[\W\d_]{0,39}[^\W\d_])(.{2,40}?)\1{3}")


def count_faults(sources: Sequence[str], outputs: Sequence[str], references: Sequence[str]) -> dict[str, int]:
    """An output is not faulted for what its reference also does."""
    counts = dict.fromkeys(("empty_outputs", "copied_outputs", "looping_outputs", "wrong_script_outputs"), 0)
    for source, output, reference in zip(sources, outputs, references, strict=True):
        counts["empty_outputs"] += not output.strip()
        counts["copied_outputs"] += "" != normalise(output) == normalise(source) != normalise(reference)
        counts["looping_outputs"] += _loops(output) and not _loops(reference)
        written, wanted = _main_script(output), _main_script(reference)
        counts["wrong_script_outputs"] += bool(written and wanted) and written != wanted
    return counts


def _loops(text: str) -> bool:
    return bool(_LOOP.search(f"{text.casefold()} "))


def _main_script(text: str) -> str | None:
    scripts = Counter(_script(each) for each in text if each.isalpha())
    return scripts.most_common(1)[0][0] if scripts else None


@cache
def _script(letter: str) -> str:
    name = unicodedata.name(letter, "").partition(" ")[0]
    return "CJK" if name in ("HIRAGANA", "KATAKANA") else name  # Japanese mixes them
