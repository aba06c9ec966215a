"""A phase's sentence pairs as the model will see them. Training and its forecast both use this."""

import math
from collections.abc import Callable, Mapping
from itertools import islice

import numpy as np

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.prepared import PreparedCorpus
from lrmt.jobs.data.readers.reading import Pair
from lrmt.jobs.models.base_model import BaseModel
from lrmt.jobs.recipes.orthography import rules_for_recipe
from lrmt.jobs.recipes.phases import Phase
from lrmt.jobs.recipes.schema import Direction, Recipe
from lrmt.jobs.runtime.model_shape import ModelShape
from lrmt.jobs.tasks.translation.memory import Workload
from lrmt.jobs.tokenizers.examples import Example, Examples, Tokens
from lrmt.jobs.tokenizers.text_tokenizer import PretrainedTokenizer
from lrmt.jobs.training.losses import sampled_rows
from lrmt.jobs.training.sampler import BatchSampler, Source, dev_corpus


class PhaseData:
    """Tokenizes a phase's corpora, and calls `on_chunk` now and then while it does."""

    directions: list[Direction]
    train: list[Examples]  # There is one for each corpus of the mix.
    sampler: BatchSampler
    longest: list[Example]  # These are the longest examples, as many as an update has, with the longest first.
    dev_name: str | None
    dev: list[Pair]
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
    ) -> None:
        self._added_ids = np.array(tokenizer.added_ids, np.int32)
        self._lead_rows = corpora[phase.lead].parts["train"]
        self.directions = recipe.directions(phase)

        max_tokens = recipe.model.max_tokens
        self.train = []
        sources = []
        for name, share in phase.mix.items():
            pairs = corpora[name].parts["train"].read()
            examples = Examples(pairs, tokenizer, recipe.directions_named(share.directions), max_tokens, on_chunk)
            if not examples.pairs:
                raise InputError(f"every pair of '{name}' is over {max_tokens} tokens; raise model.max_tokens")
            self.train.append(examples)
            # A pair's size is its tokens on both sides, in the direction in which it has the most.
            sizes = examples.lengths().sum(2).max(0) if phase.batch_tokens else None
            sources.append(Source(examples.pairs, examples.directions, share.weight, sizes))
        self.sampler = BatchSampler(sources, phase, recipe.seed)
        self.longest = self._longest_examples(phase.batch_size or math.ceil(sum(self.sampler.examples_per_update)))

        self.dev_name = dev_corpus(recipe, phase, corpora)
        self.dev = list(corpora[self.dev_name].parts["dev"].read()) if self.dev_name else []
        source_rules, target_rules = rules_for_recipe(recipe)
        self.probes = {}
        for direction in self.directions:
            rules = target_rules if direction.swapped else source_rules
            self.probes[direction] = rules.apply(recipe.probes.get(direction.source, []))

        self.softmax_tokens = self._choose_softmax_tokens(recipe, base)
        self.trained_tokens = None
        if self.softmax_tokens is not None and base.shape.tables == 1 and not recipe.model.adapter:
            self.trained_tokens = self._tokens_in_use(with_sources=True)
        self.workload = self._workload(phase, base.shape)

    def update(self, step: int) -> list[Example]:
        """Returns the examples of the update numbered `step`, from 0."""
        return [self.train[source].get(pair, direction) for source, pair, direction in self.sampler.update(step)]

    def first_pairs(self, count: int) -> list[Pair]:
        """Returns the first training rows of the phase's leading corpus, as text."""
        return list(islice(self._lead_rows.read(), count))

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
        return np.unique(np.concatenate([*used, self._added_ids]))

    def _workload(self, phase: Phase, shape: ModelShape) -> Workload:
        longest_example = self.longest[0].tokens
        longest_update = sum(example.tokens for example in self.longest)
        if phase.batch_tokens:
            # In an update that is filled by tokens, each corpus can go over its share by one example.
            longest_update = min(longest_update, phase.batch_tokens + len(self.train) * longest_example)
        softmax_rows = shape.vocabulary if self.softmax_tokens is None else sampled_rows(len(self.softmax_tokens))
        return Workload(
            longest_example=longest_example,
            longest_update=int(longest_update),
            softmax_rows=softmax_rows,
            trained_rows=None if self.trained_tokens is None else len(self.trained_tokens),
        )
