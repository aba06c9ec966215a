"""Recognising Zawgyi, an older encoding of Burmese that uses Unicode's Myanmar characters for other signs.

It goes by sequences that no language has in Unicode. The characters themselves show nothing, because Shan, Mon and the
Karen languages rightly use those that are typical of Zawgyi.
"""

import re

import numpy as np

from lrmt.jobs.languages.characters import JoinedSentences

_VOWEL_E, _MEDIAL, _STACKER = "\u1031", "\u103b", "\u1039"
# A syllable has ended at a space, at punctuation, or at a vowel sign or tone mark.
_END_OF_SYLLABLE = r"[\s\"“(\u104a\u104b\u102b-\u1030\u1032\u1036-\u1039]"
_ONLY_IN_ZAWGYI = re.compile(
    # Zawgyi stores two signs before their consonant, where they are written. Unicode stores them after it.
    rf"[{_VOWEL_E}{_MEDIAL}](?<={_END_OF_SYLLABLE}.)[\u1000-\u1021{_MEDIAL}\u107e-\u1084]"
    # Zawgyi ends syllables with the character that, in Unicode, must have a consonant to stack after it.
    rf"|{_STACKER}(?![^\W\d_])"
)


def rows_in_zawgyi(sentences: JoinedSentences) -> list[int]:
    """Returns the indexes of the sentences that are in Zawgyi. A very short one may have nothing that shows it."""
    if _VOWEL_E not in sentences.joined and _STACKER not in sentences.joined:
        return []
    # The line feed in front stands before the first sentence, as one does before each of the others.
    positions = [found.start() - 1 for found in _ONLY_IN_ZAWGYI.finditer("\n" + sentences.joined)]
    return sentences.rows_containing(np.array(positions, np.intp))
