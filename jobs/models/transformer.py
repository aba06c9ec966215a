"""The one forward pass, for training on packed rows and for decoding.

Hidden states are [tokens, width], where tokens = rows * row length. Only attention sees rows.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from lrmt.jobs.models.architecture import Architecture, Attention, FeedForward, Layer, Stack
from lrmt.jobs.models.operations import additive_mask, attend, attend_within, dropout, normalise, project
from lrmt.jobs.models.packing import Batch

KeysAndValues = tuple[Tensor, Tensor]  # each [rows, heads, length, head width]


class AttentionContext(NamedTuple):
    """What an attention block looks at."""

    mask: Tensor | None  # additive, broadcast to [rows, heads, queries, keys]
    keys_and_values: Callable[[Attention, Tensor], KeysAndValues]  # given the block and its own input
    spans: Sequence[int] = ()  # in place of a mask: the lengths of what lies end to end in a single row


class Transformer:
    def __init__(self, architecture: Architecture, dtype: torch.dtype, staged: bool = False) -> None:
        self.architecture = architecture
        self.dtype = dtype
        self.device = architecture.output.weight.device
        self.training = False
        self.recompute = False  # activation checkpointing
        self._staged = staged

    @contextmanager
    def using(self, stack: Stack) -> Iterator[None]:
        """Hold a stack's layers on the device. It matters only for a model too large to be there whole."""
        parked = [(parameter, parameter.data) for parameter in stack.layer_parameters] if self._staged else []
        try:
            for parameter, weights in parked:
                parameter.data = weights.to(self.device)
            yield
        finally:
            for parameter, weights in parked:
                parameter.data = weights

    def forward(self, batch: Batch) -> Tensor:
        """The decoder's output for every target slot, ready for the output layer."""
        decoder = self.architecture.decoder
        ids, positions, sentences, _ = batch.target
        memory = self.encode(batch.source)
        own = self.own_view(decoder, sentences, causal=True)
        source = AttentionContext(
            additive_mask(_same_sentence(sentences, batch.source[2]), self.dtype),
            lambda block, _: self.keys_and_values(decoder, block, memory, len(ids)),
        )
        return self.decode(ids, positions, own, source)

    def encode(self, source: Tensor) -> Tensor:
        ids, positions, sentences = source
        encoder = self.architecture.encoder
        return self._run(encoder, ids, positions, self.own_view(encoder, sentences, causal=False), None)

    def decode(self, ids: Tensor, positions: Tensor, own: AttentionContext, source: AttentionContext) -> Tensor:
        hidden = self._run(self.architecture.decoder, ids, positions, own, source)
        return hidden * self.architecture.output_scale

    def keys_and_values(self, stack: Stack, block: Attention, hidden: Tensor, rows: int) -> KeysAndValues:
        return self.heads(stack, block.key, hidden, rows), self.heads(stack, block.value, hidden, rows)

    def heads(self, stack: Stack, layer: nn.Module, hidden: Tensor, rows: int) -> Tensor:
        """Project [tokens, width] and cut it into [rows, heads, length, head width]."""
        return project(layer, hidden, self.training).view(rows, len(hidden) // rows, stack.heads, -1).transpose(1, 2)

    def own_view(self, stack: Stack, sentences: Tensor, causal: bool) -> AttentionContext:
        visible = _same_sentence(sentences, sentences)
        mask = additive_mask(visible.tril() if causal else visible, self.dtype)
        if stack.position_bias:
            # It depends on distance alone, so it holds wherever in the row a sentence starts.
            mask = (mask + stack.position_bias(sentences.shape[1]).to(self.dtype)).contiguous()
        return AttentionContext(mask, partial(self.keys_and_values, stack, rows=len(sentences)))

    def _run(
        self, stack: Stack, ids: Tensor, positions: Tensor, own: AttentionContext, source: AttentionContext | None
    ) -> Tensor:
        hidden = stack.tokens(ids.flatten()) * stack.token_scale
        if stack.positions:
            hidden = hidden + stack.positions(positions.flatten())
        return self.run_layers(stack, hidden.to(self.dtype), own, source)

    def run_layers(
        self, stack: Stack, hidden: Tensor, own: AttentionContext, source: AttentionContext | None
    ) -> Tensor:
        if stack.embedding_norm:
            hidden = normalise(stack.embedding_norm, hidden)
        hidden = self._drop(hidden, self.architecture.dropout)
        for layer in stack.layers:
            run = partial(self._layer, stack, layer, own, source)
            hidden = checkpoint(run, hidden, use_reentrant=False) if self.recompute and self.training else run(hidden)
        if stack.final_norm:
            hidden = normalise(stack.final_norm, hidden)
        return self._drop(hidden, self.architecture.final_dropout)

    def _layer(
        self, stack: Stack, layer: Layer, own: AttentionContext, source: AttentionContext | None, hidden: Tensor
    ) -> Tensor:
        for block, view in ((layer.self_attention, own), (layer.cross_attention, source)):
            if block and view:
                hidden = self._residual(block.norm, partial(self._attention, stack, block, view), hidden)
        hidden = self._residual(layer.feed_forward.norm, partial(self._feed_forward, layer.feed_forward), hidden)
        if self.dtype == torch.float16 and source is None:
            hidden = hidden.clamp(-64504, 64504)  # as transformers does: NLLB's encoder comes near fp16's limit
        return hidden

    def _residual(self, norm: nn.Module, block: Callable[[Tensor], Tensor], hidden: Tensor) -> Tensor:
        if self.architecture.norm_first:
            return hidden + self._drop(block(normalise(norm, hidden)), self.architecture.dropout)
        return normalise(norm, hidden + self._drop(block(hidden), self.architecture.dropout))

    def _attention(self, stack: Stack, block: Attention, view: AttentionContext, hidden: Tensor) -> Tensor:
        key, value = view.keys_and_values(block, hidden)
        query = self.heads(stack, block.query, hidden, len(key))
        rate = self.architecture.attention_dropout if self.training else 0.0
        scale = self.architecture.attention_scale
        if view.mask is None:
            mixed = attend_within(view.spans, query, key, value, scale)
        else:
            mixed = attend(query, key, value, view.mask, scale, rate).transpose(1, 2)
        return project(block.output, mixed.reshape(len(hidden), -1), self.training)

    def _feed_forward(self, block: FeedForward, hidden: Tensor) -> Tensor:
        inner = block.activation(project(block.up, hidden, self.training))
        if block.gate:
            inner = inner * project(block.gate, hidden, self.training)
        output = project(block.down, self._drop(inner, self.architecture.activation_dropout), self.training)
        if adapter := block.adapter:
            narrow = self._drop(functional.gelu(project(adapter.down, output, self.training)), adapter.dropout)
            output = output + project(adapter.up, narrow, self.training)
        return output

    def _drop(self, hidden: Tensor, rate: float) -> Tensor:
        return dropout(hidden, rate) if self.training else hidden


def _same_sentence(queries: Tensor, keys: Tensor) -> Tensor:
    """[rows, 1, queries, keys]. Padding sees everything, because a softmax over nothing is NaN."""
    queries = queries[:, None, :, None]
    return (queries == keys[:, None, None, :]) | (queries == 0)
