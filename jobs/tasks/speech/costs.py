"""Counting what a speech run would need. It surveys the recordings, but decodes none and loads no weights."""

from collections.abc import Mapping

import numpy as np

from lrmt.jobs.core.names import BASELINE
from lrmt.jobs.data.audio.estimates import Seconds
from lrmt.jobs.data.audio_survey import Survey, sound_needs, survey_corpora
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.data.validation import require_training_rows
from lrmt.jobs.models.base_model import BaseModel, find_base_model
from lrmt.jobs.recipes.phases import Phase
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.runtime.device import Device
from lrmt.jobs.runtime.memory_planner import element_bytes
from lrmt.jobs.tasks.costs import KEPT_CHECKPOINTS, EvaluationCost, Operations, PhaseCost, RunCost
from lrmt.jobs.tasks.speech.memory import FRAMES_PER_SECOND, TRAINED_SHARE, feature_cache_bytes, plan_training
from lrmt.jobs.training.dev_sets import dev_name
from lrmt.jobs.training.sampler import BatchSampler, Source

# The cost of attention grows with a clip's length, which is taken to be this where the model does not fix it.
_USUAL_CLIP_SECONDS = 10
# A checkpoint holds each trained weight and the optimizer's two moments, all in fp32.
_CHECKPOINT_BYTES_PER_WEIGHT = 12


def estimate_cost(recipe: Recipe, fetcher: Fetcher, device: Device) -> RunCost:
    """Raises InputError for a run that has no training clips, or that the device's memory cannot hold."""
    surveys = survey_corpora(recipe, fetcher)
    base = find_base_model(recipe.model, with_weights=False)
    counter = _CostCounter(recipe, base, surveys, device)
    return RunCost(
        phases=[counter.phase(phase) for phase in recipe.phases_to_train],
        evaluation=counter.evaluation(),
        data_bytes=sum(survey.sound_bytes for survey in surveys.values()),
        data_needs=sound_needs(surveys.values(), fetcher.cache),
        download_bytes=base.download_bytes,
    )


class _CostCounter:
    """All work is counted in frames that pass forward through the encoder."""

    def __init__(self, recipe: Recipe, base: BaseModel, surveys: Mapping[str, Survey], device: Device) -> None:
        self._recipe = recipe
        self._surveys = surveys
        self._device = device
        self._corpora = {name: survey.outline() for name, survey in surveys.items()}
        require_training_rows(recipe, self._corpora)
        self._shape = base.shape
        self._plan = plan_training(recipe, base, device)

    def phase(self, phase: Phase) -> PhaseCost:
        plan = self._plan
        clips = [self._surveys[name].sides["train"] for name in phase.mix]
        shares = self._recipe.streams(phase)
        sources = [Source(len(each), 1, share.weight, each) for each, share in zip(clips, shares, strict=True)]
        sampler = BatchSampler(sources, phase, self._recipe.seed)
        corpus_frames = sum(map(self._frames, clips))
        frames_per_clip = [self._frames(each) / len(each) for each in clips]
        trained_frames = sampler.steps * float(np.dot(sampler.examples_per_update, frames_per_clip))

        # The features of a cached clip are computed once, and those of the others whenever they are trained on.
        feature_bytes = corpus_frames * self._shape.width * element_bytes(plan.precision)
        cache_bytes = min(feature_bytes, feature_cache_bytes(self._recipe, plan, self._device))
        cached_share = cache_bytes / feature_bytes
        frames = trained_frames * (1 - cached_share) + corpus_frames * cached_share
        # The baseline trains a head on those features, which costs next to nothing.
        if phase.name != BASELINE:
            passes = 3 if plan.recompute else 2
            frames += passes * trained_frames + sampler.checks * self._dev_frames(phase)

        one_checkpoint = round(_CHECKPOINT_BYTES_PER_WEIGHT * TRAINED_SHARE * self._shape.weights)
        return PhaseCost(
            phase.name,
            sampler.steps,
            plan,
            self._operations(frames),
            one_checkpoint * KEPT_CHECKPOINTS,
            round(cache_bytes),
        )

    def evaluation(self) -> EvaluationCost:
        test_frames = sum(self._frames(survey.sides["test"]) for survey in self._surveys.values())
        models = 1 + len(self._recipe.phases)
        # Features and decoding are taken to cost as much again as the encoder.
        return EvaluationCost(self._plan.precision, self._operations(2 * models * test_frames), self._plan.needed)

    def _dev_frames(self, phase: Phase) -> float:
        name = dev_name(self._recipe, phase, self._corpora)
        return self._frames(self._surveys[name].sides["dev"]) if name else 0

    def _frames(self, clips: Seconds) -> float:
        """A model with a fixed window pads every clip to it."""
        window = self._shape.window_seconds
        seconds = window * len(clips) if window else float(clips.sum())
        return FRAMES_PER_SECOND * seconds

    def _operations(self, frames: float) -> Operations:
        shape = self._shape
        attended_frames = FRAMES_PER_SECOND * (shape.window_seconds or _USUAL_CLIP_SECONDS)
        attention = 2 * shape.encoder_layers * shape.width * attended_frames
        return Operations(batched=2 * frames * (shape.encoder_weights + attention))
