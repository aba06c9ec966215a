"""The cross-attention with which a translation is written, for drawing as a heat map."""

from typing import NamedTuple

import torch
from torch import Tensor

from lrmt.jobs.decoding.translator import Translator
from lrmt.jobs.models.architecture import Attention
from lrmt.jobs.models.operations import attention_weights
from lrmt.jobs.models.transformer import AttentionContext, KeysAndValues, Transformer
from lrmt.jobs.recipes.directions import Direction


class AttentionMap(NamedTuple):
    """The pieces of a source and of its translation, with the attention that each output piece gave to each."""

    source: list[str]
    output: list[str]
    weights: list[list[float]]  # [output, source], with each row adding up to 1


@torch.no_grad()
def attention_map(translator: Translator, sentence: str, direction: Direction) -> AttentionMap:
    """Translates the sentence, and returns the cross-attention averaged over all layers and heads."""
    tokenizer = translator.tokenizer
    template = tokenizer.prompt_template(direction)
    (source,), _ = translator.tokenize([sentence], direction)
    (encoder_output,) = translator.encode([source])
    (hypothesis,) = translator.search([source], [encoder_output], direction)
    output = [*hypothesis.tokens, tokenizer.end]
    attention = _mean_cross_attention(translator.transformer, encoder_output, template.decoder_prompt + output[:-1])

    # The source's control tokens are left out, because they draw most of the attention and would wash out the words.
    words = slice(len(template.before_source), len(source) - len(template.after_source))
    weights = attention[-len(output) :, words]
    shares = weights / weights.sum(1, keepdim=True)
    return AttentionMap(tokenizer.pieces(source[words], as_target=False), tokenizer.pieces(output), shares.tolist())


def _mean_cross_attention(transformer: Transformer, encoder_output: Tensor, decoder_inputs: list[int]) -> Tensor:
    """Runs the decoder over a whole output at once. Returns its mean attention [decoder inputs, source length]."""
    decoder = transformer.decoder
    encoder_output = encoder_output.to(transformer.device)
    no_mask = encoder_output.new_zeros(1, 1, 1, len(encoder_output))
    by_layer = []  # Each is [heads, decoder inputs, source length].

    def record_attention(block: Attention, hidden: Tensor) -> KeysAndValues:
        # Fused attention does not return its weights, so they are computed here beside it.
        keys, values = transformer.keys_and_values(decoder, block, encoder_output, rows=1)
        queries = transformer.heads(decoder, block.query, hidden, rows=1)
        scale = transformer.architecture.attention_scale
        by_layer.append(attention_weights(queries.float(), keys.float(), no_mask, scale)[0])
        return keys, values

    ids = torch.tensor([decoder_inputs], device=transformer.device)
    positions = torch.arange(len(decoder_inputs), device=transformer.device)
    with transformer.using(decoder):
        self_attention = transformer.self_attention_context(decoder, torch.ones_like(ids), causal=True)
        transformer.decode(ids, positions, self_attention, AttentionContext(no_mask, record_attention))
    return torch.cat(by_layer).mean(0)
