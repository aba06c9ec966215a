"""Cutting a paragraph into sentences, in languages that no splitter has rules for."""

import re
from collections.abc import Iterator

import sentencex

_INITIALS = r"\w\. \w{1,3}\."  # as in "a. C."
_POSSIBLE_END = re.compile(rf"""(?:(?<![\w.])(?!{_INITIALS})(\w+)\.["'”’»]?|[?!।])\s+(?=["'“‘«¿¡]?(\w))""")
_LONGEST_ABBREVIATION = 4


def split_sentences(paragraph: str, language: str) -> list[str]:
    # English's rules know titles, initials and every script's full stops.
    pieces = sentencex.segment("en", paragraph) if paragraph else []
    is_english = language.partition("_")[0] in ("en", "eng")
    return [stripped for piece in pieces for each in _cut_again(piece, is_english) if (stripped := each.strip())]


def _cut_again(piece: str, is_english: bool) -> Iterator[str]:
    """Those rules never cut inside quotation marks, and take words such as Twi's "no" for abbreviations."""
    start = 0
    for found in _POSSIBLE_END.finditer(piece):
        word, next_letter = found.groups()
        is_plain = word and word.islower() and (len(word) > _LONGEST_ABBREVIATION or not is_english)
        if (is_plain and next_letter.isupper()) or (not word and not next_letter.islower()):
            yield piece[start : found.end()]
            start = found.end()
    yield piece[start:]
