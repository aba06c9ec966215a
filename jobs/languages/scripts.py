"""Which script, or writing system, a letter, a sentence or a language is written in.

A script is named either by its ISO 15924 code (`Deva`) or as in Unicode's character names (`Devanagari`).
"""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cache

import numpy as np
import regex
from numpy.typing import NDArray

from lrmt.jobs.languages.characters import CharacterTable, JoinedSentences, code_points
from lrmt.jobs.languages.codes import script_subtag

_JAPANESE = ["Hani", "Hira", "Kana"]
_KOREAN = ["Hang", "Hani"]
# The Unicode scripts that make up each writing system that is not simply one of them.
_UNICODE_SCRIPTS = {
    "Hans": ["Hani"],
    "Hant": ["Hani"],
    "Jpan": _JAPANESE,
    "Cjk": _JAPANESE,
    "Hiragana": _JAPANESE,
    "Kore": _KOREAN,
    "Hang": _KOREAN,
    "Hangul": _KOREAN,
}
_IN_EVERY_SCRIPT = regex.compile(r"[^\p{L}\p{M}]|\p{Script=Common}|\p{Script=Inherited}")
_NEUTRAL, _NATIVE, _FOREIGN = 0, 1, 2  # What a character is to a script. The last two are distinct bits.
_FIRST_GREEK = 0x370  # Every letter before it is used with the Latin script.
_MAX_SHARE_IN_OTHER_SCRIPTS = 0.1


@cache
def letter_script(letter: str) -> str:
    """Returns the script of a letter, which is the first word of its Unicode name: `Latin`, `Devanagari`, `Cjk`.

    The result is empty for a character that has no name.
    """
    return unicodedata.name(letter, "").partition(" ")[0].title()


def is_non_latin_letter(character: str) -> bool:
    """Tells whether a character is a letter of a script other than Latin. Modifier letters count as Latin."""
    if ord(character) < _FIRST_GREEK or not character.isalpha():
        return False
    return letter_script(character) not in ("Latin", "Modifier")


def has_non_latin_letter(text: str) -> bool:
    """Tells whether `is_non_latin_letter` holds for any character of a text, which may be very long."""
    codes = code_points(text)
    candidates = np.unique(codes[codes >= _FIRST_GREEK])
    return any(is_non_latin_letter(chr(code)) for code in candidates.tolist())


def main_script(text: str) -> str | None:
    """Returns the script that most of a text's letters are in, or None if it has no letters."""
    counts = Counter[str]()
    for letter in filter(str.isalpha, text):
        script = letter_script(letter)
        if script in ("Hiragana", "Katakana"):  # Japanese mixes these with Chinese characters.
            script = "Cjk"
        counts[script] += 1
    if not counts:
        return None
    return counts.most_common(1)[0][0]


def declared_script(language: str) -> str | None:
    """Returns the script that a language code names, such as `Deva` for `npi_Deva`, or None if it names none."""
    script = script_subtag(language)
    if script and _is_known_script(script):
        return script
    return None


def detect_script(sentences: Sequence[str]) -> str | None:
    """Returns the script that nearly all the sentences are in, or None. This serves languages whose code names none."""
    letters = Counter(filter(str.isalpha, "".join(sentences)))
    if not letters:
        return None
    commonest_letter = letters.most_common(1)[0][0]
    script = letter_script(commonest_letter)
    if not _is_known_script(script):
        return None
    if mostly_outside(JoinedSentences(sentences), script).mean() > _MAX_SHARE_IN_OTHER_SCRIPTS:
        return None
    return script


def mostly_outside(sentences: JoinedSentences, script: str) -> NDArray[np.bool_]:
    """Tells for each sentence whether less than a third of its letters are in the script. The shape is [sentences].

    A third is enough, because names often stay in a foreign script. Digits, punctuation and joiners are not counted.
    """
    kinds = _character_kinds(script)(sentences.codes)
    count = len(sentences.texts)
    foreign = np.bincount(sentences.rows_of(np.flatnonzero(kinds == _FOREIGN)), minlength=count)
    if not foreign.any():
        return np.zeros(count, bool)
    native = np.add.reduceat(kinds & _NATIVE, sentences.starts)
    return np.asarray(foreign > 2 * native)


def _is_known_script(name: str) -> bool:
    if not name:
        return False
    try:
        _character_kinds(name)
    except regex.error:
        return False
    return True


@cache
def _character_kinds(script: str) -> CharacterTable:
    """Returns a table of what each character is to the script. Raises `regex.error` if Unicode has no such script."""
    native = regex.compile("|".join(rf"\p{{Script={each}}}" for each in _UNICODE_SCRIPTS.get(script, [script])))

    def kind(character: str) -> int:
        if _IN_EVERY_SCRIPT.match(character):
            return _NEUTRAL
        return _NATIVE if native.match(character) else _FOREIGN

    return CharacterTable(kind)
