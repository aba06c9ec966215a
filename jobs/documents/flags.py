"""The reasons to distrust a translation."""

import re
import unicodedata
from collections.abc import Iterable

from lrmt.jobs.scoring.output_checks import fault_of

CUT_SHORT = "cut_short"
NUMBER_CHANGED = "number_changed"
UNSEEN_WORDS = "unseen_words"
RETRIED = "retried"
TERM_MISSING = "term_missing"
PLACEHOLDER_GUESSED = "placeholder_guessed"
FORMATTING_GUESSED = "formatting_guessed"
EMPTY, COPIED, LOOPING = "empty", "copied", "looping"

FLAG_WORDS = {
    EMPTY: "the model wrote nothing",
    COPIED: "copied, not translated",
    LOOPING: "the model kept repeating itself",
    RETRIED: "the first try repeated itself",
    CUT_SHORT: "may be cut short",
    NUMBER_CHANGED: "a number differs from the source",
    UNSEEN_WORDS: "has words that the model was not trained on",
    TERM_MISSING: "a term of the glossary is missing",
    PLACEHOLDER_GUESSED: "a placeholder's position was guessed",
    FORMATTING_GUESSED: "the extent of some formatting was guessed",
}
# A model is surest of itself when it goes wrong in these ways, so they set the confidence to 0.
FAILURES = frozenset({EMPTY, COPIED, LOOPING})

_NUMBER = re.compile(r"\d+(?:[.,:\u066b]\d+)*")
_THOUSANDS_MARK = re.compile(r"(?<=\d)[.,' \u00a0\u202f\u066c](?=\d{3}(?!\d)|\d\d,\d)")


def faults_among(flags: Iterable[str]) -> list[str]:
    """Leaves out `unseen_words`. With a small corpus most lines have it, and would hide those with a real fault."""
    return [flag for flag in flags if flag != UNSEEN_WORDS]


def in_words(flags: Iterable[str]) -> str:
    """Returns what the flags mean, for a person to read."""
    return "; ".join(FLAG_WORDS[flag] for flag in flags)


def text_flags(source: str, translation: str) -> list[str]:
    """Returns the flags that can be seen from the two texts alone."""
    flags = []
    fault = fault_of(translation, source)
    is_rightly_unchanged = not any(map(str.isalpha, source + translation)) and bool(translation)
    if fault and not is_rightly_unchanged:
        flags.append(fault)
    if translation and _changes_a_number(source, translation):
        flags.append(NUMBER_CHANGED)
    return flags


def _changes_a_number(source: str, translation: str) -> bool:
    """Languages write the same number with other digits, and with other marks between them."""
    if _numbers(source) == _numbers(translation):
        return False
    return _numbers(_THOUSANDS_MARK.sub("", source)) != _numbers(_THOUSANDS_MARK.sub("", translation))


def _numbers(text: str) -> list[list[str]]:
    """Returns each number as its runs of digits. Zeros count only after a mark, as in 0.05."""
    numbers = []
    for number in _NUMBER.findall(text):
        runs = ["".join(str(unicodedata.digit(each)) for each in run) for run in re.findall(r"\d+", number)]
        numbers.append([runs[0].lstrip("0"), *runs[1:]])
    return sorted(numbers)
