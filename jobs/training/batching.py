"""Which examples make up each update. It depends on the step alone, so a resumed run sees the same ones."""

import math
import zlib
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lrmt.jobs.recipes.schema import Phase

_PATTERN_LENGTH = 1000


class Source(NamedTuple):
    rows: int
    directions: int
    weight: float = 1.0
    tokens: NDArray[np.int64] | None = None  # [rows], on both sides; for batches by token count


class ExampleOrder:
    """Corpora take turns by weight, spread evenly, so that every stretch of training has its share of each."""

    def __init__(self, sources: Sequence[Source], phase: Phase, seed: int) -> None:
        """Epochs count sweeps over the first source."""
        self._by_tokens = phase.batch_tokens is not None
        self._batch_size = phase.batch_tokens or phase.batch_size or 1
        self._seed = (seed, zlib.crc32(phase.name.encode()))
        self._sweeps = [
            _Sweeps(each, (*self._seed, *[0, number] * bool(number))) for number, each in enumerate(sources)
        ]
        total = sum(each.weight for each in sources)
        self._turns = [max(1, round(_PATTERN_LENGTH * each.weight / total)) for each in sources]
        slots = [
            ((turn + 0.5) / turns, source, turn) for source, turns in enumerate(self._turns) for turn in range(turns)
        ]
        self._pattern = [(source, turn) for _, source, turn in sorted(slots)]
        self.shares = [turns / len(slots) for turns in self._turns]
        sweeps = [each.total_tokens if self._by_tokens else each.rows for each in self._sweeps]
        epoch = sweeps[0] * sources[0].directions / self.shares[0]
        self.steps = phase.steps or math.ceil((phase.epochs or 0) * epoch / self._batch_size)
        self.examples_per_update = [
            self._batch_size * share * each.rows / sweep
            for each, share, sweep in zip(sources, self.shares, sweeps, strict=True)
        ]

    def update(self, step: int) -> list[tuple[int, int, int]]:
        """(source, row, direction) for each example of an update. Steps count from 0."""
        positions = self._filling_tokens(step) if self._by_tokens else self._taking_turns(step)
        return [(source, *self._sweeps[source].at(position)) for source, position in positions]

    def _taking_turns(self, step: int) -> Iterator[tuple[int, int]]:
        for position in range(step * self._batch_size, (step + 1) * self._batch_size):
            rounds, slot = divmod(position, len(self._pattern))
            source, turn = self._pattern[slot]
            yield source, rounds * self._turns[source] + turn

    def _filling_tokens(self, step: int) -> Iterator[tuple[int, int]]:
        """Each corpus is one long run of tokens, cut evenly. An example belongs to the update in which it ends."""
        for source, (sweeps, share) in enumerate(zip(self._sweeps, self.shares, strict=True)):
            cuts = [sweeps.ended_by(round(each * self._batch_size * share)) for each in (step, step + 1)]
            yield from ((source, position) for position in range(*cuts))

    def noise_seed(self, step: int) -> int:
        """For the update's dropout and sampling, so that no random state has to be saved."""
        return int(np.random.SeedSequence(self._seed, spawn_key=(step,)).generate_state(1)[0])


class _Sweeps:
    """Shuffled sweeps over one corpus's rows. With two directions, a row takes the other one on each sweep."""

    def __init__(self, source: Source, seed: tuple[int, ...]) -> None:
        self._source = source
        self._seed = seed
        self._first_direction = np.random.default_rng(seed).integers(source.directions, size=source.rows, dtype=np.int8)
        self._tokens = np.ones(source.rows, np.int8) if source.tokens is None else source.tokens
        self.rows, self.total_tokens = source.rows, int(self._tokens.sum())
        self._shuffled = lru_cache(2)(self._shuffle)  # an update may span the end of a sweep

    def at(self, position: int) -> tuple[int, int]:
        sweep, offset = divmod(position, self.rows)
        row = int(self._shuffled(sweep)[0][offset])
        return row, (int(self._first_direction[row]) + sweep) % self._source.directions

    def ended_by(self, tokens: int) -> int:
        """How many examples lie wholly within the first so many tokens."""
        sweep, rest = divmod(tokens, self.total_tokens)
        return sweep * self.rows + int(self._shuffled(sweep)[1].searchsorted(rest, "right"))

    def _shuffle(self, sweep: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """The rows in order, and the token at which each ends."""
        order = np.random.default_rng((*self._seed, sweep + 1)).permutation(self.rows)
        return order, self._tokens[order].cumsum()
