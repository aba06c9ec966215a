"""Whisper: a log-mel spectrogram of 30 seconds, two convolutions, and an encoder-decoder with BART's layers."""

from __future__ import annotations

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lrmt.jobs.core.errors import InputError, suggest
from lrmt.jobs.languages.codes import two_letter_code
from lrmt.jobs.models.architecture import Architecture
from lrmt.jobs.models.families import bart_layers
from lrmt.jobs.models.families.speech_base import AutoregressiveFamily, TranscriptTokenizer
from lrmt.jobs.recipes.models import Model
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.runtime.model_shape import ModelShape

if TYPE_CHECKING:
    import torch
    from torch import Tensor

    from lrmt.jobs.data.audio.waveforms import Samples

_WINDOW_SECONDS = 30
# For the languages that this project was made for, the one of Whisper's languages that is nearest in spelling.
_USUAL_PROXIES = {"kin": "sw", "run": "sw", "lug": "sw", "twi": "yo", "aka": "yo"}


class Whisper(AutoregressiveFamily):
    model_type = "whisper"
    linear_layers = bart_layers.LINEAR_LAYERS

    @property
    def transformers_class(self) -> str:
        return "WhisperForConditionalGeneration"

    @property
    def shape(self) -> ModelShape:
        config = self.files.config
        width = config["d_model"]
        return ModelShape(
            width=width,
            attention_width=width,
            heads=config["encoder_attention_heads"],
            feed_forward=config["encoder_ffn_dim"],
            encoder_layers=config["encoder_layers"],
            decoder_layers=config["decoder_layers"],
            vocabulary=config["vocab_size"],
            tables=1,
            front_end_weights=12 * width**2,  # This estimate is near enough for a forecast.
            window_seconds=_WINDOW_SECONDS,
        )

    def settle(self, recipe: Recipe) -> Model:
        settings = recipe.model
        if settings.lora:
            self.lora_targets(settings.lora)
        if settings.max_seconds > _WINDOW_SECONDS:
            raise InputError(f"model.max_seconds: Whisper hears {_WINDOW_SECONDS} seconds at most")
        if settings.baseline == "head":
            raise InputError("model.baseline: Whisper has no separate head; use `base`")
        settled = {"baseline": "base"}
        language = self._prompted_language(recipe)
        if language != two_letter_code(recipe.languages.source):
            settled["proxy_language"] = language
        return settings.model_copy(update=settled)

    def mend_missing_weights(self, model: Any, folder: Path, missing: set[str]) -> set[str]:
        """The encoder's positions are fixed sinusoids, which transformers computes when they are absent."""
        return missing - {"model.encoder.embed_positions.weight"}

    def describe(self, model: Any) -> Architecture:
        return bart_layers.describe_bart(model, norm_first=True)

    def open_tokenizer(self, recipe: Recipe) -> TranscriptTokenizer:
        max_tokens = self.files.config["max_target_positions"]
        return _WhisperTokenizer(self.files.folder, self._prompted_language(recipe), max_tokens)

    def piece_seconds(self, recipe: Recipe) -> float:
        return float(self._spectrogram.chunk_length)

    def frames(self, model: Any, samples: int) -> int:
        """Whisper was trained on clips that were padded to its whole window, and goes wrong on shorter input."""
        return int(model.config.max_source_positions)

    def features(self, model: Any, samples: Samples, device: torch.device, dtype: torch.dtype) -> Tensor:
        from torch.nn.functional import gelu

        from lrmt.jobs.data.audio.waveforms import RATE  # It imports NumPy.

        encoder = model.model.encoder
        mel = self._spectrogram(samples / 32768, sampling_rate=RATE, return_tensors="pt").input_features
        convolved = gelu(encoder.conv2(gelu(encoder.conv1(mel.to(device, dtype)))))  # [1, width, frames]
        features: Tensor = convolved[0].t() + encoder.embed_positions.weight
        return features.contiguous()

    @cached_property
    def _spectrogram(self) -> Any:
        from transformers import WhisperFeatureExtractor

        return WhisperFeatureExtractor.from_pretrained(self.files.folder)

    def _prompted_language(self, recipe: Recipe) -> str:
        """Returns Whisper's code for the recipe's language, or for the related language that stands in for it."""
        known = [token.strip("<|>") for token in self.files.read_json("generation_config.json").get("lang_to_id", {})]
        if not known:
            raise InputError(f"model.base: {self.files.name} has no language tokens; use a multilingual Whisper")
        own = two_letter_code(recipe.languages.source)
        code = recipe.model.proxy_language or (own if own in known else _usual_proxy(own))
        if code is None or code not in known:
            hint = suggest(code, known) if code else f"It has: {', '.join(known)}."
            lacking = code or recipe.languages.source
            raise InputError(f"model.proxy_language: Whisper lacks '{lacking}'; name a related language. {hint}")
        return code


class _WhisperTokenizer:
    def __init__(self, folder: Path, language: str, max_tokens: int) -> None:
        from transformers import AutoTokenizer

        self._backend = AutoTokenizer.from_pretrained(folder).backend_tokenizer
        self._backend.encode_special_tokens = True  # A control token that a user has typed stays plain text.
        self.prompt = [self._id_of(name) for name in ("startoftranscript", language, "transcribe", "notimestamps")]
        self.end = self._id_of("endoftext")
        # The tokens for languages, tasks and time stamps all follow the end token.
        self.control_ids = slice(self.end + 1, None)
        self.max_tokens = max_tokens

    def encode(self, text: str) -> list[int]:
        ids = self._backend.encode(f" {text}", add_special_tokens=False).ids
        return [index for index in ids if index < self.end]

    def decode(self, ids: list[int]) -> str:
        return str(self._backend.decode(ids))

    def _id_of(self, control_token: str) -> int:
        index: int = self._backend.token_to_id(f"<|{control_token}|>")
        return index


def _usual_proxy(two_letters: str) -> str | None:
    return next((proxy for code, proxy in _USUAL_PROXIES.items() if two_letter_code(code) == two_letters), None)
