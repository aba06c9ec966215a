"""Which script, or writing system, a letter, a sentence or a language is written in.

Scripts are named by their ISO 15924 codes, such as `Deva`. A letter's script is its Script property in Unicode.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cache

import numpy as np
import regex
from fontTools import unicodedata as unicode_scripts  # type: ignore[import-untyped]
from numpy.typing import NDArray

from lrmt.jobs.languages.characters import CharacterTable, JoinedSentences, code_points
from lrmt.jobs.languages.codes import language_subtag, script_subtag
from lrmt.jobs.languages.word_characters import UNSPACED_SET, compile_pattern

LATIN = "Latn"
_SHARED = ("Zyyy", "Zinh", "Zzzz")  # Unicode gives these to characters of several scripts, or of none.
_JAPANESE = ("Hani", "Hira", "Kana")
_KOREAN = ("Hang", "Hani")
# NLLB's `sat_Beng` is Santali in Ol Chiki, whatever the code says. Santali is also really written in Bengali letters.
_SANTALI = "Olck or Beng"
# The Unicode scripts that make up each writing system that is not simply one of them.
_UNICODE_SCRIPTS = {
    "Hans": ("Hani",),
    "Hant": ("Hani",),
    "Hani": _JAPANESE,
    "Jpan": _JAPANESE,
    "Kore": _KOREAN,
    "Hang": _KOREAN,
    _SANTALI: ("Olck", "Beng"),
}
# A letter of these scripts is a whole syllable, which takes about three letters of an alphabet.
_SYLLABIC = ("Bamu", "Cans", "Cher", "Ethi", "Hang", "Hani", "Hira", "Kana", "Mend", "Vaii", "Yiii")
SYLLABLE_WEIGHT = 3
_LETTER_OR_MARK = regex.compile(r"[\p{L}\p{M}]")
# These further scripts may have invisible word separators too, although scores do not count them letter by letter.
_UNSPACED = compile_pattern(rf"[{UNSPACED_SET}\p{{Script=Tibt}}\p{{Script=Bugi}}\p{{Script=Batk}}]")
_ONE_UNSPACED = compile_pattern(f"({_UNSPACED.pattern})")
_FOREIGN_SHIFT = 8  # A character's weight is in the low bits of a number if it is native, and above them if foreign.
_FIRST_GREEK = 0x370  # Every letter before it is used with the Latin script.
_MAX_SHARE_IN_OTHER_SCRIPTS = 0.1


@cache
def letter_script(character: str) -> str | None:
    """Returns the script of a letter or mark, or None for any other character and for one that scripts share."""
    script: str = unicode_scripts.script(character)
    if script in _SHARED or not _LETTER_OR_MARK.match(character):
        return None
    return script


def unicode_scripts_of(script: str) -> tuple[str, ...]:
    """Returns the scripts of a writing system's letters. Most have one, but Japanese has three."""
    return _UNICODE_SCRIPTS.get(script, (script,))


def script_name(script: str) -> str:
    """Returns a script's name in English, such as `Devanagari` for `Deva`."""
    return " or ".join(unicode_scripts.script_name(each) for each in unicode_scripts_of(script))


def is_non_latin_letter(character: str) -> bool:
    """Tells whether a character is a letter of a script other than Latin. Modifier letters count as Latin."""
    if ord(character) < _FIRST_GREEK or not character.isalpha():
        return False
    return letter_script(character) not in (LATIN, None)


def has_non_latin_letter(text: str) -> bool:
    """Tells whether `is_non_latin_letter` holds for any character of a text, which may be very long."""
    codes = code_points(text)
    candidates = np.unique(codes[codes >= _FIRST_GREEK])
    return any(is_non_latin_letter(chr(code)) for code in candidates.tolist())


def is_unspaced(text: str) -> bool:
    """Tells whether a text has a character of a script that puts no spaces between words."""
    return bool(_UNSPACED.search(text))


def split_unspaced(word: str) -> list[str]:
    """Cuts a run of letters so that each character of a script without spaces stands alone, as a word would."""
    return list(filter(None, _ONE_UNSPACED.split(word)))


def main_script(text: str) -> str | None:
    """Returns the script that most of a text is in, or None if it has no letters. Japanese counts as `Hani`."""
    weights = Counter[str]()
    for character, count in Counter(text).items():
        if script := letter_script(character):
            weights["Hani" if script in _JAPANESE else script] += count * _weight(script, SYLLABLE_WEIGHT)
    if not weights:
        return None
    return weights.most_common(1)[0][0]


def declared_script(language: str) -> str | None:
    """Returns the script that a language code names, such as `Deva` for `npi_Deva`, or None if it names none."""
    script = script_subtag(language)
    if script and (script in _UNICODE_SCRIPTS or unicode_scripts.script_name(script, None)):
        return script
    return None


def expected_script(language: str) -> str | None:
    """Returns the script in which to expect a language's text. That is the declared one, unless the code misleads."""
    script = declared_script(language)
    if script == "Beng" and language_subtag(language) == "sat":
        return _SANTALI
    return script


def detect_script(sentences: Sequence[str]) -> str | None:
    """Returns the script that nearly all the sentences are in, or None. This serves languages whose code names none."""
    script = main_script("".join(sentences))
    if script and mostly_outside(JoinedSentences(sentences), script).mean() <= _MAX_SHARE_IN_OTHER_SCRIPTS:
        return script
    return None


def mostly_outside(
    sentences: JoinedSentences, script: str, syllable_weight: int = SYLLABLE_WEIGHT
) -> NDArray[np.bool_]:
    """Tells for each sentence whether less than a third of its letters are in the script. The shape is [sentences].

    A third is enough, because names often stay in a foreign script. Digits, punctuation and joiners are not counted,
    and a letter that is a whole syllable counts as `syllable_weight` letters.
    """
    weights = _character_weights(script, syllable_weight)(sentences.codes)
    foreign_positions = np.flatnonzero(weights >= 1 << _FOREIGN_SHIFT)
    count = len(sentences.texts)
    if not len(foreign_positions):
        return np.zeros(count, bool)
    foreign = np.bincount(sentences.rows_of(foreign_positions), weights[foreign_positions] >> _FOREIGN_SHIFT, count)
    weights[foreign_positions] = 0
    native = np.add.reduceat(weights, sentences.starts, dtype=np.uint32)
    return np.asarray(foreign > 2 * native)


def _weight(script: str, syllable_weight: int) -> int:
    return syllable_weight if script in _SYLLABIC else 1


@cache
def _character_weights(script: str, syllable_weight: int) -> CharacterTable:
    native = unicode_scripts_of(script)

    def weigh(character: str) -> int:
        own_script = letter_script(character)
        if own_script is None:
            return 0
        weight = _weight(own_script, syllable_weight)
        return weight if own_script in native else weight << _FOREIGN_SHIFT

    return CharacterTable(weigh)
