"""Choosing the examples of each update.

The choice depends only on the seed, the phase and the step. A resumed run therefore sees the same examples, and a
checkpoint needs to hold no position in the data.
"""

import math
import zlib
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lrmt.jobs.recipes.phases import Phase

_PATTERN_LENGTH = 1000  # The corpora's turns repeat after about this many examples.
_LEAST_CHECKS = 5  # A phase whose length is given in steps may be far short of an epoch, and still needs dev checks.


class Source(NamedTuple):
    """One corpus of a phase's mix."""

    rows: int
    directions: int
    weight: float | None = 1.0  # With None, its size decides its share.
    # Batches by size need each row's size [rows], in tokens on both sides or in seconds.
    sizes: NDArray[Any] | None = None


class BatchSampler:
    """Draws updates from a mix of corpora, so that every stretch of training has each corpus's share.

    A batch is measured in examples, tokens or seconds, as the phase says. An epoch is one sweep over the first source
    in each of its directions. In a union, it is as long as one such sweep over every source.
    """

    steps: int  # The phase has this many updates.
    checks: int  # It has this many dev checks after its start.
    shares: list[float]  # These are the sources' shares of a batch, and add up to 1.
    examples_per_update: list[float]  # This is the mean number for each source.

    def __init__(self, sources: Sequence[Source], phase: Phase, seed: int) -> None:
        self._examples_per_batch = phase.batch_size
        self._batch_size = phase.batch_tokens or phase.batch_seconds or phase.batch_size or 1
        self._seed = (seed, zlib.crc32(phase.name.encode()))
        self._sweeps = [_Sweeps(source, self._source_seed(number)) for number, source in enumerate(sources)]

        # These sizes are in the unit in which batches are measured.
        sweep_sizes = [sweeps.rows if self._examples_per_batch else sweeps.total_size for sweeps in self._sweeps]
        sizes = [size * source.directions for size, source in zip(sweep_sizes, sources, strict=True)]

        weights = mix_weights([source.weight for source in sources], sizes, phase)
        self._turns = [max(1, round(_PATTERN_LENGTH * weight / sum(weights))) for weight in weights]
        self._pattern = _spread_evenly(self._turns)
        self.shares = [turns / len(self._pattern) for turns in self._turns]

        epoch_size = sum(sizes) if phase.is_union else sizes[0] / self.shares[0]
        self.steps = phase.steps or math.ceil((phase.epochs or 0) * epoch_size / self._batch_size)
        self._steps_between_checks = _steps_between_checks(phase, steps_per_epoch=epoch_size / self._batch_size)
        self.checks = math.ceil(self.steps / self._steps_between_checks)
        self.examples_per_update = [
            self._batch_size * share * source.rows / sweep_size
            for source, share, sweep_size in zip(sources, self.shares, sweep_sizes, strict=True)
        ]

    def update(self, step: int) -> list[tuple[int, int, int]]:
        """Returns the numbers of the source, row and direction of each example of an update. Steps count from 0."""
        if self._examples_per_batch:
            positions = self._positions_by_count(step, self._examples_per_batch)
        else:
            positions = self._positions_by_size(step)
        return [(source, *self._sweeps[source].at(position)) for source, position in positions]

    def is_check_due(self, steps_done: int) -> bool:
        """Returns whether a dev check follows this many updates. One always follows the last."""
        checks_before = (steps_done - 1) // self._steps_between_checks
        checks_now = steps_done // self._steps_between_checks
        return checks_now > checks_before or steps_done >= self.steps

    def noise_seed(self, step: int) -> int:
        """Returns the seed of an update's dropout and sampling, so that no random state has to be saved."""
        return int(np.random.SeedSequence(self._seed, spawn_key=(step,)).generate_state(1)[0])

    def _source_seed(self, number: int) -> tuple[int, ...]:
        """The first source has the phase's own seed, so adding a corpus to a mix does not change its order."""
        if number == 0:
            return self._seed
        return (*self._seed, 0, number)

    def _positions_by_count(self, step: int, examples: int) -> Iterator[tuple[int, int]]:
        """Yields each example's source and its position in that source's sweeps. The sources take turns."""
        for index in range(step * examples, (step + 1) * examples):
            repeats, place = divmod(index, len(self._pattern))
            source, turn = self._pattern[place]
            yield source, repeats * self._turns[source] + turn

    def _positions_by_size(self, step: int) -> Iterator[tuple[int, int]]:
        """Yields each example's source and its position in that source's sweeps.

        Each source is one long run of tokens or sound, which is cut into equal lengths. An example goes into the
        update in which its end falls.
        """
        for source, (sweeps, share) in enumerate(zip(self._sweeps, self.shares, strict=True)):
            first = sweeps.count_within(step * self._batch_size * share)
            last = sweeps.count_within((step + 1) * self._batch_size * share)
            for position in range(first, last):
                yield source, position


def mix_weights(weights: Sequence[float | None], sizes: Sequence[float], phase: Phase) -> list[float]:
    """Returns the weight of each of a phase's corpora, given the size of one epoch over each.

    In a union, they go by size. Elsewhere, a corpus without a weight is seen as often as the first one, but never
    takes more of a batch than that does.
    """
    if phase.is_union:
        return [size ** (1 / phase.temperature) for size in sizes]
    first = weights[0] or 1.0
    return [weight or first * min(1.0, size / sizes[0]) for weight, size in zip(weights, sizes, strict=True)]


def _spread_evenly(turns: Sequence[int]) -> list[tuple[int, int]]:
    """Returns every (source, turn) in an order that spreads each source's turns evenly over the whole."""
    places = [((turn + 0.5) / count, source, turn) for source, count in enumerate(turns) for turn in range(count)]
    return [(source, turn) for _, source, turn in sorted(places)]


def _steps_between_checks(phase: Phase, steps_per_epoch: float) -> float:
    if phase.checkpoint_every != "epoch":
        return phase.checkpoint_every
    if phase.steps:
        return max(1.0, min(steps_per_epoch, phase.steps / _LEAST_CHECKS))
    return max(1.0, steps_per_epoch)


class _Sweep(NamedTuple):
    rows: NDArray[np.int64]  # These are all the rows, shuffled.
    ends: NDArray[Any]  # This is the running total of their sizes.


class _Sweeps:
    """An endless series of shuffled sweeps over one corpus's rows. A row takes its next direction on each sweep."""

    def __init__(self, source: Source, seed: tuple[int, ...]) -> None:
        self._directions = source.directions
        self._seed = seed
        self._first_direction = np.random.default_rng(seed).integers(source.directions, size=source.rows, dtype=np.int8)
        self._sizes = np.ones(source.rows, np.int8) if source.sizes is None else source.sizes
        self._sweep = lru_cache(2)(self._shuffle)  # Two are kept, because an update may span the end of a sweep.
        self.rows = source.rows
        self.total_size = float(self._sizes.sum())

    def at(self, position: int) -> tuple[int, int]:
        """Returns the row and the direction of the example at this position, counting from the first sweep's start."""
        sweep, offset = divmod(position, self.rows)
        row = int(self._sweep(sweep).rows[offset])
        return row, (int(self._first_direction[row]) + sweep) % self._directions

    def count_within(self, size: float) -> int:
        """Returns how many examples lie wholly within the first `size` tokens or seconds."""
        whole_sweeps, rest = divmod(size, self.total_size)
        in_last_sweep = self._sweep(int(whole_sweeps)).ends.searchsorted(rest, "right")
        return int(whole_sweeps) * self.rows + int(in_last_sweep)

    def _shuffle(self, sweep: int) -> _Sweep:
        rows = np.random.default_rng((*self._seed, sweep + 1)).permutation(self.rows)
        return _Sweep(rows, self._sizes[rows].cumsum())
