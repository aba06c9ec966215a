"""A phase's sentence pairs as the model will see them. Training and its forecast both use this."""

import math
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from typing import NamedTuple

import numpy as np

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.generated import stand_in_pairs
from lrmt.jobs.data.prepared import Part, PreparedCorpus
from lrmt.jobs.data.readers.reading import Pair
from lrmt.jobs.models.base_model import BaseModel
from lrmt.jobs.models.families import MAX_SOURCE_TOKENS
from lrmt.jobs.recipes.directions import Direction, Languages
from lrmt.jobs.recipes.orthography import rules_for_language
from lrmt.jobs.recipes.phases import Phase
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.runtime.model_shape import ModelShape
from lrmt.jobs.tasks.translation.memory import Workload
from lrmt.jobs.tokenizers.examples import Example, Examples, Tokens, as_tokens
from lrmt.jobs.tokenizers.text_tokenizer import PretrainedTokenizer
from lrmt.jobs.training.accumulation import count_tokens
from lrmt.jobs.training.augmentation import Augmenter, InventedWords, WordStarts, invent_words
from lrmt.jobs.training.dev_sets import dev_corpora, dev_name
from lrmt.jobs.training.losses import sampled_rows
from lrmt.jobs.training.sampler import BatchSampler, Source

_ROWS_TO_INVENT_FROM = 20_000
_TOKENS_PER_INVENTED_WORD = 5  # This is on the high side, since it sizes memory.


class Rows(NamedTuple):
    """Some pairs in one direction."""

    sources: list[str]
    references: list[str]


class PhaseData:
    """Tokenizes a phase's corpora, and calls `on_chunk` now and then while it does.

    `generated` has the pairs that were made from the corpora in one language. A forecast has none, and takes each
    sentence to stand for its own translation.
    """

    directions: list[Direction]
    directions_so_far: list[Direction]  # These include those that only earlier phases trained.
    train: list[Examples]  # There is one for each of the phase's streams.
    sampler: BatchSampler
    longest: list[Example]  # These are the longest examples, as many as an update has, with the longest first.
    dev_name: str | None
    dev: dict[Direction, Rows]  # It has those of `directions_so_far` that have dev rows.
    probes: dict[Direction, list[str]]  # These are the recipe's own sentences to show at each dev check.
    softmax_tokens: Tokens | None  # A sampled softmax always covers these. None means that the softmax is exact.
    trained_tokens: Tokens | None  # A full fine-tune trains only these embedding rows. None means all of them.
    workload: Workload

    def __init__(
        self,
        recipe: Recipe,
        phase: Phase,
        corpora: Mapping[str, PreparedCorpus],
        tokenizer: PretrainedTokenizer,
        base: BaseModel,
        on_chunk: Callable[[], None] = lambda: None,
        generated: Mapping[str, Part] | None = None,
    ) -> None:
        self._recipe = recipe
        self._tokenizer = tokenizer
        self._added_ids = np.array(tokenizer.added_ids, np.int32)
        self._streams = recipe.streams(phase)
        self._corpora = corpora
        self._generated = generated or {}
        self.directions = recipe.directions(phase)
        self.directions_so_far = recipe.directions(*recipe.phases[: recipe.phases.index(phase) + 1])

        max_tokens = recipe.model.max_tokens
        self.train = []
        sources = []
        for name, directions, weight in self._streams:
            translated = recipe.to_generate(phase).get(name)
            examples = Examples(
                self._training_pairs(name),
                recipe.languages_of(name),
                tokenizer,
                directions,
                max_tokens,
                on_chunk,
                generated_language=translated.target if translated else None,
            )
            if not examples.pairs:
                raise InputError(f"every pair of '{name}' is over {max_tokens} tokens; raise model.max_tokens")
            self.train.append(examples)
            # A pair's size is its tokens on both sides, in the direction in which it has the most.
            sizes = examples.lengths().sum(2).max(0) if phase.batch_tokens else None
            sources.append(Source(examples.pairs, examples.directions, weight, sizes))
        self.sampler = BatchSampler(sources, phase, recipe.seed)
        self.longest = self._longest_examples(phase.batch_size or math.ceil(sum(self.sampler.examples_per_update)))

        self.dev_name = dev_name(recipe, phase, corpora)
        self.dev = {
            direction: self._oriented(name, corpora[name].parts["dev"].read(), direction)
            for direction, name in dev_corpora(recipe, phase, corpora, self.directions_so_far).items()
        }
        self.probes = {
            direction: rules_for_language(recipe, direction.source).apply(recipe.probes.get(direction.source, []))
            for direction in self.directions
        }

        self._invented = self._invent_words(phase)
        self._augmenters = self._make_augmenters(phase)
        self.softmax_tokens = self._choose_softmax_tokens(recipe, base)
        self.trained_tokens = None
        if self.softmax_tokens is not None and base.shape.tables == 1 and not recipe.model.adapter:
            self.trained_tokens = self._tokens_in_use(with_sources=True)
        self.workload = self._workload(phase, base.shape)

    def update(self, step: int) -> list[Example]:
        """Returns the examples of the update numbered `step`, from 0."""
        drawn = self.sampler.update(step)
        if not self._augmenters:
            return [self.train[source].get(pair, direction) for source, pair, direction in drawn]
        alike = defaultdict(list)
        for source, pair, direction in drawn:
            alike[source, direction].append(self.train[source].get(pair, direction))
        generator = random.Random(self.sampler.noise_seed(step))
        return [example for key, examples in alike.items() for example in self._augmenters[key](examples, generator)]

    def growth_by_augmenting(self) -> float:
        """Returns the factor by which augmentation changes the number of tokens, as the first update shows it."""
        plain = [self.train[source].get(pair, direction) for source, pair, direction in self.sampler.update(0)]
        return count_tokens(self.update(0)) / count_tokens(plain)

    @property
    def own_dev(self) -> dict[Direction, Rows]:
        """The dev rows of the directions that this phase trains."""
        return {direction: rows for direction, rows in self.dev.items() if direction in self.directions}

    def dev_examples(self) -> list[Example]:
        """Returns the dev rows of the phase's own directions as the model would be trained on them."""
        found = []
        for direction, rows in self.own_dev.items():
            languages = Languages(source=direction.source, target=direction.target)
            examples = Examples(zip(*rows, strict=True), languages, self._tokenizer, [direction], MAX_SOURCE_TOKENS)
            found += [examples.get(pair, 0) for pair in range(examples.pairs)]
        return found

    def first_rows(self, count: int) -> dict[Direction, Rows]:
        """Returns, for each direction, the first training rows of the first corpus that has its languages."""
        found = {}
        for direction in self.directions:
            name = next(name for name, *_ in self._streams if self._recipe.languages_of(name).among([direction]))
            found[direction] = self._oriented(name, islice(self._training_pairs(name), count), direction)
        return found

    def _training_pairs(self, corpus: str) -> Iterable[Pair]:
        if corpus in self._generated:
            return self._generated[corpus].read()
        return stand_in_pairs(self._corpora[corpus].parts["train"], self._recipe.corpora[corpus])

    def _oriented(self, corpus: str, pairs: Iterable[Pair], direction: Direction) -> Rows:
        return Rows(*self._recipe.languages_of(corpus).orient(list(pairs), direction))

    def _invent_words(self, phase: Phase) -> dict[Direction, InventedWords]:
        if not phase.augment.invented_words:
            return {}
        sample = self.first_rows(_ROWS_TO_INVENT_FROM)
        return {direction: invent_words(*rows, self._tokenizer) for direction, rows in sample.items()}

    def _make_augmenters(self, phase: Phase) -> dict[tuple[int, int], Augmenter]:
        """Returns an augmenter for each stream and each of its directions, by their numbers."""
        if not phase.augment.is_on:
            return {}
        word_starts = WordStarts.among(self._tokens_in_use(with_sources=True).tolist(), self._tokenizer)
        augmenters = {}
        for source, (stream, examples) in enumerate(zip(self._streams, self.train, strict=True)):
            for number, (direction, prompt) in enumerate(zip(stream.directions, examples.prompts, strict=True)):
                invented = self._invented.get(direction, InventedWords([], rate=0.0))
                augmenter = Augmenter(phase.augment, prompt, invented, word_starts, self._recipe.model.max_tokens)
                augmenters[source, number] = augmenter
        return augmenters

    def _longest_examples(self, count: int) -> list[Example]:
        candidates = [example for examples in self.train for example in examples.longest(count)]
        return sorted(candidates, key=lambda example: -example.tokens)[:count]

    def _choose_softmax_tokens(self, recipe: Recipe, base: BaseModel) -> Tokens | None:
        # An untrained output row needs negative gradients, so only a pretrained model may sample the softmax.
        if recipe.training.softmax != "sampled" or not base.is_pretrained:
            return None
        # Sampling is an approximation, so it is used only where it at least halves the output layer.
        targets = self._tokens_in_use(with_sources=False)
        return targets if 2 * sampled_rows(len(targets)) <= base.shape.vocabulary else None

    def _tokens_in_use(self, with_sources: bool) -> Tokens:
        """Added tokens always count as in use, so that a model also learns where not to write them."""
        used = [examples.vocabulary(with_sources) for examples in self.train]
        invented = {index for each in self._invented.values() for word in each.words for ids in word for index in ids}
        return np.unique(np.concatenate([*used, as_tokens(sorted(invented)), self._added_ids]))

    def _workload(self, phase: Phase, shape: ModelShape) -> Workload:
        longest_example = self.longest[0].tokens
        longest_update = sum(example.tokens for example in self.longest)
        if phase.batch_tokens:
            # In an update that is filled by tokens, each corpus can go over its share by one example.
            longest_update = min(longest_update, phase.batch_tokens + len(self.train) * longest_example)
        if phase.augment.is_on:
            longest_example = 2 * self._recipe.model.max_tokens
            longest_update += int(longest_update * phase.augment.invented_words * _TOKENS_PER_INVENTED_WORD)
        softmax_rows = shape.vocabulary if self.softmax_tokens is None else sampled_rows(len(self.softmax_tokens))
        return Workload(
            longest_example=longest_example,
            longest_update=int(longest_update),
            softmax_rows=softmax_rows,
            trained_rows=None if self.trained_tokens is None else len(self.trained_tokens),
        )
