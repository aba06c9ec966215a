"""The decoder, one token at a time, for several beams of each sentence.

A sentence's beams are the queries of one attention row. They share one copy of the source's keys, and each
sees its own ancestors in the history through a mask, so nothing is copied when beams change places.
"""

import torch
from torch import Tensor
from torch.nn import functional

from lrmt.jobs.models.architecture import Attention
from lrmt.jobs.models.operations import additive_mask
from lrmt.jobs.models.transformer import AttentionContext, KeysAndValues, Transformer
from lrmt.jobs.runtime.decoding_size import SPARE_STEPS


class DecoderState:
    def __init__(self, transformer: Transformer, memory: Tensor, present: Tensor, beams: int, most_steps: int) -> None:
        """memory is the encoder's output [sentences, length, width]; present [sentences, length] marks its tokens."""
        self._transformer = transformer
        self._stack = stack = transformer.architecture.decoder
        self._beams = beams
        self._step = 0
        self._source_mask = additive_mask(present[:, None, None, :], transformer.dtype)
        self._source: dict[Attention, KeysAndValues] = {}
        # Its length is steps * beams. Attention reads the unwritten part too, masked: a slice would be copied.
        self._history: dict[Attention, KeysAndValues] = {}
        for layer in stack.layers:
            assert layer.cross_attention
            keys, values = transformer.keys_and_values(stack, layer.cross_attention, memory.flatten(0, 1), len(present))
            self._source[layer.cross_attention] = keys.contiguous(), values.contiguous()
            self._history[layer.self_attention] = keys[:, :, :0].clone(), values[:, :, :0].clone()
        self._ancestry = self._source_mask.new_empty(len(present), 1, beams, 0)
        self._itself = additive_mask(torch.eye(beams, dtype=torch.bool, device=memory.device), transformer.dtype)
        bias = stack.position_bias
        self._position_bias = bias(most_steps + SPARE_STEPS).to(transformer.dtype) if bias else None

    def advance(self, tokens: Tensor) -> Tensor:
        """Feed tokens [sentences, beams in use]; returns their hidden states [sentences * beams in use, width]."""
        if self._step % SPARE_STEPS == 0:
            self._grow()
        in_use = tokens.shape[1]
        mask = self._ancestry[:, :, :in_use]
        mask[..., self._newest(in_use)] = self._itself[:in_use, :in_use]
        if self._position_bias is not None:
            bias = self._position_bias[:, :, self._step, None, : mask.shape[-1] // self._beams]
            mask = mask + bias.repeat_interleave(self._beams, -1)
        own, source = (
            AttentionContext(mask, self._remember),
            AttentionContext(self._source_mask, lambda block, _: self._source[block]),
        )
        hidden = self._transformer.decode(tokens, torch.full_like(tokens, self._step), own, source)
        self._step += 1
        return hidden

    def follow(self, parents: Tensor) -> None:
        """Each beam continues the one that parents [sentences, beams] names."""
        self._ancestry = self._ancestry.take_along_dim(parents[:, None, :, None], dim=2)

    def shrink(self, count: int, holes: Tensor, fillers: Tensor) -> None:
        """Keep the first `count` sentences, once those at `fillers` have taken the places at `holes`."""

        def shrunk(tensor: Tensor) -> Tensor:
            return tensor.index_copy_(0, holes, tensor.index_select(0, fillers))[:count]

        self._ancestry, self._source_mask = shrunk(self._ancestry), shrunk(self._source_mask)
        for cache in (self._source, self._history):
            for block, (keys, values) in cache.items():
                cache[block] = shrunk(keys), shrunk(values)

    def _newest(self, in_use: int) -> slice:
        return slice(self._step * self._beams, self._step * self._beams + in_use)

    def _grow(self) -> None:
        extra = SPARE_STEPS * self._beams
        self._ancestry = functional.pad(self._ancestry, (0, extra), value=-torch.inf)
        for block, (keys, values) in self._history.items():
            blank = keys.new_zeros(*keys.shape[:2], extra, keys.shape[3])
            self._history[block] = torch.cat([keys, blank], 2), torch.cat([values, blank], 2)

    def _remember(self, block: Attention, hidden: Tensor) -> KeysAndValues:
        keys, values = self._history[block]
        fresh = self._transformer.keys_and_values(self._stack, block, hidden, len(keys))
        newest = self._newest(len(hidden) // len(keys))
        keys[:, :, newest], values[:, :, newest] = fresh
        return keys, values
