"""What is ignored when transcripts are compared. A change to it needs a new version, which signatures carry."""

import unicodedata

import regex

VERSION = 1
_APOSTROPHES = str.maketrans(dict.fromkeys("’‘ʼ`´", "'"))
_INVISIBLE = regex.compile(r"\p{Cf}")
_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+(?:'[\p{L}\p{M}\p{N}]+)*")


def normalise(text: str) -> str:
    """Returns the words in lower case, with their vowel signs, tone marks and inner apostrophes.

    All other punctuation is removed, and the words are joined by single spaces.
    """
    plain = unicodedata.normalize("NFC", _INVISIBLE.sub("", text.translate(_APOSTROPHES)).lower())
    return " ".join(_WORD.findall(plain))
