"""Cutting text that has no sentence ends into parts of a length that a model can translate."""

import math
from bisect import bisect_right

import regex

# The gaps between words, from the best place for a cut to the worst. The first alternative that matches names a gap.
_GAP = regex.compile(
    r"""(?<=\p{Terminal_Punctuation}(?<![.፡]))(\s+)     # after a comma, a colon or the like
    | (?<=[，、；：])()                                  # after one that needs no space
    | (?<=[\p{LB=SA}་](?<![ๆໆៗ]))(\s+)(?=[\p{LB=SA}\p{Tibetan}])(?![ๆໆៗ])  # where spaces part phrases, not words
    | (\s+)
    | (?<=[\u200b་፡])()                                 # after a script's own separator of words or syllables
    """,
    regex.VERBOSE,
)
_CHARACTER = regex.compile(r"\X")


def cut_between_words(text: str, longest: int) -> list[str]:
    """Returns parts of about equal length. One has more than `longest` characters only if it has no gap to cut at."""
    if len(text) <= longest:
        return [text]
    ranks = {gap.end(): gap.lastindex or 0 for gap in _GAP.finditer(text) if 0 < gap.end() < len(text)}
    gaps = list(ranks)
    parts = []
    start = 0
    while (remaining := len(text) - start) > longest:
        even_length = remaining // math.ceil(remaining / longest)
        first = bisect_right(gaps, start + even_length // 2)
        last = bisect_right(gaps, start + min(longest, even_length * 3 // 2))
        # With no gap in that stretch, the nearest on each side of it serve.
        choices = gaps[first:last] or [gap for gap in gaps[max(0, first - 1) : first + 1] if gap > start]
        if not choices:
            break
        _, _, cut = min((ranks[gap], abs(gap - start - even_length), gap) for gap in choices)
        parts.append(text[start:cut].strip())
        start = cut
    return [part for part in [*parts, text[start:].strip()] if part]


def cut_anywhere(text: str, longest: int) -> list[str]:
    """Returns parts of at most `longest` characters, cutting inside a word if need be.

    A letter keeps its marks, unless they are more than a part can hold.
    """
    return [piece for part in cut_between_words(text, longest) for piece in _cut_inside_word(part, longest)]


def _cut_inside_word(word: str, longest: int) -> list[str]:
    pieces = []
    start = 0
    while len(word) - start > longest:
        *_, last_character = _CHARACTER.findall(word[start : start + longest + 1])
        end = start + (longest + 1 - len(last_character) or longest)
        pieces.append(word[start:end])
        start = end
    return [*pieces, word[start:]]
