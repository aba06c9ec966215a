"""A corpus as token ids, held flat so that memory is four bytes a token."""

from array import array
from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lrmt.jobs.data.readers.reading import Pair
from lrmt.jobs.recipes.schema import Direction
from lrmt.jobs.tokenizers.text_tokenizer import TextTokenizer

Tokens = NDArray[np.int32]
_PAIRS_PER_CHUNK = 4096


class Example(NamedTuple):
    source: Tokens
    target: Tokens  # from the decoder's start token to the end token: inputs are [:-1], labels [1:]

    @property
    def tokens(self) -> int:
        return len(self.source) + len(self.target) - 1


class _Sentences:
    def __init__(self) -> None:
        self.tokens = array("i")
        self._ends = array("q", [0])

    def append(self, ids: list[int]) -> None:
        self.tokens.extend(ids)
        self._ends.append(len(self.tokens))

    def lengths(self) -> NDArray[np.int64]:
        return np.diff(self._ends)

    def __getitem__(self, index: int) -> Tokens:
        return np.frombuffer(self.tokens[self._ends[index] : self._ends[index + 1]], np.int32)


class Examples:
    """Each pair in each direction. A pair over `max_tokens` is left out: cut short, its sides would not match."""

    def __init__(
        self,
        pairs: Iterable[Pair],
        codec: TextTokenizer,
        directions: Sequence[Direction],
        max_tokens: int,
        on_chunk: Callable[[], None] = lambda: None,
    ) -> None:
        self.pairs = self.too_long = 0
        self.directions = len(directions)
        self._sides = [(_Sentences(), _Sentences()) for _ in directions]
        stream = iter(pairs)
        while chunk := list(islice(stream, _PAIRS_PER_CHUNK)):
            on_chunk()
            for versions in zip(*(_encode(chunk, codec, direction) for direction in directions), strict=True):
                length = max(max(len(source), len(target) - 1) for source, target in versions)
                if length > max_tokens:
                    self.too_long += 1
                    continue
                self.pairs += 1
                for (sources, targets), (source, target) in zip(self._sides, versions, strict=True):
                    sources.append(source)
                    targets.append(target)

    def get(self, pair: int, direction: int) -> Example:
        sources, targets = self._sides[direction]
        return Example(sources[pair], targets[pair])

    def lengths(self) -> NDArray[np.int64]:
        """[directions, pairs, 2]: source tokens and labels."""
        return np.stack([np.stack([sources.lengths(), targets.lengths() - 1], 1) for sources, targets in self._sides])

    def longest(self, count: int) -> list[Example]:
        order = np.argsort(-self.lengths().sum(2), axis=None, kind="stable")[:count]
        return [self.get(index % self.pairs, index // self.pairs) for index in np.resize(order, count).tolist()]

    def vocabulary(self, with_sources: bool) -> Tokens:
        sides = [side for sources, targets in self._sides for side in [targets, sources][: 1 + with_sources]]
        return np.unique(np.concatenate([np.unique(side.tokens) for side in sides]))


def oriented(pairs: Sequence[Pair], direction: Direction) -> tuple[list[str], list[str]]:
    """(sources, references) of a corpus in this direction."""
    first, second = ([pair[side] for pair in pairs] for side in (0, 1))
    return (second, first) if direction.swapped else (first, second)


def _encode(pairs: Sequence[Pair], codec: TextTokenizer, direction: Direction) -> list[tuple[list[int], list[int]]]:
    frame = codec.frame(direction)
    sources, targets = oriented(pairs, direction)
    return [
        (frame.before_source + source + frame.after_source, [*frame.decoder_prompt, *target, codec.end])
        for source, target in zip(codec.encode(sources), codec.encode(targets, as_target=True), strict=True)
    ]
