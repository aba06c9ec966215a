"""Changing an update's examples at random, so that a small corpus teaches more than it says.

The changes depend only on the seed that they are given, so a resumed run makes the same ones.
"""

import random
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import regex

from lrmt.jobs.languages.scripts import main_script
from lrmt.jobs.recipes.phases import Augmentation
from lrmt.jobs.tokenizers.examples import Example, PromptLengths, as_tokens
from lrmt.jobs.tokenizers.text_tokenizer import TextTokenizer

_INVENTED_WORDS = 20_000  # With so many, it is easier to learn to copy than to learn them by heart.
_SHARE_OF_NUMBERS = 0.1
_SHARE_OF_NAMES = 0.25
_MOST_DIGITS = 4
# A longer run of letters is a whole phrase, in a script without spaces.
_WORD = regex.compile(r"(?<![\p{L}\p{M}])(?:\p{L}\p{M}*){4,16}(?![\p{L}\p{M}])")
_LETTER = regex.compile(r"\p{L}\p{M}*")


class InventedWord(NamedTuple):
    """A word's token ids in each side's vocabulary. They differ only if the model has one for each side."""

    source: list[int]
    target: list[int]


class InventedWords(NamedTuple):
    """Words that a model has never met, to be put into both sides of pairs so that it learns to copy such words."""

    words: list[InventedWord]
    rate: float  # This multiplies the phase's `invented_words`.


def invent_words(sources: Sequence[str], targets: Sequence[str], tokenizer: TextTokenizer) -> InventedWords:
    """Returns numbers, and words that are spliced from the start of one source word and the end of another.

    They look like the names and loan words that real sources will have. Between two scripts only numbers are copied.
    """
    generator = random.Random(0)
    text = " ".join(sources)
    real = set(_WORD.findall(text.lower()))
    spelled = [_LETTER.findall(word) for word in sorted(real)]
    copies_words = len(spelled) > 1 and main_script(text) == main_script(" ".join(targets))

    def invent() -> str:
        if not copies_words or generator.random() < _SHARE_OF_NUMBERS:
            return str(generator.randrange(10 ** generator.randint(1, _MOST_DIGITS)))
        first, second = generator.choice(spelled), generator.choice(spelled)
        letters = first[: generator.randint(2, len(first) - 1)] + second[generator.randint(1, len(second) - 2) :]
        return "".join(letters).capitalize() if generator.random() < _SHARE_OF_NAMES else "".join(letters)

    words = [word for word in (invent() for _ in range(_INVENTED_WORDS)) if word.lower() not in real]
    encoded = zip(tokenizer.encode(words), tokenizer.encode(words, as_target=True), strict=True)
    return InventedWords([InventedWord(*ids) for ids in encoded], 1.0 if copies_words else _SHARE_OF_NUMBERS)


class WordStarts(NamedTuple):
    """The ids of the tokens that begin a word, in each side's vocabulary."""

    source: frozenset[int]
    target: frozenset[int]

    @classmethod
    def among(cls, ids: Iterable[int], tokenizer: TextTokenizer) -> "WordStarts":
        """SentencePiece marks the space before a word as ▁, and byte-level tokenizers mark it as Ġ."""
        ids = list(ids)

        def of_side(as_target: bool) -> frozenset[int]:
            return frozenset(each for each in ids if (tokenizer.name(each, as_target) or "").startswith(("▁", "Ġ")))

        return cls(of_side(as_target=False), of_side(as_target=True))


class Augmenter:
    """Augments the examples of one corpus in one direction. No side grows past `max_tokens`."""

    def __init__(
        self,
        settings: Augmentation,
        prompt: PromptLengths,
        invented: InventedWords,
        word_starts: WordStarts,
        max_tokens: int,
    ) -> None:
        self._settings = settings
        self._prompt = prompt
        self._invented = invented
        self._word_starts = word_starts
        self._max_tokens = max_tokens

    def __call__(self, examples: Sequence[Example], generator: random.Random) -> list[Example]:
        """Returns the changed examples, of which there are fewer if some were joined."""
        changed: list[tuple[list[int], list[int]]] = []
        before, after, before_target = self._prompt
        for example in examples:
            source, target = self._with_invented_words(example.source.tolist(), example.target.tolist(), generator)
            if changed and generator.random() < self._settings.joined_pairs:
                # Short training sentences alone would teach the model to stop early in a long one.
                first_source, first_target = changed[-1]
                joined = (
                    first_source[: len(first_source) - after] + source[before:],
                    first_target[:-1] + target[before_target:],
                )
                if self._fits(*joined):
                    changed[-1] = joined
                    continue
            changed.append((source, target))
        return [Example(as_tokens(source), as_tokens(target)) for source, target in changed]

    def _with_invented_words(
        self, source: list[int], target: list[int], generator: random.Random
    ) -> tuple[list[int], list[int]]:
        """Puts each word at the same relative place on both sides, which is the best guess without an alignment."""
        rate = self._settings.invented_words * self._invented.rate
        before, after, before_target = self._prompt
        source_gaps = _gaps(source, before, len(source) - after, self._word_starts.source)
        places = [generator.random() for _ in source_gaps[1:] if generator.random() < rate]
        if not places:
            return source, target
        target_gaps = _gaps(target, before_target, len(target) - 1, self._word_starts.target)
        new_source, new_target = list(source), list(target)
        for place in sorted(places, reverse=True):  # Going from the end leaves the earlier gaps where they are.
            word = generator.choice(self._invented.words)
            _insert(new_source, source_gaps, place, word.source)
            _insert(new_target, target_gaps, place, word.target)
        return (new_source, new_target) if self._fits(new_source, new_target) else (source, target)

    def _fits(self, source: list[int], target: list[int]) -> bool:
        return max(len(source), len(target) - 1) <= self._max_tokens


def _gaps(tokens: list[int], start: int, stop: int, word_starts: frozenset[int]) -> list[int]:
    """Returns the positions before each word of the sentence in `tokens[start:stop]`, and then that of its end."""
    return [start, *(position for position in range(start + 1, stop) if tokens[position] in word_starts), stop]


def _insert(tokens: list[int], gaps: list[int], place: float, word: list[int]) -> None:
    position = gaps[int(place * len(gaps))]
    tokens[position:position] = word
