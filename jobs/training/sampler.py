"""Which examples make up each update. It depends on the step alone, so a resumed run sees the same ones."""

import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lrmt.jobs.data.fitness import unused_corpora
from lrmt.jobs.data.prepared import PreparedCorpus
from lrmt.jobs.recipes.phases import Phase
from lrmt.jobs.recipes.schema import Recipe

_PATTERN_LENGTH = 1000
_LEAST_CHECKS = 5  # in a phase of so many steps, which may be far short of an epoch


class Source(NamedTuple):
    rows: int
    directions: int
    weight: float = 1.0
    sizes: NDArray[Any] | None = None  # [rows], in tokens on both sides or in seconds; for batches by size


class BatchSampler:
    """Corpora take turns by weight, spread evenly, so that every stretch of training has its share of each."""

    def __init__(self, sources: Sequence[Source], phase: Phase, seed: int) -> None:
        """Epochs count sweeps over the first source."""
        self._examples = phase.batch_size
        self._batch_size = phase.batch_tokens or phase.batch_seconds or phase.batch_size or 1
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
        sweeps = [each.rows if self._examples else each.total_size for each in self._sweeps]
        epoch = sweeps[0] * sources[0].directions / self.shares[0]
        self.steps = phase.steps or math.ceil((phase.epochs or 0) * epoch / self._batch_size)
        every = phase.checkpoint_every
        by_epoch = min(epoch / self._batch_size, (phase.steps or math.inf) / _LEAST_CHECKS)
        self._steps_between_checks = max(1.0, by_epoch) if every == "epoch" else every
        self.checks = math.ceil(self.steps / self._steps_between_checks)
        self.examples_per_update = [
            self._batch_size * share * each.rows / sweep
            for each, share, sweep in zip(sources, self.shares, sweeps, strict=True)
        ]

    def update(self, step: int) -> list[tuple[int, int, int]]:
        """(source, row, direction) for each example of an update. Steps count from 0."""
        positions = self._taking_turns(step, self._examples) if self._examples else self._filling(step)
        return [(source, *self._sweeps[source].at(position)) for source, position in positions]

    def is_check_due(self, steps_done: int) -> bool:
        before, now = (each // self._steps_between_checks for each in (steps_done - 1, steps_done))
        return now > before or steps_done >= self.steps

    def _taking_turns(self, step: int, examples: int) -> Iterator[tuple[int, int]]:
        for position in range(step * examples, (step + 1) * examples):
            rounds, slot = divmod(position, len(self._pattern))
            source, turn = self._pattern[slot]
            yield source, rounds * self._turns[source] + turn

    def _filling(self, step: int) -> Iterator[tuple[int, int]]:
        """Each corpus is one long run of tokens or sound, cut evenly. An example goes where its end falls."""
        for source, (sweeps, share) in enumerate(zip(self._sweeps, self.shares, strict=True)):
            cuts = [sweeps.ended_by(each * self._batch_size * share) for each in (step, step + 1)]
            yield from ((source, position) for position in range(*cuts))

    def noise_seed(self, step: int) -> int:
        """For the update's dropout and sampling, so that no random state has to be saved."""
        return int(np.random.SeedSequence(self._seed, spawn_key=(step,)).generate_state(1)[0])


def dev_corpus(recipe: Recipe, phase: Phase, corpora: Mapping[str, PreparedCorpus]) -> str | None:
    candidates = [
        *phase.mix,
        *(name for name, corpus in recipe.corpora.items() if corpus.role == "dev"),
        *unused_corpora(recipe),
    ]
    return next((name for name in candidates if "dev" in corpora[name].parts), None)


class _Sweeps:
    """Shuffled sweeps over one corpus's rows. With two directions, a row takes the other one on each sweep."""

    def __init__(self, source: Source, seed: tuple[int, ...]) -> None:
        self._source = source
        self._seed = seed
        self._first_direction = np.random.default_rng(seed).integers(source.directions, size=source.rows, dtype=np.int8)
        self._sizes = np.ones(source.rows, np.int8) if source.sizes is None else source.sizes
        self.rows, self.total_size = source.rows, float(self._sizes.sum())
        self._shuffled = lru_cache(2)(self._shuffle)  # an update may span the end of a sweep

    def at(self, position: int) -> tuple[int, int]:
        sweep, offset = divmod(position, self.rows)
        row = int(self._shuffled(sweep)[0][offset])
        return row, (int(self._first_direction[row]) + sweep) % self._source.directions

    def ended_by(self, size: float) -> int:
        """How many examples lie wholly within the first so many tokens or seconds."""
        sweep, rest = divmod(size, self.total_size)
        return int(sweep) * self.rows + int(self._shuffled(int(sweep))[1].searchsorted(rest, "right"))

    def _shuffle(self, sweep: int) -> tuple[NDArray[np.int64], NDArray[Any]]:
        """The rows in order, and where each ends."""
        order = np.random.default_rng((*self._seed, sweep + 1)).permutation(self.rows)
        return order, self._sizes[order].cumsum()
