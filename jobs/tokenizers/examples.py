"""A corpus as token ids, held in flat arrays so that a token takes four bytes of memory."""

from array import array
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lrmt.jobs.data.readers.reading import Pair
from lrmt.jobs.recipes.directions import Direction, Languages
from lrmt.jobs.tokenizers.text_tokenizer import PromptTemplate, TextTokenizer

Tokens = NDArray[np.int32]
_PAIRS_PER_CHUNK = 4096


class Example(NamedTuple):
    """One pair in one direction, with its prompt."""

    source: Tokens
    target: Tokens  # From the decoder's start token to the end token. The inputs are [:-1], and the labels [1:].

    @property
    def tokens(self) -> int:
        """The number of positions that the model computes for it."""
        return len(self.source) + len(self.target) - 1


class PromptLengths(NamedTuple):
    """How many of an example's tokens are not its sentences. The target also has the end token after it."""

    before_source: int
    after_source: int
    before_target: int


def as_tokens(ids: Sequence[int]) -> Tokens:
    return np.array(ids, np.int32)


class _Sentences:
    """A list of token sequences that lie end to end in one array."""

    def __init__(self) -> None:
        self.tokens = array("i")
        self._offsets = array("q", [0])

    def append(self, ids: list[int]) -> None:
        self.tokens.extend(ids)
        self._offsets.append(len(self.tokens))

    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self._offsets)

    def __getitem__(self, index: int) -> Tokens:
        return np.frombuffer(self.tokens[self._offsets[index] : self._offsets[index + 1]], np.int32)


class Examples:
    """Each pair of a corpus in each direction.

    A pair with a side over `max_tokens` in any direction is left out, since its sides would not match if it were cut.

    Attributes:
        pairs: The number of pairs that were kept.
        too_long: The number that were left out.
        directions: The number of directions.
        prompts: The lengths of each direction's prompt.
    """

    def __init__(
        self,
        pairs: Iterable[Pair],
        languages: Languages,
        tokenizer: TextTokenizer,
        directions: Sequence[Direction],
        max_tokens: int,
        on_chunk: Callable[[], None] = lambda: None,
        generated_language: str | None = None,
    ) -> None:
        """`languages` are those of the pairs' two sides. A source in `generated_language` is tagged as a model's work.

        `on_chunk` is called every few thousand pairs, and may raise to stop the work.
        """
        self.pairs = 0
        self.too_long = 0
        self.directions = len(directions)
        self._sides = [(_Sentences(), _Sentences()) for _ in directions]
        templates = [_template(tokenizer, each, is_generated=each.source == generated_language) for each in directions]
        self.prompts = [PromptLengths(*map(len, template)) for template in templates]
        stream = iter(pairs)
        while chunk := list(islice(stream, _PAIRS_PER_CHUNK)):
            on_chunk()
            by_direction = [
                _encode(*languages.orient(chunk, direction), tokenizer, template)
                for direction, template in zip(directions, templates, strict=True)
            ]
            for versions in zip(*by_direction, strict=True):
                self._add(versions, max_tokens)

    def get(self, pair: int, direction: int) -> Example:
        sources, targets = self._sides[direction]
        return Example(sources[pair], targets[pair])

    def lengths(self) -> NDArray[np.int64]:
        """Returns each example's number of source tokens and of labels, as [directions, pairs, 2]."""
        return np.stack([np.stack([sources.lengths(), targets.lengths() - 1], 1) for sources, targets in self._sides])

    def longest(self, count: int) -> list[Example]:
        """Returns `count` examples, longest first. If there are fewer, they are repeated."""
        order = np.argsort(-self.lengths().sum(2), axis=None, kind="stable")[:count]
        return [self.get(index % self.pairs, index // self.pairs) for index in np.resize(order, count).tolist()]

    def vocabulary(self, with_sources: bool) -> Tokens:
        """Returns the sorted ids that occur in the targets and, if asked, in the sources."""
        sides = [targets for _, targets in self._sides]
        if with_sources:
            sides += [sources for sources, _ in self._sides]
        return np.unique(np.concatenate([np.unique(side.tokens) for side in sides]))

    def _add(self, versions: Sequence[tuple[list[int], list[int]]], max_tokens: int) -> None:
        """`versions` holds one pair's source and target in each direction."""
        if any(len(source) > max_tokens or len(target) - 1 > max_tokens for source, target in versions):
            self.too_long += 1
            return
        self.pairs += 1
        for (sources, targets), (source, target) in zip(self._sides, versions, strict=True):
            sources.append(source)
            targets.append(target)


def _template(tokenizer: TextTokenizer, direction: Direction, is_generated: bool) -> PromptTemplate:
    template = tokenizer.prompt_template(direction)
    if is_generated:
        return template._replace(before_source=template.before_source + tokenizer.generated_tag)
    return template


def _encode(
    sources: list[str], targets: list[str], tokenizer: TextTokenizer, template: PromptTemplate
) -> list[tuple[list[int], list[int]]]:
    return [
        (template.before_source + source + template.after_source, [*template.decoder_prompt, *target, tokenizer.end])
        for source, target in zip(tokenizer.encode(sources), tokenizer.encode(targets, as_target=True), strict=True)
    ]
