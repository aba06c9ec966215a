"""What the training loop needs from a speech model."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from lrmt.jobs.data.audio.clips import Clip
from lrmt.jobs.data.prepared import PreparedCorpus
from lrmt.jobs.recipes.phases import Phase
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.runtime.memory_planner import TrainingPlan
from lrmt.jobs.scoring.history import SAMPLE_CER
from lrmt.jobs.scoring.metrics import measure
from lrmt.jobs.scoring.names import BY_TASK
from lrmt.jobs.tasks.speech.ctc_model import CtcModel
from lrmt.jobs.tasks.speech.model import SpeechModel, Transcript
from lrmt.jobs.tasks.speech.phase_data import SpeechData
from lrmt.jobs.training.accumulation import GradientAccumulator, in_order_within
from lrmt.jobs.training.loop import DEV_ROWS_AS_PROBES, SAMPLE_ROWS, DevCheck, UpdateLoss


class Utterance(NamedTuple):
    clip: Clip
    labels: list[int]
    tokens: int  # frames


class _FeatureCache:
    """The first clips to come stay. Every clip recurs once an epoch, so replacing old ones would gain nothing."""

    def __init__(self, model: SpeechModel, room: int) -> None:
        self._model, self._room = model, room
        self._kept: dict[str, Tensor] = {}
        self.bytes = 0

    def __call__(self, utterances: Sequence[Utterance]) -> list[Tensor]:
        return [self._of(each.clip) for each in utterances]

    def _of(self, clip: Clip) -> Tensor:
        transformer = self._model.transformer
        if clip.digest in self._kept:
            return self._kept[clip.digest].to(transformer.device)
        was_training, transformer.training = transformer.training, False
        features = self._model.features(clip.samples())
        transformer.training = was_training
        if self.bytes + features.nbytes <= self._room:
            self._kept[clip.digest] = features.cpu()
            self.bytes += features.nbytes
        return features


class _SpeechPasses(GradientAccumulator[Utterance]):
    too_large = "one clip does not fit in memory. Lower model.max_seconds, or free the device."

    def __init__(self, model: SpeechModel, features: _FeatureCache, frames: int, log: Callable[[str], None]) -> None:
        super().__init__(model.transformer, model.parameters, frames, log)
        self._model, self._features = model, features

    def label_count(self, examples: Sequence[Utterance]) -> int:
        return sum(len(each.labels) for each in examples)

    def _pass(self, part: Sequence[Utterance]) -> None:
        self._add(self._model.loss(self._features(part), [each.labels for each in part]))


class SpeechLearner:
    speed = "audio_seconds_per_second"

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
        self._model, self._known_baseline = model, known_baseline
        self.is_pretrained = recipe.model.baseline != "head"
        self._data = SpeechData(recipe, phase, corpora, lambda *each: bool(self._utterance(*each).labels))
        self.parameters, self.layer_matrices = model.parameters, model.layer_matrices
        self.order, self.optimizer_bits, self.dev_name = self._data.order, plan.optimizer_bits, self._data.dev_name
        self._features = _FeatureCache(model, cache_bytes)
        self._passes = _SpeechPasses(model, self._features, plan.tokens_per_pass, log)
        model.transformer.recompute = plan.recompute

    def facts(self) -> dict[str, Any]:
        trained, clips = (
            sum(each.numel() for each in self.parameters),
            [c for each in self._data.train for c, _ in each],
        )
        return {
            "trainable_parameters": trained,
            "base_parameters": self._model.base_parameters,
            "total_parameters": self._model.base_parameters + trained,
            "clips": len(clips),
            "audio_seconds": round(sum(clip.seconds for clip in clips)),
            "frames_per_pass": self._passes.tokens_per_pass,
            "activation_checkpointing": self._model.transformer.recompute,
            "feature_cache_bytes": self._features.bytes,
        }

    def notes(self) -> list[str]:
        unfit = self._data.unfit
        return [f"clips left out because their transcript is too long for this model: {unfit:,}."] if unfit else []

    def probe_memory(self) -> None:
        clips = sorted((each for corpus in self._data.train for each in corpus), key=lambda each: -each[0].length)
        self._passes.probe([self._utterance(*each) for each in clips[: math.ceil(sum(self.order.examples_per_update))]])

    def compute_gradients(self, step: int, loss_scale: float) -> UpdateLoss:
        utterances = [self._utterance(*each) for each in self._data.update(step)]
        loss = self._passes.compute(utterances, loss_scale)
        return UpdateLoss(loss, self._passes.label_count(utterances), sum(each.clip.seconds for each in utterances))

    @torch.no_grad()
    def measure_dev(self, on_progress: Callable[[float], None]) -> DevCheck:
        written, loss, labels = list[Transcript](), 0.0, 0
        for batch in self._batches(self._data.dev, on_progress):
            seconds, features = [each.clip.seconds for each in batch], self._features(batch)
            transcripts, summed = self._model.check(features, seconds, [each.labels for each in batch])
            written, loss, labels = (
                written + transcripts,
                loss + float(summed),
                labels + self._passes.label_count(batch),
            )
        shown = zip(self._data.dev[:DEV_ROWS_AS_PROBES], written, strict=False)
        probes = [{"source": f"{clip.name}: {text}", "output": each.text or ""} for (clip, text), each in shown]
        return DevCheck(self._scores(written) | ({"dev_loss": loss / labels} if labels else {}), probes)

    @torch.no_grad()
    def measure_baseline(self, on_progress: Callable[[float], None]) -> dict[str, float] | None:
        if self._known_baseline is not None or not isinstance(model := self._model, CtcModel):
            return self._known_baseline
        batches = self._batches(self._data.dev, on_progress)
        return self._scores([each for batch in batches for each in model.transcribe_as_base(self._features(batch))])

    @torch.no_grad()
    def score_training_sample(self, on_progress: Callable[[float], None]) -> dict[str, float]:
        clips, written = self._data.train[0][:SAMPLE_ROWS], list[str]()
        for batch in self._batches(clips, on_progress):
            transcripts = self._model.transcribe(self._features(batch), [each.clip.seconds for each in batch], beams=1)
            written += [each.text or "" for each in transcripts]
        return {SAMPLE_CER: measure("cer", written, [text for _, text in clips]).value}

    def save(self, folder: Path) -> None:
        self._model.save(folder)

    def load(self, folder: Path, same_phase: bool) -> None:
        self._model.load(folder)

    def _utterance(self, clip: Clip, text: str) -> Utterance:
        frames = self._model.frames(clip.length)
        return Utterance(clip, self._model.labels(text, frames) or [], frames)

    def _batches(
        self, clips: Sequence[tuple[Clip, str]], on_progress: Callable[[float], None]
    ) -> Iterator[list[Utterance]]:
        utterances = (self._utterance(*each) for each in clips)
        for batch in in_order_within(utterances, lambda each: each.tokens, self._passes.tokens_per_pass):
            on_progress(0)
            yield batch

    def _scores(self, written: Sequence[Transcript]) -> dict[str, float]:
        outputs, references = [each.text or "" for each in written], [text for _, text in self._data.dev]
        return {f"dev_{name}": measure(name, outputs, references).value for name in BY_TASK["speech"] if outputs}
