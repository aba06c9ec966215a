"""What is ignored when transcripts are compared. A change to it needs a new version, which signatures carry."""

import unicodedata

import regex

VERSION = 1
_APOSTROPHES = str.maketrans(dict.fromkeys("’‘ʼ`´", "'"))
_INVISIBLE = regex.compile(r"\p{Cf}")
_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+(?:'[\p{L}\p{M}\p{N}]+)*")


def normalise(text: str) -> str:
    """Lower-case words, with their vowel signs, tone marks and inner apostrophes, and no other punctuation."""
    plain = unicodedata.normalize("NFC", _INVISIBLE.sub("", text.translate(_APOSTROPHES)).lower())
    return " ".join(_WORD.findall(plain))
