"""Which examples make up each update. It depends on the step alone, so a resumed run sees the same ones."""

import math
import zlib

import numpy as np

from lrmt.jobs.recipes.schema import Phase


def count_steps(phase: Phase, examples: int) -> int:
    return phase.steps or math.ceil((phase.epochs or 0) * examples / phase.batch_size)


class ExampleOrder:
    """Shuffled sweeps over the rows. With two directions, a row takes the other one on each sweep."""

    def __init__(self, rows: int, directions: int, phase: Phase, seed: int) -> None:
        self.steps = count_steps(phase, rows * directions)
        self._rows = rows
        self._directions = directions
        self._batch_size = phase.batch_size
        self._seed = (seed, zlib.crc32(phase.name.encode()))
        self._first_direction = np.random.default_rng(self._seed).integers(directions, size=rows, dtype=np.int8)
        self._sweep, self._order = -1, np.empty(0, np.int64)

    def update(self, step: int) -> list[tuple[int, int]]:
        """(row, direction) for each example of an update. Steps count from 0."""
        chosen = []
        for position in range(step * self._batch_size, (step + 1) * self._batch_size):
            sweep, offset = divmod(position, self._rows)
            if sweep != self._sweep:
                self._sweep, self._order = (
                    sweep,
                    np.random.default_rng((*self._seed, sweep + 1)).permutation(self._rows),
                )
            row = int(self._order[offset])
            chosen.append((row, (int(self._first_direction[row]) + sweep) % self._directions))
        return chosen

    def noise_seed(self, step: int) -> int:
        """For the update's dropout and sampling, so that no random state has to be saved."""
        return int(np.random.SeedSequence(self._seed, spawn_key=(step,)).generate_state(1)[0])
