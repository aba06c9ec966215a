"""Why a row was repaired, dropped or doubted, and what was taken as a letter, in words."""

import unicodedata
from collections.abc import Mapping
from difflib import SequenceMatcher
from typing import Any

_CHARACTERS_NAMED = 2

REASONS = {
    "white_space": "white space",
    "invisible_characters": "invisible characters",
    "look_alikes": "look-alike letters",
    "keyboard": "digits and brackets typed for letters",
    "unicode_form": "Unicode form",
    "empty": "an empty side",
    "leaked": "share a sentence with a held-out row",
    "unused": "no phase trains on them",
    "corrected": "replaced by a correction",
    "duplicate": "duplicates",
    "untranslated": "the same on both sides",
    "wrong_script": "mostly in another script",
    "low_score": "below the top by score",
    "too_short": "too short",
    "too_long": "too long",
    "length_ratio": "one side far longer than the other",
    "mojibake": "mojibake",
    "missing": "the recording is not there",
    "broken": "the recording cannot be decoded",
    "silent": "silent",
    "no_transcript": "no transcript",
    "impossible_label": "more characters than the recording has frames",
    "leaked_audio": "the same sound as a held-out clip",
    "leaked_speaker": "by a held-out speaker",
    "recurring_transcript": "held out, with a transcript that a training clip also has",
    "lost_letters": "? inside a word",
}


def changed_characters(before: str, after: str) -> str:
    """Names the first characters that a repair changed, since the two texts may well look the same."""
    changes = SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    for kind, start, stop, new_start, new_stop in changes:
        if kind != "equal":
            old, new = _named(before[start:stop]), _named(after[new_start:new_stop])
            return f"{old} became {new}" if old and new else f"{old or new} was {'removed' if old else 'added'}"
    return ""


def _named(characters: str) -> str:
    names = [unicodedata.name(each, f"U+{ord(each):04X}").lower() for each in characters[:_CHARACTERS_NAMED]]
    return " + ".join(dict.fromkeys(names))


def letter_lines(report: Mapping[str, Any]) -> list[str]:
    """Returns what a data report says of the marks and symbols that are letters. An older report says nothing."""
    if settled := next((each["normaliser"] for each in report["corpora"].values() if each.get("normaliser")), None):
        return normaliser_lines(settled, "`letters` in the recipe")
    by_language = report.get("letters", {}).items()
    # A question mark may also be a lost letter. The warning about that gives both readings.
    if any("lost_letters" in each.get("suspect", {}) for each in report["corpora"].values()):
        by_language = [(language, letters.replace("?", "")) for language, letters in by_language]
    return [f"Used as letters in {language}: {' '.join(letters)}" for language, letters in by_language if letters]


def normaliser_lines(normaliser: Mapping[str, Any], setting: str) -> list[str]:
    """Describes a normaliser from its JSON. `setting` is how the user can choose other letters."""
    described = []
    for letter in normaliser["letters"]:
        if letter in normaliser["never_first"]:
            described.append(f"{letter} (but not before a word)")
        elif letter in normaliser["never_last"]:
            described.append(f"{letter} (but not after a word)")
        else:
            described.append(letter)
    lines = [
        f"Marks and symbols taken as letters: {'  '.join(described) or 'none'}",
        f"An apostrophe inside a word always counts. To choose the letters, give {setting}.",
    ]
    if normaliser["splits_unspaced"]:
        lines.append("The text does not mark where its words end, so WER counts each character as a word.")
    return lines
