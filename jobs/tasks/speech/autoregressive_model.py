"""The loss and decoding of a speech model with a decoder. Both are the ones that translation uses."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from lrmt.jobs.decoding.beam_search import beam_search
from lrmt.jobs.decoding.kv_cache import KVCache
from lrmt.jobs.decoding.next_tokens import NextTokens
from lrmt.jobs.models.architecture import Architecture
from lrmt.jobs.models.families.speech_base import AutoregressiveFamily
from lrmt.jobs.models.pretrained import open_pretrained
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.runtime.hardware import Hardware
from lrmt.jobs.tasks.speech.model import SpeechModel, Transcript
from lrmt.jobs.training.losses import ChunkedCrossEntropyLoss

# Speech in Devanagari takes about 25 tokens a second, so a transcript that is longer than these allow is a loop.
_MOST_TOKENS_PER_SECOND = 32
_SPARE_TOKENS = 16
_FORBIDDEN_LOGIT = -1e4  # It is finite in fp16.
_PADDING = -1
_LOOP_AT_THE_END = re.compile(r"(.{1,40}?)\1{3,}.{0,40}$")


class AutoregressiveModel(SpeechModel):
    """It writes a transcript one token at a time, after a prompt that names the language."""

    def __init__(
        self, family: AutoregressiveFamily, recipe: Recipe, hardware: Hardware, *, adapted: bool, for_training: bool
    ) -> None:
        self._family = family
        self._tokenizer = family.open_tokenizer(recipe)
        model = open_pretrained(family, family.files.folder)
        super().__init__(family, model, None, recipe, hardware, adapted=adapted, for_training=for_training)
        self._cross_entropy = ChunkedCrossEntropyLoss(self.transformer.architecture)

    def _describe(self) -> Architecture:
        architecture = self._family.describe(self._model)
        bias = architecture.output.weight.new_zeros(1, len(architecture.output.weight))
        bias[0, self._tokenizer.control_ids] = _FORBIDDEN_LOGIT
        return replace(architecture, output_bias=bias)

    def labels(self, text: str, frames: int) -> list[int] | None:
        tokenizer = self._tokenizer
        labels = [*tokenizer.encode(text), tokenizer.end]
        return labels if len(tokenizer.prompt) + len(labels) <= tokenizer.max_tokens else None

    def loss(self, features: Sequence[Tensor], labels: Sequence[list[int]]) -> Tensor:
        transformer = self.transformer
        prompt = self._tokenizer.prompt
        memory = transformer.encode_frames(features)
        rows = [torch.tensor(prompt + each) for each in labels]
        padded = pad_sequence(rows, batch_first=True, padding_value=_PADDING).to(memory.device)  # [clips, tokens]

        ids = padded[:, :-1].clamp_min(0)
        positions = torch.arange(ids.shape[1], device=ids.device).expand_as(ids)
        own = transformer.self_attention_context(transformer.decoder, torch.ones_like(ids), causal=True)
        sees_every_frame = memory.new_zeros(1, 1, 1, len(features[0]))
        source = transformer.cross_attention_context(memory, sees_every_frame, rows=len(ids))
        hidden = transformer.decode(ids, positions, own, source).view(*ids.shape, -1)  # [clips, tokens - 1, width]

        # The prompt is not learned. Its last token predicts the first label.
        predicting = hidden[:, len(prompt) - 1 :].flatten(0, 1)
        expected = padded[:, len(prompt) :].flatten()
        return self._cross_entropy(predicting, expected.clamp_min(0), expected != _PADDING)

    def transcribe(self, features: Sequence[Tensor], seconds: Sequence[float], beams: int) -> list[Transcript]:
        tokenizer = self._tokenizer
        memory = self.transformer.encode_frames(features).view(len(features), len(features[0]), -1)
        present = torch.ones(memory.shape[:2], dtype=torch.bool, device=memory.device)
        caps = [self._most_tokens(length) for length in seconds]
        state = KVCache(self.transformer, memory, present, beams, max(caps))
        next_tokens = NextTokens(self.transformer.architecture, pad=tokenizer.prompt[0])
        transcripts = []
        for score, tokens, capped in beam_search(state, next_tokens, tokenizer.prompt, tokenizer.end, caps, beams):
            text = None if math.isnan(score) else tidied(tokenizer.decode(tokens), capped)
            transcripts.append(Transcript(text, capped))
        return transcripts

    def _most_tokens(self, seconds: float) -> int:
        return min(self._tokenizer.max_tokens - 1, _SPARE_TOKENS + math.ceil(_MOST_TOKENS_PER_SECOND * seconds))


def tidied(text: str, capped: bool) -> str:
    """Returns the text with single spaces. Text that ran on to the cap keeps one turn of the loop that it fell into."""
    text = " ".join(text.split())
    return _LOOP_AT_THE_END.sub(r"\1", text).strip() if capped else text
