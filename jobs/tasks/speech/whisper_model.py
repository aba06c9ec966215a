"""Whisper, on the forward pass, loss and beam search that translation uses."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
import transformers
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from lrmt.jobs.data.audio.waveforms import RATE, Samples
from lrmt.jobs.decoding.beam_search import beam_search
from lrmt.jobs.decoding.kv_cache import DecoderState
from lrmt.jobs.decoding.next_tokens import NextTokens
from lrmt.jobs.models.architecture import Architecture, describe
from lrmt.jobs.models.base_model import BaseModel
from lrmt.jobs.models.families.speech import whisper_language
from lrmt.jobs.models.pretrained import open_pretrained
from lrmt.jobs.models.transformer import AttentionContext
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.runtime.hardware import Hardware
from lrmt.jobs.tasks.speech.model import SpeechModel, Transcript
from lrmt.jobs.training.losses import ExactLoss

_MOST_TOKENS_PER_SECOND = 32  # Devanagari takes about 25; more is a loop
_NEVER = -1e4  # finite in fp16
_LOOP_AT_THE_END = re.compile(r"(.{1,40}?)\1{3,}.{0,40}$")


class WhisperModel(SpeechModel):
    def __init__(self, base: BaseModel, recipe: Recipe, hardware: Hardware, adapted: bool, for_training: bool) -> None:
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(base.folder).backend_tokenizer
        self._tokenizer.encode_special_tokens = True  # users' text stays text
        self._spectrogram = transformers.WhisperFeatureExtractor.from_pretrained(base.folder)
        self.piece_seconds = self._spectrogram.chunk_length
        controls = ["startoftranscript", whisper_language(recipe, base), "transcribe", "notimestamps", "endoftext"]
        *self._prompt, self._end = (self._tokenizer.token_to_id(f"<|{name}|>") for name in controls)
        self._longest: int = base.config["max_target_positions"]
        super().__init__(base, recipe, hardware, adapted, for_training)
        self._loss = ExactLoss(self.transformer.architecture)

    def _open(self) -> Any:
        return open_pretrained(transformers.WhisperForConditionalGeneration, self._base.folder)

    def _describe(self) -> Architecture:
        architecture = describe(self._model)
        bias = architecture.output.weight.new_zeros(1, len(architecture.output.weight))
        bias[0, self._end + 1 :] = _NEVER  # languages, tasks and time stamps
        return replace(architecture, output_bias=bias)

    def frames(self, samples: int) -> int:
        """It was trained on clips padded to 30 seconds, and goes wrong on shorter input."""
        return int(self._model.config.max_source_positions)

    @torch.no_grad()
    def features(self, samples: Samples) -> Tensor:
        encoder = self._model.model.encoder
        mel = self._spectrogram(samples / 32768, sampling_rate=RATE, return_tensors="pt").input_features
        mel = mel.to(self.transformer.device, self.transformer.dtype)
        convolved = functional.gelu(encoder.conv2(functional.gelu(encoder.conv1(mel))))
        features: Tensor = (convolved[0].t() + encoder.embed_positions.weight).contiguous()
        return features

    def labels(self, text: str, frames: int) -> list[int] | None:
        ids = self._tokenizer.encode(f" {text}", add_special_tokens=False).ids
        labels = [*(each for each in ids if each < self._end), self._end]
        return labels if len(self._prompt) + len(labels) <= self._longest else None

    def loss(self, features: Sequence[Tensor], labels: Sequence[list[int]]) -> Tensor:
        transformer, decoder = self.transformer, self.transformer.architecture.decoder
        memory, prompt = self.run_encoder(features), len(self._prompt)
        rows = pad_sequence([torch.tensor(self._prompt + each) for each in labels], True, -1).to(memory.device)
        ids, wanted = rows[:, :-1].clamp_min(0), rows[:, prompt:].flatten()
        positions = torch.arange(ids.shape[1], device=ids.device).expand_as(ids)
        own = transformer.own_view(decoder, torch.ones_like(ids), causal=True)
        no_mask = memory.new_zeros(1, 1, 1, len(features[0]))
        source = AttentionContext(
            no_mask, lambda block, _: transformer.keys_and_values(decoder, block, memory, len(ids))
        )
        hidden = transformer.decode(ids, positions, own, source).view(*ids.shape, -1)[:, prompt - 1 :].flatten(0, 1)
        return self._loss(hidden, wanted.clamp_min(0), wanted >= 0)

    def transcribe(self, features: Sequence[Tensor], seconds: Sequence[float], beams: int) -> list[Transcript]:
        memory = self.run_encoder(features).view(len(features), len(features[0]), -1)
        caps = [min(self._longest - 1, 16 + math.ceil(_MOST_TOKENS_PER_SECOND * each)) for each in seconds]
        present = torch.ones(memory.shape[:2], dtype=torch.bool, device=memory.device)
        state = DecoderState(self.transformer, memory, present, beams, max(caps))
        next_tokens = NextTokens(self.transformer.architecture, pad=self._prompt[0])
        return [
            Transcript(None if math.isnan(score) else tidied(self._tokenizer.decode(tokens), capped), capped)
            for score, tokens, capped in beam_search(state, next_tokens, self._prompt, self._end, caps, beams)
        ]


def tidied(text: str, capped: bool) -> str:
    """Text that ran on to the cap keeps one turn of the loop that it fell into."""
    text = " ".join(text.split())
    return _LOOP_AT_THE_END.sub(r"\1", text).strip() if capped else text
