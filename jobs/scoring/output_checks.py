"""Counting the ways in which outputs go wrong that a score does not name."""

import re
from collections.abc import Sequence

from lrmt.jobs.languages.normalising import LanguageNormaliser
from lrmt.jobs.languages.scripts import main_script

_NORMALISER = LanguageNormaliser()
# This matches a stretch of up to 40 characters, that comes four times running. Only one with a letter is a loop.
_LOOP = re.compile(r"(.{2,40}?)\1{3,}", re.IGNORECASE)
_LETTERS_COMPARED = 4
_ROWS_THAT_SHOW_A_LANGUAGE = 60
_LEAST_FAMILIAR_SHARE = 0.15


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


def language_fit(outputs: Sequence[str], references: Sequence[str]) -> float | None:
    """Returns how like their references the outputs are spelt, which is about 1 for text in the same language.

    The first references show which runs of four letters the language has. The share of the other rows' outputs that
    is made of those runs is divided by that share of their references. It is None where that tells nothing, as in a
    tiny test set or a script of thousands of characters.
    """
    # More rows would hold nearly every run of letters that any language of the script has.
    sample_rows = min(len(references) // 2, _ROWS_THAT_SHOW_A_LANGUAGE)
    known = set(letter_runs(references[:sample_rows]))

    def familiar_share(texts: Sequence[str]) -> float | None:
        runs = letter_runs(texts[sample_rows:])
        return sum(run in known for run in runs) / len(runs) if runs else None

    of_outputs, of_references = familiar_share(outputs), familiar_share(references)
    if of_outputs is None or of_references is None or of_references < _LEAST_FAMILIAR_SHARE:
        return None
    return of_outputs / of_references


def letter_runs(texts: Sequence[str]) -> list[str]:
    """Returns every run of four letters or spaces in the texts, which is enough to tell one language from another."""
    lines = [f" {_NORMALISER.words(text)} " for text in texts]
    return [line[end - _LETTERS_COMPARED : end] for line in lines for end in range(_LETTERS_COMPARED, len(line) + 1)]


def fault_of(output: str, source: str) -> str | None:
    """Returns `empty`, `copied` or `looping` for a translation that is so, and otherwise None."""
    if not _NORMALISER.words(output):
        return "empty"
    if _copies(output, source):
        return "copied"
    if _loops(output) and not _loops(source):
        return "looping"
    return None


def without_loops(text: str) -> str:
    """Returns the text with one turn of each of its loops."""
    return _LOOP.sub(lambda found: found[1] if _has_letter(found[1]) else found[0], f"{text} ").strip()


def _copies(text: str, source: str) -> bool:
    words = _NORMALISER.words(text)
    return words != "" and words == _NORMALISER.words(source)


def _loops(text: str) -> bool:
    return any(_has_letter(found[1]) for found in _LOOP.finditer(f"{text} "))


def _has_letter(text: str) -> bool:
    return any(map(str.isalpha, text))
