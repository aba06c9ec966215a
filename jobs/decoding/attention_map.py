"""Cross-attention while a translation is written, averaged over layers and heads."""

from typing import NamedTuple

import torch
from torch import Tensor

from lrmt.jobs.decoding.translator import Translator
from lrmt.jobs.models.architecture import Attention
from lrmt.jobs.models.operations import attention_weights
from lrmt.jobs.models.transformer import AttentionContext, KeysAndValues
from lrmt.jobs.recipes.schema import Direction


class AttentionMap(NamedTuple):
    source: list[str]
    output: list[str]
    weights: list[list[float]]  # [output, source]


@torch.no_grad()
def attention_map(translator: Translator, sentence: str, direction: Direction) -> AttentionMap:
    transformer, codec = translator.transformer, translator.tokenizer
    decoder, frame = transformer.architecture.decoder, codec.frame(direction)
    (source,), _ = translator.tokenize([sentence], direction)
    memories = translator.encode([source])
    (hypothesis,) = translator.search(memories, direction)
    output, memory = [*hypothesis.tokens, codec.end], memories[0].to(transformer.device)
    no_mask = memory.new_zeros(1, 1, 1, len(source))
    maps = []

    def watch(block: Attention, hidden: Tensor) -> KeysAndValues:
        keys, values = transformer.keys_and_values(decoder, block, memory, rows=1)
        query = transformer.heads(decoder, block.query, hidden, rows=1)
        maps.append(
            attention_weights(query.float(), keys.float(), no_mask, transformer.architecture.attention_scale)[0]
        )
        return keys, values

    ids = torch.tensor([frame.decoder_prompt + output[:-1]], device=memory.device)
    with transformer.using(decoder):
        own = transformer.own_view(decoder, torch.ones_like(ids), causal=True)
        transformer.decode(ids, torch.arange(ids.shape[1], device=ids.device), own, AttentionContext(no_mask, watch))
    # Control tokens soak up most of the attention and would wash out the words.
    words = slice(len(frame.before_source), len(source) - len(frame.after_source))
    weights = torch.cat(maps).mean(0)[-len(output) :, words]
    shares = weights / weights.sum(1, keepdim=True)
    return AttentionMap(codec.pieces(source[words], as_target=False), codec.pieces(output), shares.tolist())
