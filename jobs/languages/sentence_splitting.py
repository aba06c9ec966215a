"""Cutting a paragraph into sentences, in languages that no splitter has rules for."""

import re
from collections.abc import Iterator

import sentencex

from lrmt.jobs.languages.codes import is_english

_INITIALS = r"\w\. \w{1,3}\."  # An example is "a. C."
# This matches a word with a full stop, or one of ? ! and the danda, and then a space. Its groups are that word and the
# first letter of what follows.
_POSSIBLE_END = re.compile(rf"""(?:(?<![\w.])(?!{_INITIALS})(\w+)\.["'”’»]?|[?!।])\s+(?=["'“‘«¿¡]?(\w))""")
_LONGEST_ABBREVIATION = 4


def split_sentences(paragraph: str, language: str) -> list[str]:
    """Returns the sentences of a paragraph, without the white space around them."""
    if not paragraph:
        return []
    in_english = is_english(language)
    sentences = []
    # The rules for English serve every language, since they know titles, initials and every script's full stops.
    for piece in sentencex.segment("en", paragraph):
        sentences += [sentence.strip() for sentence in _split_further(piece, in_english)]
    return [sentence for sentence in sentences if sentence]


def _split_further(piece: str, in_english: bool) -> Iterator[str]:
    """Makes the cuts that the rules for English miss.

    They never cut inside quotation marks, and they take words such as Twi's "no" for abbreviations.
    """
    start = 0
    for found in _POSSIBLE_END.finditer(piece):
        word, next_letter = found.groups()
        if _ends_sentence(word, next_letter, in_english):
            yield piece[start : found.end()]
            start = found.end()
    yield piece[start:]


def _ends_sentence(word: str | None, next_letter: str, in_english: bool) -> bool:
    """`word` is the word before a full stop, or None if the mark is another one."""
    if not word:
        return not next_letter.islower()
    if in_english and len(word) <= _LONGEST_ABBREVIATION:
        return False
    return word.islower() and next_letter.isupper()
