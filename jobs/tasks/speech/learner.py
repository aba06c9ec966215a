"""Speech's `Learner`: a model's updates and dev measurements on one phase's clips."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from lrmt.jobs.data.audio.clips import Clip
from lrmt.jobs.data.prepared import PreparedCorpus
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.recipes.phases import Phase
from lrmt.jobs.recipes.schema import Baseline, Recipe
from lrmt.jobs.runtime.memory_planner import TrainingPlan
from lrmt.jobs.runtime.out_of_memory import AdaptiveBatcher
from lrmt.jobs.scoring.history import SAMPLE_CER
from lrmt.jobs.scoring.metrics import measure
from lrmt.jobs.tasks.speech.model import SpeechModel, Transcript
from lrmt.jobs.tasks.speech.phase_data import SpeechData, TranscribedClip
from lrmt.jobs.training.accumulation import GradientAccumulator, batch_in_order
from lrmt.jobs.training.learner import DEV_ROWS_AS_PROBES, SAMPLE_ROWS, DevCheck, OnProgress, UpdateLoss

Result = TypeVar("Result")

_CLIP_TOO_LARGE = "one clip does not fit in memory. Lower model.max_seconds, or free the device."


class Utterance(NamedTuple):
    """A clip with its transcript as the model's labels."""

    clip: Clip
    labels: list[int]  # It is empty if the model could never write the transcript.
    tokens: int  # These are the model's frames.


class _FeatureCache:
    """Keeps clips' features in main memory, up to `room` bytes.

    The first clips to come stay. Every clip recurs once an epoch, so replacing old ones would gain nothing.
    """

    def __init__(self, model: SpeechModel, room: int) -> None:
        self.bytes = 0
        self._model = model
        self._room = room
        self._by_digest: dict[str, Tensor] = {}

    def __call__(self, utterances: Sequence[Utterance]) -> list[Tensor]:
        """Returns the features [frames, channels] of each utterance, on the device."""
        return [self._features(utterance.clip) for utterance in utterances]

    def _features(self, clip: Clip) -> Tensor:
        transformer = self._model.transformer
        if clip.digest in self._by_digest:
            return self._by_digest[clip.digest].to(transformer.device)
        # Features are used again in later epochs, so no masking or dropout may go into them.
        was_training = transformer.training
        transformer.training = False
        try:
            features = self._model.features(clip.samples())
        finally:
            transformer.training = was_training
        if self.bytes + features.nbytes <= self._room:
            self._by_digest[clip.digest] = features.cpu()
            self.bytes += features.nbytes
        return features


class _SpeechGradientAccumulator(GradientAccumulator[Utterance]):
    too_large = _CLIP_TOO_LARGE

    def __init__(
        self, model: SpeechModel, features: _FeatureCache, micro_batch_frames: int, log: Callable[[str], None]
    ) -> None:
        super().__init__(model.transformer, model.parameters, micro_batch_frames, log)
        self._model = model
        self._features = features

    def label_count(self, examples: Sequence[Utterance]) -> int:
        return sum(len(utterance.labels) for utterance in examples)

    def _run_micro_batch(self, examples: Sequence[Utterance]) -> None:
        self._backward(self._model.loss(self._features(examples), [utterance.labels for utterance in examples]))


class SpeechLearner:
    """Implements `Learner`.

    `cache_bytes` is the room for cached features. `known_baseline` holds the baseline's dev scores if an earlier step
    has measured them, and is None if this learner is to measure them.
    """

    speed_metric = "audio_seconds_per_second"
    speed_decimals: int | None = 1

    def __init__(
        self,
        model: SpeechModel,
        recipe: Recipe,
        phase: Phase,
        corpora: Mapping[str, PreparedCorpus],
        plan: TrainingPlan,
        cache_bytes: int,
        known_baseline: dict[str, float] | None,
        log: Callable[[str], None],
    ) -> None:
        self._model = model
        self._first_plan = plan
        self._known_baseline = known_baseline
        self._data = SpeechData(recipe, phase, corpora, fits=self._can_write)
        self._features = _FeatureCache(model, cache_bytes)
        self._accumulator = _SpeechGradientAccumulator(model, self._features, plan.micro_batch_tokens, log)
        self._dev_batcher = AdaptiveBatcher(_CLIP_TOO_LARGE)
        model.transformer.recompute = plan.recompute

        self.parameters = model.parameters
        self.layer_matrices = model.layer_matrices
        self.sampler = self._data.sampler
        self.dev_name = self._data.dev_name
        self.is_pretrained = recipe.baseline is Baseline.BASE_MODEL

    @property
    def plan(self) -> TrainingPlan:
        return replace(
            self._first_plan,
            micro_batch_tokens=self._accumulator.micro_batch_tokens,
            recompute=self._model.transformer.recompute,
        )

    def facts(self) -> dict[str, Any]:
        trained = sum(parameter.numel() for parameter in self.parameters)
        clips = [clip for corpus in self._data.train for clip, _ in corpus]
        return {
            "trainable_parameters": trained,
            "base_parameters": self._model.base_parameters,
            "total_parameters": self._model.base_parameters + trained,
            "clips": len(clips),
            "audio_seconds": round(sum(clip.seconds for clip in clips)),
            "frames_per_pass": self.plan.micro_batch_tokens,
            "activation_checkpointing": self.plan.recompute,
            "feature_cache_bytes": self._features.bytes,
        }

    def notes(self) -> list[str]:
        if not self._data.unfit:
            return []
        return [f"clips left out because their transcript is too long for this model: {self._data.unfit:,}."]

    def probe_memory(self) -> None:
        rows = [row for corpus in self._data.train for row in corpus]
        longest_first = sorted(rows, key=lambda row: -row[0].length)
        clips_per_update = math.ceil(sum(self.sampler.examples_per_update))
        self._accumulator.probe([self._utterance(clip, text) for clip, text in longest_first[:clips_per_update]])

    def compute_gradients(self, step: int, loss_scale: float) -> UpdateLoss:
        utterances = [self._utterance(clip, text) for clip, text in self._data.update(step)]
        loss = self._accumulator.compute(utterances, loss_scale)
        return UpdateLoss(loss, self._accumulator.label_count(utterances), sum(_seconds(utterances)))

    @torch.no_grad()
    def measure_dev(self, on_progress: OnProgress) -> DevCheck:
        def check(batch: Sequence[Utterance]) -> tuple[list[Transcript], float, int]:
            found, loss = self._model.check(self._features(batch), _seconds(batch), [each.labels for each in batch])
            return found, float(loss), self._accumulator.label_count(batch)

        transcripts: list[Transcript] = []
        summed_loss, labels = 0.0, 0
        for batch_transcripts, batch_loss, batch_labels in self._map_batches(check, self._data.dev, on_progress):
            transcripts += batch_transcripts
            summed_loss += batch_loss
            labels += batch_labels

        outputs = _texts(transcripts)
        scores = self._dev_scores(outputs)
        if labels:
            scores["dev_loss"] = summed_loss / labels
        shown = zip(self._data.dev[:DEV_ROWS_AS_PROBES], outputs, strict=False)
        return DevCheck(
            scores, [{"source": f"{clip.name}: {text}", "output": output} for (clip, text), output in shown]
        )

    @torch.no_grad()
    def measure_baseline(self, on_progress: OnProgress) -> dict[str, float] | None:
        if self._known_baseline is not None or not self._model.base_has_own_head:
            return self._known_baseline

        def transcribe(batch: Sequence[Utterance]) -> list[str]:
            return _texts(self._model.transcribe_as_base(self._features(batch)))

        batches = self._map_batches(transcribe, self._data.dev, on_progress)
        return self._dev_scores([output for batch in batches for output in batch])

    @torch.no_grad()
    def score_training_sample(self, on_progress: OnProgress) -> dict[str, float]:
        def transcribe(batch: Sequence[Utterance]) -> list[str]:
            return _texts(self._model.transcribe(self._features(batch), _seconds(batch), beams=1))

        rows = self._data.train[0][:SAMPLE_ROWS]
        outputs = [output for batch in self._map_batches(transcribe, rows, on_progress) for output in batch]
        return {SAMPLE_CER: self._error_rate("cer", outputs, rows)}

    def tune_decoding(self, checkpoint: Path, on_progress: OnProgress) -> dict[str, float]:
        """Speech has nothing to tune, so it does not decode dev again."""
        return {}

    def score_checkpoint(self, checkpoint: Path, direction: Direction, on_progress: OnProgress) -> float:
        raise NotImplementedError("checkpoints are compared by direction, and a speech run has only one")

    def save(self, folder: Path) -> None:
        self._model.save(folder)

    def load(self, folder: Path, same_phase: bool) -> None:
        self._model.load(folder)

    def _utterance(self, clip: Clip, text: str) -> Utterance:
        frames = self._model.frames(clip.length)
        return Utterance(clip, self._model.labels(text, frames) or [], frames)

    def _can_write(self, clip: Clip, text: str) -> bool:
        return bool(self._utterance(clip, text).labels)

    def _map_batches(
        self, process: Callable[[Sequence[Utterance]], Result], rows: Sequence[TranscribedClip], on_progress: OnProgress
    ) -> Iterator[Result]:
        """Yields `process(batch)` for consecutive batches of the rows, each of which fits in memory."""
        utterances = (self._utterance(clip, text) for clip, text in rows)
        for planned_batch in batch_in_order(utterances, self._accumulator.micro_batch_tokens):
            on_progress(0)
            yield from self._dev_batcher.map(process, planned_batch)

    def _dev_scores(self, outputs: Sequence[str]) -> dict[str, float]:
        if not outputs:
            return {}
        return {f"dev_{metric}": self._error_rate(metric, outputs, self._data.dev) for metric in ("wer", "cer")}

    def _error_rate(self, metric: str, outputs: Sequence[str], rows: Sequence[TranscribedClip]) -> float:
        return measure(metric, outputs, [text for _, text in rows], normaliser=self._model.normaliser).value


def _seconds(utterances: Sequence[Utterance]) -> list[float]:
    return [utterance.clip.seconds for utterance in utterances]


def _texts(transcripts: Sequence[Transcript]) -> list[str]:
    """A transcript on which the model overflowed is scored as empty."""
    return [transcript.text or "" for transcript in transcripts]
