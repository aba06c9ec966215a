"""The letters of a language that an English keyboard lacks, for the buttons beside a box of text."""

from collections import Counter
from collections.abc import Sequence

import regex

from lrmt.jobs.languages.scripts import LATIN, main_script

_LETTER = regex.compile(r"\p{L}\p{M}*")
_MOST_KEYS = 12
_LEAST_SHARE_OF_SENTENCES = 0.005  # A rarer letter is likelier to come from a foreign name.


def keys_to_type(sentences: Sequence[str]) -> list[str]:
    """Returns the commonest such letters, and then their capitals. Another script needs a keyboard of its own."""
    if main_script(" ".join(sentences)) != LATIN:
        return []
    counts = Counter(letter for each in sentences for letter in set(_LETTER.findall(each.lower())))
    least = _LEAST_SHARE_OF_SENTENCES * len(sentences)
    letters = [letter for letter, count in counts.most_common() if count >= least and not letter.isascii()]
    letters = sorted(letters[:_MOST_KEYS])
    return letters + [letter.upper() for letter in letters if letter.upper().lower() == letter != letter.upper()]
