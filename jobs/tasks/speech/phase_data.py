"""A phase's clips and their order: shared by training and by its forecast."""

from collections.abc import Callable, Mapping

import numpy as np

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.audio.clips import Clip, read_clips
from lrmt.jobs.data.prepared import PreparedCorpus
from lrmt.jobs.recipes.phases import Phase
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.training.sampler import BatchSampler, Source, dev_corpus


class SpeechData:
    def __init__(
        self,
        recipe: Recipe,
        phase: Phase,
        corpora: Mapping[str, PreparedCorpus],
        fits: Callable[[Clip, str], bool] = lambda *_: True,
    ) -> None:
        self.train: list[list[tuple[Clip, str]]] = []  # one for each corpus of the mix
        self.unfit, sources = 0, []
        for name, share in phase.mix.items():
            part = corpora[name].parts["train"]
            self.train.append(clips := [each for each in read_clips(part) if fits(*each)])
            self.unfit += part.pairs - len(clips)
            if not clips:
                raise InputError(f"every transcript of '{name}' is too long for this model")
            sources.append(Source(len(clips), 1, share.weight, np.array([clip.seconds for clip, _ in clips])))
        self.order = BatchSampler(sources, phase, recipe.seed)
        self.dev_name = dev_corpus(recipe, phase, corpora)
        self.dev = read_clips(corpora[self.dev_name].parts["dev"]) if self.dev_name else []

    def update(self, step: int) -> list[tuple[Clip, str]]:
        return [self.train[source][row] for source, row, _ in self.order.update(step)]
