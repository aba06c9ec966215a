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

KeysAndValues = tuple[Tensor, Tensor]  # Each is [rows, heads, length, head width].

# transformers clamps an encoder's states here too, because NLLB's come near the largest number of fp16.
_FP16_LIMIT = 64504


class AttentionContext(NamedTuple):
    """What an attention block looks at.

    Attributes:
        mask: An additive mask that broadcasts to [rows, heads, queries, keys], or None if `spans` is used.
        keys_and_values: It is given the block and the block's own input [tokens, width].
        spans: The lengths of the sequences that lie end to end in a single row. Each of them sees only itself.
    """

    mask: Tensor | None
    keys_and_values: Callable[[Attention, Tensor], KeysAndValues]
    spans: Sequence[int] = ()


class Transformer:
    """It runs an `Architecture` in one precision.

    Attributes:
        training: Whether dropout is applied.
        recompute: Whether training uses activation checkpointing, one layer at a time.
    """

    def __init__(self, architecture: Architecture, dtype: torch.dtype, staged: bool = False) -> None:
        """When `staged`, the layers' weights are in main memory, and `using` brings one stack to the device."""
        self.architecture = architecture
        self.dtype = dtype
        self.device = architecture.output.weight.device
        self.training = False
        self.recompute = False
        self._staged = staged

    @property
    def encoder(self) -> Stack:
        assert self.architecture.encoder is not None, "this model has no encoder"
        return self.architecture.encoder

    @property
    def decoder(self) -> Stack:
        assert self.architecture.decoder is not None, "this model has no decoder"
        return self.architecture.decoder

    @contextmanager
    def using(self, stack: Stack) -> Iterator[None]:
        """Holds a stack's layers on the device. It matters only for a model that is too large to be there whole."""
        in_main_memory = [(parameter, parameter.data) for parameter in stack.layer_parameters] if self._staged else []
        try:
            for parameter, weights in in_main_memory:
                parameter.data = weights.to(self.device)
            yield
        finally:
            for parameter, weights in in_main_memory:
                parameter.data = weights

    def forward(self, batch: Batch) -> Tensor:
        """Returns the decoder's output [rows * target width, width], which is ready for the output layer.

        A decoder-only model reads only the batch's target.
        """
        ids, positions, sentences, _ = batch.target
        source = None
        if self.architecture.encoder is not None:
            memory = self.encode(batch.source)
            mask = additive_mask(_same_sentence(sentences, batch.source[2]), self.dtype)
            source = self.cross_attention_context(memory, mask, rows=len(ids))
        return self.decode(ids, positions, self.self_attention_context(self.decoder, sentences, causal=True), source)

    def encode(self, source: Tensor) -> Tensor:
        """Takes token ids, positions and sentence numbers [3, rows, length], and returns [rows * length, width]."""
        ids, positions, sentences = source
        own = self.self_attention_context(self.encoder, sentences, causal=False)
        return self._run_layers(self.encoder, self._embed(self.encoder, ids, positions), own, None)

    def encode_frames(self, clips: Sequence[Tensor]) -> Tensor:
        """Takes each clip's frames [frames, width], and returns the encoder's output [all frames, width].

        The clips lie end to end and attention takes them one at a time, so nothing is padded.
        """
        keys_and_values = partial(self.keys_and_values, self.encoder, rows=1)
        own = AttentionContext(None, keys_and_values, spans=[len(clip) for clip in clips])
        return self._run_layers(self.encoder, torch.cat(list(clips)), own, None)

    def decode(self, ids: Tensor, positions: Tensor, own: AttentionContext, source: AttentionContext | None) -> Tensor:
        """Takes token ids and positions [rows, length], and returns the decoder's output [rows * length, width].

        `own` is for self-attention. `source` is for cross-attention, and is None in a decoder-only model.
        """
        hidden = self._run_layers(self.decoder, self._embed(self.decoder, ids, positions), own, source)
        return hidden * self.architecture.output_scale

    def keys_and_values(self, stack: Stack, block: Attention, hidden: Tensor, rows: int) -> KeysAndValues:
        """Returns a block's keys and values for hidden [rows * length, width]."""
        return self.heads(stack, block.key, hidden, rows), self.heads(stack, block.value, hidden, rows)

    def heads(self, stack: Stack, layer: nn.Module, hidden: Tensor, rows: int) -> Tensor:
        """Projects hidden [rows * length, width], and returns it as [rows, heads, length, head width]."""
        return project(layer, hidden, self.training).view(rows, len(hidden) // rows, stack.heads, -1).transpose(1, 2)

    def self_attention_context(self, stack: Stack, sentences: Tensor, causal: bool) -> AttentionContext:
        """Returns self-attention's context for sentence numbers [rows, length]. A token sees only its own sentence."""
        visible = _same_sentence(sentences, sentences)
        mask = additive_mask(visible.tril() if causal else visible, self.dtype)
        if stack.position_bias:
            # The bias depends on distance alone, so it holds wherever in the row a sentence starts.
            mask = (mask + stack.position_bias(sentences.shape[1]).to(self.dtype)).contiguous()
        return AttentionContext(mask, partial(self.keys_and_values, stack, rows=len(sentences)))

    def cross_attention_context(self, memory: Tensor, mask: Tensor, rows: int) -> AttentionContext:
        """Returns the context in which the decoder looks at the encoder's output [rows * length, width]."""
        return AttentionContext(mask, lambda block, _: self.keys_and_values(self.decoder, block, memory, rows))

    def _embed(self, stack: Stack, ids: Tensor, positions: Tensor) -> Tensor:
        assert stack.tokens is not None, "this stack is given frames, not tokens"
        hidden = stack.tokens(ids.flatten()) * stack.token_scale
        if stack.positions:
            hidden = hidden + stack.positions(positions.flatten())
        return hidden.to(self.dtype)

    def _run_layers(
        self, stack: Stack, hidden: Tensor, own: AttentionContext, source: AttentionContext | None
    ) -> Tensor:
        if stack.embedding_norm:
            hidden = normalise(stack.embedding_norm, hidden)
        hidden = self._dropout(hidden, self.architecture.dropout)
        for layer in stack.layers:
            run = partial(self._layer, stack, layer, own, source)
            hidden = checkpoint(run, hidden, use_reentrant=False) if self.recompute and self.training else run(hidden)
        if stack.final_norm:
            hidden = normalise(stack.final_norm, hidden)
        return self._dropout(hidden, self.architecture.final_dropout)

    def _layer(
        self, stack: Stack, layer: Layer, own: AttentionContext, source: AttentionContext | None, hidden: Tensor
    ) -> Tensor:
        block = layer.self_attention
        hidden = self._residual(block.norm, partial(self._attention, stack, block, own), hidden)
        if layer.cross_attention and source:
            block = layer.cross_attention
            hidden = self._residual(block.norm, partial(self._attention, stack, block, source), hidden)
        hidden = self._residual(layer.feed_forward.norm, partial(self._feed_forward, layer.feed_forward), hidden)
        if self.dtype == torch.float16 and stack is self.architecture.encoder:
            hidden = hidden.clamp(-_FP16_LIMIT, _FP16_LIMIT)
        return hidden

    def _residual(self, norm: nn.Module, block: Callable[[Tensor], Tensor], hidden: Tensor) -> Tensor:
        if self.architecture.norm_first:
            return hidden + self._dropout(block(normalise(norm, hidden)), self.architecture.dropout)
        return normalise(norm, hidden + self._dropout(block(hidden), self.architecture.dropout))

    def _attention(self, stack: Stack, block: Attention, context: AttentionContext, hidden: Tensor) -> Tensor:
        key, value = context.keys_and_values(block, hidden)
        query = self.heads(stack, block.query, hidden, rows=len(key))
        scale = self.architecture.attention_scale
        if context.mask is None:
            mixed = attend_within(context.spans, query, key, value, scale)
        else:
            dropout_rate = self.architecture.attention_dropout if self.training else 0.0
            mixed = attend(query, key, value, context.mask, scale, dropout_rate).transpose(1, 2)
        return project(block.output, mixed.reshape(len(hidden), -1), self.training)

    def _feed_forward(self, block: FeedForward, hidden: Tensor) -> Tensor:
        inner = block.activation(project(block.up, hidden, self.training))
        if block.gate:
            inner = inner * project(block.gate, hidden, self.training)
        output = project(block.down, self._dropout(inner, self.architecture.activation_dropout), self.training)
        if adapter := block.adapter:
            narrow = self._dropout(functional.gelu(project(adapter.down, output, self.training)), adapter.dropout)
            output = output + project(adapter.up, narrow, self.training)
        return output

    def _dropout(self, hidden: Tensor, rate: float) -> Tensor:
        return dropout(hidden, rate) if self.training else hidden


def _same_sentence(queries: Tensor, keys: Tensor) -> Tensor:
    """Takes sentence numbers [rows, queries] and [rows, keys], and returns who sees whom [rows, 1, queries, keys].

    Padding sees everything, because a softmax over nothing is NaN.
    """
    queries = queries[:, None, :, None]
    return (queries == keys[:, None, None, :]) | (queries == 0)
