"""Choosing the BLEU tokenizer that suits the references' script."""

from collections import Counter
from collections.abc import Iterable

from lrmt.jobs.languages.word_characters import UNSPACED_SET, compile_pattern

# The first of these scripts to have its share of the letters decides. Names in Latin letters can outnumber the
# ideographs around them, and Japanese has more ideographs than kana, so the shares are low.
_TOKENIZERS = (
    (compile_pattern(r"[\p{Hiragana}\p{Katakana}]"), 0.1, "char"),
    (compile_pattern(r"\p{Han}"), 0.2, "zh"),
    (compile_pattern(rf"[{UNSPACED_SET}\p{{Tibetan}}]"), 0.2, "char"),
    # 13a knows only ASCII's punctuation, which is what these scripts end their sentences with.
    (compile_pattern(r"[\p{Latin}\p{Greek}\p{Cyrillic}\p{Hangul}\p{Common}]"), 0.5, "13a"),
)
_FOR_OTHER_SCRIPTS = "intl"


def resolve_tokenizer(tokenizer: str, references: Iterable[str]) -> str:
    """Returns the name of one of sacreBLEU's tokenizers. For `auto` it is the one that suits the references.

    The text decides, and not the language's code, because a code may name no script or the wrong one.
    """
    if tokenizer != "auto":
        return tokenizer
    characters = Counter[str]()
    for reference in references:
        characters.update(reference)
    letters = Counter({character: count for character, count in characters.items() if character.isalpha()})
    if not letters:
        return "13a"
    for script, min_share, suited in _TOKENIZERS:
        if sum(count for letter, count in letters.items() if script.match(letter)) >= min_share * letters.total():
            return suited
    return _FOR_OTHER_SCRIPTS
