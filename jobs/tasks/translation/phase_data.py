"""A phase's training data as the model will see it: shared by training and by its forecast."""

import math
from collections.abc import Callable, Mapping
from itertools import islice

import numpy as np

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.prepared import PreparedCorpus
from lrmt.jobs.data.readers.reading import Pair
from lrmt.jobs.languages.orthography import rules_for_recipe
from lrmt.jobs.recipes.phases import Phase
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.runtime.memory_planner import Workload
from lrmt.jobs.runtime.model_shape import ModelShape
from lrmt.jobs.tokenizers.examples import Example, Examples, Tokens
from lrmt.jobs.tokenizers.text_tokenizer import PretrainedTokenizer
from lrmt.jobs.training.losses import sampled_rows
from lrmt.jobs.training.sampler import BatchSampler, Source, dev_corpus


class PhaseData:
    def __init__(
        self,
        recipe: Recipe,
        phase: Phase,
        corpora: Mapping[str, PreparedCorpus],
        codec: PretrainedTokenizer,
        shape: ModelShape,
        on_chunk: Callable[[], None] = lambda: None,
    ) -> None:
        self.directions, max_tokens = recipe.directions(phase), recipe.model.max_tokens
        self.train: list[Examples] = []  # one for each corpus of the mix
        sources = []
        for name, share in phase.mix.items():
            pairs, directions = corpora[name].parts["train"].read(), recipe.directions_named(share.directions)
            self.train.append(examples := Examples(pairs, codec, directions, max_tokens, on_chunk))
            if not examples.pairs:
                raise InputError(f"every pair of '{name}' is over {max_tokens} tokens; raise model.max_tokens")
            tokens = examples.lengths().sum(2).max(0) if phase.batch_tokens else None
            sources.append(Source(examples.pairs, examples.directions, share.weight, tokens))
        self.order = BatchSampler(sources, phase, recipe.seed)
        count = math.ceil(sum(self.order.examples_per_update)) if phase.batch_size is None else phase.batch_size
        longest = (example for examples in self.train for example in examples.longest(count))
        self.longest = sorted(longest, key=lambda example: -example.tokens)[:count]
        # By token count, each corpus can go over its share by one example.
        most_tokens = phase.batch_tokens + len(sources) * self.longest[0].tokens if phase.batch_tokens else math.inf

        self.dev_name = dev_corpus(recipe, phase, corpora)
        self.dev = list(corpora[self.dev_name].parts["dev"].read()) if self.dev_name else []
        self._lead_rows = corpora[phase.lead].parts["train"]
        self.probes = {
            direction: rules_for_recipe(recipe)[direction.swapped].apply(recipe.probes.get(direction.source, []))
            for direction in self.directions
        }

        # Sampling is an approximation, so it is used only where it at least halves the output layer.
        targets = self._vocabulary(codec, with_sources=False)
        may_sample = (
            recipe.training.softmax == "sampled" and not recipe.model.scratch
        )  # a random row must learn to lose
        samples = may_sample and 2 * sampled_rows(len(targets)) <= shape.vocabulary
        self.softmax_tokens = targets if samples else None
        trains_some_rows = samples and shape.tables == 1 and not recipe.model.adapter
        self.trained_tokens = self._vocabulary(codec, with_sources=True) if trains_some_rows else None
        self.workload = Workload(
            longest_example=self.longest[0].tokens,
            longest_update=int(min(most_tokens, sum(example.tokens for example in self.longest))),
            softmax_rows=sampled_rows(len(targets)) if samples else shape.vocabulary,
            trained_rows=None if self.trained_tokens is None else len(self.trained_tokens),
        )

    def update(self, step: int) -> list[Example]:
        return [self.train[source].get(pair, direction) for source, pair, direction in self.order.update(step)]

    def first_pairs(self, count: int) -> list[Pair]:
        return list(islice(self._lead_rows.read(), count))

    def _vocabulary(self, codec: PretrainedTokenizer, with_sources: bool) -> Tokens:
        """Added tokens always count, so that a model also learns where not to write them."""
        used = [examples.vocabulary(with_sources) for examples in self.train]
        return np.unique(np.concatenate([*used, np.array(codec.added_ids, np.int32)]))
