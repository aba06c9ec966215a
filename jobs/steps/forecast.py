"""What a run would need in memory, disk and time. It prepares text, but decodes no sound and loads no weights."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub.constants import HF_HUB_CACHE

from lrmt.jobs.core import disk
from lrmt.jobs.data.audio.durations import Seconds
from lrmt.jobs.data.audio.survey import Survey, sound_needs, survey_corpora
from lrmt.jobs.data.fitness import require_training_rows
from lrmt.jobs.data.prepared import PreparedCorpus, open_prepared
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.data.run_data import runs_folder
from lrmt.jobs.data.store import prepare_corpora
from lrmt.jobs.models.base_model import BaseModel, find_base_model
from lrmt.jobs.models.families import MAX_SOURCE_TOKENS
from lrmt.jobs.models.families.speech import WHISPER_SECONDS, SpeechShape, is_whisper
from lrmt.jobs.models.scratch import outline_model
from lrmt.jobs.recipes.phases import Phase
from lrmt.jobs.recipes.schema import BASELINE, Direction, Recipe
from lrmt.jobs.runtime.calibration import Calibration, recall_device
from lrmt.jobs.runtime.decoding_size import DecodingSize
from lrmt.jobs.runtime.device import MIB
from lrmt.jobs.runtime.memory_planner import MemoryPlanner, element_bytes
from lrmt.jobs.runtime.model_shape import ModelShape
from lrmt.jobs.runtime.speech_memory_plan import FRAMES_PER_SECOND, TRAINED_SHARE, feature_cache_bytes, plan_speech
from lrmt.jobs.tasks.translation.phase_data import PhaseData
from lrmt.jobs.tokenizers.examples import Examples
from lrmt.jobs.tokenizers.text_tokenizer import PretrainedTokenizer
from lrmt.jobs.training.sampler import BatchSampler, Source, dev_corpus

# Fitted to the runs in docs/performance.md.
_TRAINING_EFFICIENCY = {"cpu": 0.5, "cuda": 0.15, "mps": 0.3}  # share of the matrix rate
_DECODING_EFFICIENCY = {"cpu": 0.35, "cuda": 0.15, "mps": 0.15}
_STARTUP_SECONDS = 8
_KEPT_CHECKPOINTS = 3
_TRAINING_LIBRARIES = 170 * MIB  # PEFT, bitsandbytes and the optimizers, which scoring does without
_MOVE_HOME = "set LRMT_HOME to a folder on a larger disk"
_MOVE_MODELS = "set HF_HOME to a folder on a larger disk"


def forecast(recipe: Mapping[str, Any], cache: str) -> dict[str, Any] | None:
    """Raises InputError for a run that the memory or the disk cannot hold.

    Returns None if the device has never been measured. This does not touch it, since it may be busy.
    """
    parsed, fetcher = Recipe.model_validate(recipe), Fetcher(Path(cache))
    calibration = recall_device(fetcher.cache)
    if parsed.task == "speech":
        return _forecast_speech(parsed, fetcher, calibration)
    return _forecast_translation(parsed, fetcher, calibration) if calibration else None


def _forecast_translation(recipe: Recipe, fetcher: Fetcher, calibration: Calibration) -> dict[str, Any]:
    prepared = prepare_corpora(recipe, fetcher)
    corpora, split_bytes = open_prepared(prepared), disk.size_of(prepared)
    require_training_rows(recipe, corpora)
    with tempfile.TemporaryDirectory() as scratch:
        forecaster = _Forecaster(recipe, outline_model(recipe, corpora, Path(scratch)), calibration, corpora)
        # The cleaned text is in the cache by now, and the run will keep a copy of its split.
        summary = _summary(recipe, forecaster, calibration, data_bytes=2 * split_bytes)
    _require_room(summary, fetcher, disk.Need("its corpora", runs_folder(fetcher.cache), split_bytes, _MOVE_HOME))
    return summary


def _forecast_speech(recipe: Recipe, fetcher: Fetcher, calibration: Calibration | None) -> dict[str, Any] | None:
    surveys = survey_corpora(recipe, fetcher)
    sound = sound_needs(surveys.values(), fetcher.cache)
    if calibration is None:
        disk.require_room(sound)
        return None
    forecaster = _SpeechForecaster(recipe, find_base_model(recipe.model, with_weights=False), calibration, surveys)
    summary = _summary(recipe, forecaster, calibration, data_bytes=sum(each.sound_bytes for each in surveys.values()))
    _require_room(summary, fetcher, *sound)
    return summary


def _summary(
    recipe: Recipe, forecaster: "_Forecaster | _SpeechForecaster", calibration: Calibration, data_bytes: int
) -> dict[str, Any]:
    steps = [*map(forecaster.training, recipe.phases_to_train), forecaster.evaluation()]
    device = calibration.device
    return {
        "device": device.label,
        "memory_limit_bytes": device.budget(recipe.memory.limit) + device.overhead,
        "gpu_overhead_bytes": 0 if device.kind == "cpu" else device.overhead + steps[0]["cuda_graph_bytes"],
        "peak_memory_bytes": max(step["peak_memory_bytes"] for step in steps),
        "disk_bytes": sum(step["disk_bytes"] for step in steps) + data_bytes,
        "download_bytes": forecaster.download_bytes(),
        "seconds": sum(step["seconds"] for step in steps),
        "steps": steps,
    }


def _require_room(summary: Mapping[str, Any], fetcher: Fetcher, *data: disk.Need) -> None:
    checkpoint_bytes = sum(step["disk_bytes"] for step in summary["steps"])
    checkpoints = disk.Need("checkpoints", runs_folder(fetcher.cache), checkpoint_bytes, _MOVE_HOME)
    download = disk.Need("the base model", Path(HF_HUB_CACHE), summary["download_bytes"], _MOVE_MODELS)
    disk.require_room([*data, checkpoints, download])


class _Forecaster:
    def __init__(
        self, recipe: Recipe, base: BaseModel, calibration: Calibration, corpora: dict[str, PreparedCorpus]
    ) -> None:
        self._recipe, self._corpora = recipe, corpora
        self._device, self._calibration = calibration.device, calibration
        self._base = base
        self._codec, self._shape = (
            PretrainedTokenizer(self._base, recipe.model.new_languages),
            ModelShape.of(self._base.config),
        )
        self._planner = MemoryPlanner(recipe, self._base, self._device)
        # As `Hardware.peak_memory` counts: the whole process on a CPU, tensors alone on a GPU.
        self._counted_overhead = self._device.overhead if self._device.kind == "cpu" else 0

    def training(self, phase: Phase) -> dict[str, Any]:
        recipe, shape = self._recipe, self._shape
        data = PhaseData(recipe, phase, self._corpora, self._codec, shape)
        plan, steps = self._planner.training(data.workload), data.order.steps
        means = [examples.lengths().mean((0, 1)) for examples in data.train]
        source, labels = np.dot(data.order.examples_per_update, means) * steps
        passes = 2 + plan.recompute + (not recipe.model.adapter)  # forward, and the gradients of inputs and weights
        weights = source * shape.encoder_weights + labels * (
            shape.decoder_weights + data.workload.softmax_rows * shape.width
        )
        seconds = (
            2 * passes * weights / self._calibration.rate(plan.precision) / _TRAINING_EFFICIENCY[self._device.kind]
        )
        checks = data.order.checks
        dev = self._decoding_seconds(
            self._lengths(data.dev, data.directions), recipe.decoding.dev_beams, plan.precision
        )
        trained = self._planner.trainable_parameters(data.workload)
        checkpoint = trained * (4 + plan.optimizer_bits // 4)
        if data.workload.trained_rows:
            checkpoint += shape.embedding_weights * element_bytes(plan.precision)
        return {
            "kind": "train_phase",
            "phase": phase.name,
            "updates": steps,
            "precision": plan.precision,
            "tokens_per_pass": plan.tokens_per_pass,
            "activation_checkpointing": plan.recompute,
            "optimizer_bits": plan.optimizer_bits,
            "peak_memory_bytes": plan.resident + plan.working + self._counted_overhead,
            "cuda_graph_bytes": plan.graphs,
            "disk_bytes": checkpoint * min(checks + (phase.average > 1), _KEPT_CHECKPOINTS + phase.average - 1),
            "seconds": float(_STARTUP_SECONDS + seconds + (checks + 1) * dev),
        }

    def evaluation(self) -> dict[str, Any]:
        recipe, plan, decoding = self._recipe, self._planner.decoding(), self._recipe.decoding
        size = DecodingSize(
            self._shape, self._device.kind, plan.precision, plan.room, decoding.beams, decoding.max_tokens
        )
        tests = [list(corpus.parts["test"].read()) for corpus in self._corpora.values() if "test" in corpus.parts]
        sets = [lengths for pairs in tests for lengths in self._lengths(pairs, recipe.directions(*recipe.phases))]
        working = max((size.peak([source for source, _ in lengths]) for lengths in sets), default=0)
        overhead = max(0, self._counted_overhead - _TRAINING_LIBRARIES)
        return {
            "kind": "evaluate",
            "phase": None,
            "precision": plan.precision,
            "peak_memory_bytes": plan.resident + working + overhead,
            "disk_bytes": 0,
            "seconds": _STARTUP_SECONDS
            + (bool(recipe.model.base) + len(recipe.phases))
            * self._decoding_seconds(sets, decoding.beams, plan.precision),
        }

    def download_bytes(self) -> int:
        return (
            0
            if self._base.weight_files or self._recipe.model.scratch
            else 4 * (self._shape.layer_weights + self._shape.embedding_weights)
        )

    def _lengths(self, pairs: list[tuple[str, str]], directions: list[Direction]) -> list[list[list[int]]]:
        """[direction][pair] = [source tokens, labels]"""
        return list(Examples(pairs, self._codec, directions, MAX_SOURCE_TOKENS).lengths().tolist())

    def _decoding_seconds(self, sets: list[list[list[int]]], beams: int, precision: str) -> float:
        shape = self._shape
        per_label = beams * (shape.decoder_weights + shape.vocabulary * shape.width)
        weights = sum(
            source * shape.encoder_weights + labels * per_label for lengths in sets for source, labels in lengths
        )
        return 2 * weights / self._calibration.rate(precision) / _DECODING_EFFICIENCY[self._device.kind]


class _SpeechForecaster:
    def __init__(self, recipe: Recipe, base: BaseModel, calibration: Calibration, surveys: dict[str, Survey]) -> None:
        self._recipe, self._base, self._surveys, self._device = recipe, base, surveys, calibration.device
        self._corpora = {name: survey.outline() for name, survey in surveys.items()}
        require_training_rows(recipe, self._corpora)
        self._shape = SpeechShape.of(base)
        self._plan = plan_speech(recipe, self._shape, self._device)
        self._rate = calibration.rate(self._plan.precision) * _TRAINING_EFFICIENCY[self._device.kind]
        self._memory = self._plan.needed + (self._device.overhead if self._device.kind == "cpu" else 0)

    def training(self, phase: Phase) -> dict[str, Any]:
        plan, train = self._plan, [self._surveys[name].sides["train"] for name in phase.mix]
        weights = [share.weight for share in phase.mix.values()]
        sources = [Source(len(clips), 1, weight, clips) for clips, weight in zip(train, weights, strict=True)]
        order, once = BatchSampler(sources, phase, self._recipe.seed), list(map(self._frames, train))
        dev_name = dev_corpus(self._recipe, phase, self._corpora)
        dev_frames = self._frames(self._surveys[dev_name].sides["dev"]) if dev_name else 0
        frames = order.steps * np.dot(order.examples_per_update, np.divide(once, list(map(len, train))))
        whole = sum(once) * self._shape.width * element_bytes(plan.precision)
        cache = min(whole, feature_cache_bytes(self._recipe, plan, self._device))
        uncached = frames * (1 - cache / whole) + sum(once) * cache / whole
        trained = (2 + plan.recompute) * frames + order.checks * dev_frames
        forward = uncached + (0 if phase.name == BASELINE else trained)
        return {
            "kind": "train_phase",
            "phase": phase.name,
            "updates": order.steps,
            "precision": plan.precision,
            "tokens_per_pass": plan.tokens_per_pass,
            "activation_checkpointing": plan.recompute,
            "optimizer_bits": plan.optimizer_bits,
            "peak_memory_bytes": self._memory + round(cache) * (self._device.kind == "cpu"),
            "cuda_graph_bytes": 0,
            "disk_bytes": round(12 * TRAINED_SHARE * self._shape.weights) * _KEPT_CHECKPOINTS,
            "seconds": self._seconds(forward),
        }

    def evaluation(self) -> dict[str, Any]:
        tests = [survey.sides["test"] for survey in self._surveys.values()]
        seconds = self._seconds(2 * (1 + len(self._recipe.phases)) * sum(map(self._frames, tests)))
        step = {"kind": "evaluate", "phase": None, "precision": self._plan.precision}
        return step | {"peak_memory_bytes": self._memory, "disk_bytes": 0, "seconds": seconds}

    def download_bytes(self) -> int:
        return 0 if self._base.weight_files else 4 * self._shape.weights

    def _frames(self, clips: Seconds) -> float:
        return FRAMES_PER_SECOND * (WHISPER_SECONDS * len(clips) if is_whisper(self._base) else float(clips.sum()))

    def _seconds(self, frames_forward: float) -> float:
        shape = self._shape
        attention = (
            2
            * shape.encoder_layers
            * shape.width
            * FRAMES_PER_SECOND
            * (WHISPER_SECONDS if is_whisper(self._base) else 10)
        )
        return float(_STARTUP_SECONDS + 2 * frames_forward * (shape.encoder_weights + attention) / self._rate)
