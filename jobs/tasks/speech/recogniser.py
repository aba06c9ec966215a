"""Recordings of any length in, text out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import torch

from lrmt.jobs.data.audio.clips import Clip
from lrmt.jobs.data.audio.waveforms import RATE, BrokenAudioError, Samples, cut_at_pauses, decode, is_silent
from lrmt.jobs.decoding.translator import Translations
from lrmt.jobs.languages.orthography import InputRules
from lrmt.jobs.models.base_model import BaseModel
from lrmt.jobs.models.families.speech import SpeechShape, is_whisper
from lrmt.jobs.models.loading import ADAPTER_WEIGHTS
from lrmt.jobs.recipes.schema import Direction, Recipe
from lrmt.jobs.runtime.cores import sharing_cores
from lrmt.jobs.runtime.device import Device
from lrmt.jobs.runtime.hardware import Hardware, open_device, release_cached_memory
from lrmt.jobs.runtime.speech_memory_plan import plan_speech
from lrmt.jobs.tasks.speech.ctc_model import CtcModel
from lrmt.jobs.tasks.speech.model import BOTTLENECK_FILE, SpeechModel, Transcript
from lrmt.jobs.tasks.speech.whisper_model import WhisperModel
from lrmt.jobs.training.accumulation import in_order_within

ENGINE = "lrmt-speech-2"


def open_model(base: BaseModel, recipe: Recipe, hardware: Hardware, adapted: bool, for_training: bool) -> SpeechModel:
    """With no `text_folder`, it is the base model as published."""
    if is_whisper(base):
        return WhisperModel(base, recipe, hardware, adapted, for_training)
    return CtcModel(base, recipe, hardware, adapted, for_training, own_head=base.text_folder is not None)


class Recogniser:
    def __init__(self, model: SpeechModel, frames_per_pass: int, beams: int) -> None:
        self._model, self._frames_per_pass, self._beams = model, frames_per_pass, beams

    def pieces(self, recordings: Iterable[Iterable[Samples]]) -> Iterator[tuple[int, Transcript]]:
        """(which recording, a stretch of it), in order. Only one pass's worth of sound is held at a time."""
        model, longest = self._model, round(self._model.piece_seconds * RATE)
        cut = ((index, piece) for index, blocks in enumerate(recordings) for piece in cut_at_pauses(blocks, longest))
        heard = (each for each in cut if not is_silent(each[1]))  # Whisper makes up words for silence
        for batch in in_order_within(heard, lambda each: model.frames(len(each[1])), self._frames_per_pass):
            with sharing_cores(), torch.inference_mode():
                features = [model.features(piece) for _, piece in batch]
                written = model.transcribe(features, [len(piece) / RATE for _, piece in batch], self._beams)
            yield from zip((index for index, _ in batch), written, strict=True)

    def read_files(self, paths: Sequence[Path]) -> Iterator[dict[str, str]]:
        """Each as soon as it is done. A fault part of the way through keeps the text before it."""
        faults: dict[int, str] = {}

        def blocks(index: int) -> Iterator[Samples]:
            try:
                with paths[index].open("rb") as recording:
                    yield from decode(recording)
            except (BrokenAudioError, OSError) as error:
                faults[index] = f"cannot be read as sound: {error}"

        pieces = self.pieces(map(blocks, range(len(paths))))
        following = next(pieces, None)
        for index, path in enumerate(paths):
            words = []
            while following and following[0] == index:
                words.append(following[1].text)
                following = next(pieces, None)
            if None in words:
                faults[index] = "the model overflowed on part of it"
            error = {"error": faults[index]} if index in faults else {}
            yield {"file": str(path), "text": " ".join(filter(None, words))} | error

    def transcribe(self, cells: Sequence[str], on_progress: Callable[[float], None]) -> Translations:
        """The clips of a prepared corpus."""
        found: list[list[Transcript]] = [[] for _ in cells]
        for index, piece in self.pieces([Clip.parse(cell).samples()] for cell in cells):
            found[index].append(piece)
            on_progress(index / len(cells))
        texts = [" ".join(piece.text for piece in pieces if piece.text) for pieces in found]
        capped = sum(any(piece.capped for piece in pieces) for pieces in found)
        return Translations(texts, capped, 0, sum(any(piece.text is None for piece in pieces) for pieces in found))


class SpeechScoringSetup:
    """One device, precision and way of decoding for all the models of a run, so that their scores can be compared."""

    def __init__(self, recipe: Recipe, base: BaseModel, device: Device | None = None) -> None:
        device = device or open_device(recipe.memory.limit)
        self._recipe, self._base = recipe, base
        self._plan = plan_speech(recipe, SpeechShape.of(base), device)
        self._loaded: dict[Path | None, Recogniser] = {}
        self.hardware = Hardware.of(device, self._plan.precision)
        self.method = {
            "device": device.label,
            "precision": self._plan.precision,
            "engine": ENGINE,
            "beams": recipe.decoding.beams if is_whisper(base) else 1,
            "proxy_language": recipe.model.proxy_language,
            "piece_seconds": recipe.model.max_seconds,
        }

    def inputs(self, sources: Sequence[str], _rules: InputRules, _keyboard: bool) -> list[str]:
        return list(sources)

    def shown(self, sources: Sequence[str]) -> list[str]:
        return [Clip.parse(cell).name for cell in sources]

    def outputs(
        self, checkpoint: Path | None, inputs: Sequence[str], _: Direction, on_progress: Callable[[float], None]
    ) -> Translations:
        return self.recogniser(checkpoint).transcribe(inputs, on_progress)

    def recogniser(self, checkpoint: Path | None) -> Recogniser:
        """For a checkpoint, or for the base model."""
        if checkpoint not in self._loaded:
            self._loaded.clear()
            release_cached_memory()
            adapted = any(checkpoint and (checkpoint / name).exists() for name in (BOTTLENECK_FILE, ADAPTER_WEIGHTS))
            model = open_model(replace(self._base, text_folder=checkpoint), self._recipe, self.hardware, adapted, False)
            if checkpoint:
                model.load(checkpoint)
            self._loaded[checkpoint] = Recogniser(model, self._plan.tokens_per_pass, self._recipe.decoding.beams)
        return self._loaded[checkpoint]
