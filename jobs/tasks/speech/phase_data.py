"""A phase's clips and their order. Training and its forecast both use this."""

from collections.abc import Callable, Mapping

import numpy as np

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.audio.clips import Clip
from lrmt.jobs.data.prepared import PreparedCorpus, read_clips
from lrmt.jobs.recipes.phases import Phase
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.training.dev_sets import dev_name
from lrmt.jobs.training.sampler import BatchSampler, Source

TranscribedClip = tuple[Clip, str]


class SpeechData:
    """The training and dev clips of one phase. A training clip is left out unless `fits(clip, transcript)`."""

    def __init__(
        self,
        recipe: Recipe,
        phase: Phase,
        corpora: Mapping[str, PreparedCorpus],
        fits: Callable[[Clip, str], bool] = lambda *_: True,
    ) -> None:
        self.train: list[list[TranscribedClip]] = []  # There is a list for each corpus of the mix.
        self.unfit = 0  # This counts the clips that were left out.
        sources = []
        for name, _, weight in recipe.streams(phase):
            part = corpora[name].parts["train"]
            rows = [(clip, text) for clip, text in read_clips(part) if fits(clip, text)]
            if not rows:
                raise InputError(f"every transcript of '{name}' is too long for this model")
            self.train.append(rows)
            self.unfit += part.pairs - len(rows)
            seconds = np.array([clip.seconds for clip, _ in rows])
            sources.append(Source(rows=len(rows), directions=1, weight=weight, sizes=seconds))
        self.sampler = BatchSampler(sources, phase, recipe.seed)
        self.dev_name = dev_name(recipe, phase, corpora)
        self.dev = read_clips(corpora[self.dev_name].parts["dev"]) if self.dev_name else []

    def update(self, step: int) -> list[TranscribedClip]:
        """Returns the clips of the update numbered `step`, from 0."""
        return [self.train[source][row] for source, row, _ in self.sampler.update(step)]
