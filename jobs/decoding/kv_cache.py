"""The key-value cache, which runs the decoder one token at a time for several beams of each sentence.

A sentence's beams are the queries of one attention row. They share one copy of the source's keys and values. Their
own keys and values lie together in one history, in which a mask shows each beam only its ancestors, so nothing is
copied when beams change places. Every few steps the history is rebuilt without the tokens of beams that died out.
"""

import torch
from torch import Tensor
from torch.nn import functional

from lrmt.jobs.models.architecture import Attention
from lrmt.jobs.models.operations import additive_mask
from lrmt.jobs.models.transformer import AttentionContext, KeysAndValues, Transformer
from lrmt.jobs.runtime.decoding_size import SPARE_STEPS

_SLOTS_MULTIPLE = 8


class KVCache:
    """The decoder's keys and values for one batch of sentences."""

    def __init__(
        self, transformer: Transformer, encoder_output: Tensor, is_token: Tensor, beams: int, most_steps: int
    ) -> None:
        """`encoder_output` is [sentences, length, width], and `is_token` [sentences, length] is false on padding."""
        self._transformer = transformer
        self._decoder = transformer.decoder
        self._beams = beams
        self._step = 0
        self._filled = 0  # This many slots of the history are in use.
        sentences = len(is_token)

        # Each tensor is [sentences, heads, source length, head width].
        self._source: dict[Attention, KeysAndValues] = {}
        self._source_mask = additive_mask(is_token[:, None, None, :], transformer.dtype)
        # Each tensor is [sentences, heads, slots, head width]. Attention also reads the slots that are not
        # written yet, behind the mask, because a slice without them would have to be copied.
        self._history: dict[Attention, KeysAndValues] = {}
        for layer in self._decoder.layers:
            assert layer.cross_attention
            keys, values = transformer.keys_and_values(
                self._decoder, layer.cross_attention, encoder_output.flatten(0, 1), sentences
            )
            self._source[layer.cross_attention] = keys.contiguous(), values.contiguous()
            self._history[layer.self_attention] = keys[:, :, :0].clone(), values[:, :, :0].clone()

        # This additive mask is [sentences, 1, beams, slots], and is zero where a beam's ancestors lie.
        self._ancestry = self._source_mask.new_empty(sentences, 1, beams, 0)
        self._step_of_slot = torch.empty(sentences, 0, dtype=torch.int64, device=encoder_output.device)
        identity = torch.eye(beams, dtype=torch.bool, device=encoder_output.device)
        self._own_token_mask = additive_mask(identity, transformer.dtype)
        self._position_bias = None
        if self._decoder.position_bias:
            self._position_bias = self._decoder.position_bias(most_steps + SPARE_STEPS).to(transformer.dtype)

    def decode_step(self, tokens: Tensor) -> Tensor:
        """Feeds tokens [sentences, beams in use], and returns their hidden states [sentences * beams in use, width]."""
        if self._step % SPARE_STEPS == 0:
            self._rebuild()
        beams_in_use = tokens.shape[1]
        mask = self._ancestry[:, :, :beams_in_use]
        mask[..., self._newest_slots(beams_in_use)] = self._own_token_mask[:beams_in_use, :beams_in_use]
        if self._position_bias is not None:
            self._step_of_slot[:, self._newest_slots(beams_in_use)] = self._step
            bias = self._position_bias[0, :, self._step][:, self._step_of_slot]  # [heads, sentences, slots]
            mask = (mask + bias.transpose(0, 1)[:, :, None]).contiguous()
        self_attention = AttentionContext(mask, self._append)
        cross_attention = AttentionContext(self._source_mask, lambda block, _: self._source[block])
        positions = torch.full_like(tokens, self._step)
        hidden = self._transformer.decode(tokens, positions, self_attention, cross_attention)
        self._step += 1
        self._filled += beams_in_use
        return hidden

    def reorder_beams(self, parents: Tensor) -> None:
        """Makes each beam continue the beam of the last step that `parents` [sentences, beams] names."""
        self._ancestry = self._ancestry.take_along_dim(parents[:, None, :, None], dim=2)

    def shrink(self, count: int, holes: Tensor, fillers: Tensor) -> None:
        """Moves the sentences at the indexes `fillers` to the indexes `holes`, and then keeps the first `count`."""

        def shrunk(tensor: Tensor) -> Tensor:
            return tensor.index_copy_(0, holes, tensor.index_select(0, fillers))[:count]

        self._ancestry = shrunk(self._ancestry)
        self._step_of_slot = shrunk(self._step_of_slot)
        self._source_mask = shrunk(self._source_mask)
        for cache in (self._source, self._history):
            for block, (keys, values) in cache.items():
                cache[block] = shrunk(keys), shrunk(values)

    def _newest_slots(self, beams_in_use: int) -> slice:
        """Returns the places in the history that the current step writes."""
        return slice(self._filled, self._filled + beams_in_use)

    def _rebuild(self) -> None:
        """Drops the slots that no live beam descends from, and makes room for `SPARE_STEPS` more steps."""
        room = SPARE_STEPS * self._beams
        if not self._filled:
            self._ancestry = functional.pad(self._ancestry, (0, room), value=-torch.inf)
            self._step_of_slot = functional.pad(self._step_of_slot, (0, room))
            for block, (keys, values) in self._history.items():
                self._history[block] = functional.pad(keys, (0, 0, 0, room)), functional.pad(values, (0, 0, 0, room))
            return

        is_dead = self._ancestry[:, 0].amax(1) < 0  # [sentences, slots]
        sentences, slots = is_dead.shape
        live = slots - int(is_dead.sum(1).min())
        # Keeping to a few sizes spares the libraries from compiling a kernel for each.
        self._filled = min(slots, -(-live // _SLOTS_MULTIPLE) * _SLOTS_MULTIPLE)
        # The new room starts as copies of the first slot, behind the mask.
        kept = functional.pad(is_dead.byte().argsort(dim=1, stable=True)[:, : self._filled], (0, room))
        self._ancestry = self._ancestry.take_along_dim(kept[:, None, None, :], dim=3)
        self._ancestry[..., self._filled :] = -torch.inf
        self._step_of_slot = self._step_of_slot.gather(1, kept)

        heads = self._decoder.heads
        first_slots = slots * torch.arange(sentences * heads, device=kept.device).view(sentences, heads, 1)
        places = (first_slots + kept[:, None, :]).flatten()

        def rebuilt(tensor: Tensor) -> Tensor:
            return tensor.flatten(0, 2).index_select(0, places).view(sentences, heads, kept.shape[1], -1)

        for block, (keys, values) in self._history.items():
            self._history[block] = rebuilt(keys), rebuilt(values)

    def _append(self, block: Attention, hidden: Tensor) -> KeysAndValues:
        """Writes the current step's keys and values into the block's history, and returns the whole history."""
        keys, values = self._history[block]
        sentences = len(keys)
        new_keys, new_values = self._transformer.keys_and_values(self._decoder, block, hidden, sentences)
        slots = self._newest_slots(len(hidden) // sentences)
        keys[:, :, slots] = new_keys
        values[:, :, slots] = new_values
        return keys, values
