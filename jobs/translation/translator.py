"""Sentences in, sentences out."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from lrmt.jobs.recipes.schema import Direction
from lrmt.jobs.translation.architecture import Attention
from lrmt.jobs.translation.beam_search import Hypothesis, beam_search
from lrmt.jobs.translation.codec import Codec
from lrmt.jobs.translation.decoder_state import DecoderState
from lrmt.jobs.translation.operations import additive_mask, attention_weights
from lrmt.jobs.translation.transformer import KeysAndValues, Transformer, View

ENGINE = "lrmt-beam-search-1"
MAX_SOURCE_TOKENS = 512  # Marian's position table ends here, and no supported model was trained on more
# Source tokens times beams in one batch. The decoder's history is proportional to it.
_BEAM_TOKENS_PER_BATCH = 12288


class Translations(NamedTuple):
    sentences: list[str]
    capped: int  # outputs that were still going at their length limit
    cut_sources: int  # sources longer than MAX_SOURCE_TOKENS


class AttentionMap(NamedTuple):
    source: list[str]
    output: list[str]
    weights: list[list[float]]  # [output, source]


def output_cap(source_tokens: int, max_tokens: int) -> int:
    """An output three times as long as its source is a loop, and would hold up its whole batch."""
    return min(max_tokens, 3 * source_tokens + 16)


class Translator:
    def __init__(self, transformer: Transformer, codec: Codec, beams: int, max_tokens: int) -> None:
        self._transformer = transformer
        self._codec = codec
        self._beams = beams
        self._max_tokens = max_tokens

    @torch.no_grad()
    def translate(
        self, sentences: Sequence[str], direction: Direction, on_progress: Callable[[float], None] = lambda _: None
    ) -> Translations:
        sources, cut = self._encode(sentences, direction)
        prompt = self._codec.frame(direction).decoder_prompt
        waiting = sorted(range(len(sources)), key=lambda index: -len(sources[index]))
        results: dict[int, Hypothesis] = {}
        while len(results) < len(sources):
            size = max(1, _BEAM_TOKENS_PER_BATCH // (self._beams * len(sources[waiting[len(results)]])))
            batch = waiting[len(results) : len(results) + size]
            results.update(zip(batch, self._search([sources[index] for index in batch], prompt), strict=True))
            on_progress(len(results) / len(sources))
        best = [results[index] for index in range(len(sources))]
        return Translations(self._codec.decode([each.tokens for each in best]), sum(each.capped for each in best), cut)

    @torch.no_grad()
    def attention_map(self, sentence: str, direction: Direction) -> AttentionMap:
        """Cross-attention while writing the translation, averaged over layers and heads."""
        transformer, codec = self._transformer, self._codec
        architecture, frame = transformer.architecture, codec.frame(direction)
        (source,), _ = self._encode([sentence], direction)
        output = [*self._search([source], frame.decoder_prompt)[0].tokens, codec.end]
        memory, present = self._memory([source])
        mask = additive_mask(present[:, None, None, :], transformer.dtype)
        maps = []

        def watch(block: Attention, hidden: Tensor) -> KeysAndValues:
            keys, values = transformer.keys_and_values(architecture.decoder, block, memory, rows=1)
            query = transformer.heads(architecture.decoder, block.query, hidden, rows=1)
            maps.append(attention_weights(query, keys, mask, architecture.attention_scale)[0].float().mean(0))
            return keys, values

        ids = torch.tensor([frame.decoder_prompt + output[:-1]], device=memory.device)
        own = transformer.own_view(architecture.decoder, torch.ones_like(ids), causal=True)
        transformer.decode(ids, torch.arange(ids.shape[1], device=ids.device), own, View(mask, watch))
        # Control tokens soak up most of the attention and would wash out the words.
        words = slice(len(frame.before_source), len(source) - len(frame.after_source))
        weights = torch.stack(maps).mean(0)[-len(output) :, words]
        pieces = codec.tokenizer.convert_ids_to_tokens
        return AttentionMap(pieces(source[words]), pieces(output), (weights / weights.sum(1, keepdim=True)).tolist())

    def _encode(self, sentences: Sequence[str], direction: Direction) -> tuple[list[list[int]], int]:
        frame = self._codec.frame(direction)
        room = MAX_SOURCE_TOKENS - len(frame.before_source) - len(frame.after_source)
        encoded = self._codec.encode(sentences)
        framed = [frame.before_source + ids[:room] + frame.after_source for ids in encoded]
        return framed, sum(len(ids) > room for ids in encoded)

    def _memory(self, sources: list[list[int]]) -> tuple[Tensor, Tensor]:
        device = self._transformer.architecture.output.weight.device
        ids = pad_sequence([torch.tensor(source) for source in sources], batch_first=True, padding_value=-1).to(device)
        present = ids >= 0
        positions = torch.arange(ids.shape[1], device=device).expand_as(ids)
        return self._transformer.encode(torch.stack([ids * present, positions, present])), present

    def _search(self, sources: list[list[int]], prompt: list[int]) -> list[Hypothesis]:
        caps = [output_cap(len(source), self._max_tokens) for source in sources]
        state = DecoderState(self._transformer, *self._memory(sources), self._beams, max(caps))
        end, pad = self._codec.end, self._codec.tokenizer.pad_token_id
        return beam_search(state, self._transformer.architecture, prompt, end, pad, caps, self._beams)
