"""The decoder, one token at a time, for several beams of each sentence.

A sentence's beams are the queries of one attention row. They share one copy of the source's keys, and each
sees its own ancestors in the history through a mask, so nothing is copied when beams change places.
"""

import torch
from torch import Tensor

from lrmt.jobs.translation.architecture import Attention
from lrmt.jobs.translation.decoding_size import SPARE_STEPS
from lrmt.jobs.translation.operations import additive_mask
from lrmt.jobs.translation.transformer import KeysAndValues, Transformer, View


class DecoderState:
    def __init__(self, transformer: Transformer, memory: Tensor, present: Tensor, beams: int, most_steps: int) -> None:
        """memory is the encoder's output [sentences, length, width]; present [sentences, length] marks its tokens."""
        self._transformer = transformer
        self._stack = stack = transformer.architecture.decoder
        self._beams = beams
        self._step = 0
        self._source_mask = additive_mask(present[:, None, None, :], transformer.dtype)
        self._source: dict[Attention, Tensor] = {}  # [2, sentences, heads, source length, head width]
        self._history: dict[Attention, Tensor] = {}  # [2, sentences, heads, steps * beams, head width]
        for layer in stack.layers:
            assert layer.cross_attention
            projected = torch.stack(
                transformer.keys_and_values(stack, layer.cross_attention, memory.flatten(0, 1), len(present))
            )
            self._source[layer.cross_attention] = projected
            self._history[layer.self_attention] = projected[:, :, :, :0].clone()
        self._capacity = 0
        self._ancestry = self._source_mask.new_empty(len(present), 1, beams, 0)
        self._itself = additive_mask(torch.eye(beams, dtype=torch.bool, device=memory.device), transformer.dtype)
        self._position_bias = stack.position_bias(most_steps).to(transformer.dtype) if stack.position_bias else None

    def advance(self, tokens: Tensor) -> Tensor:
        """Feed tokens [sentences, beams]; returns the hidden states [sentences * beams, width]."""
        if self._step == self._capacity:
            self._reallocate(slice(None))
        mask = self._ancestry = torch.cat([self._ancestry, self._itself.expand(len(tokens), 1, -1, -1)], dim=-1)
        if self._position_bias is not None:
            mask = mask + self._position_bias[:, :, self._step, None, : self._step + 1].repeat_interleave(
                self._beams, -1
            )
        source = View(self._source_mask, lambda block, _: (self._source[block][0], self._source[block][1]))
        hidden = self._transformer.decode(
            tokens, torch.full_like(tokens, self._step), View(mask, self._remember), source
        )
        self._step += 1
        return hidden

    def follow(self, parents: Tensor) -> None:
        """Each beam continues the one that parents [sentences, beams] names."""
        self._ancestry = self._ancestry.take_along_dim(parents[:, None, :, None], dim=2)

    def keep(self, sentences: Tensor) -> None:
        self._ancestry, self._source_mask = self._ancestry[sentences], self._source_mask[sentences]
        for block, projected in self._source.items():
            self._source[block] = projected.index_select(1, sentences)
        self._reallocate(sentences)

    def _reallocate(self, sentences: Tensor | slice) -> None:
        used = self._step * self._beams
        self._capacity = self._step + max(SPARE_STEPS, self._step // 4)
        for block, old in self._history.items():
            new = old.new_empty(2, len(self._ancestry), old.shape[2], self._capacity * self._beams, old.shape[4])
            new[:, :, :, :used] = old[:, sentences, :, :used]
            self._history[block] = new

    def _remember(self, block: Attention, hidden: Tensor) -> KeysAndValues:
        end = (self._step + 1) * self._beams
        keys, values = self._history[block][:, :, :, :end]
        fresh = self._transformer.keys_and_values(self._stack, block, hidden, len(keys))
        keys[:, :, -self._beams :], values[:, :, -self._beams :] = fresh
        return keys, values
