"""Linear layers that decode in 8-bit integers on a CPU, at about twice the speed of bf16 and half its memory.

Each row of a weight has a scale of its own, and so has each token of the input. A token's result therefore does not
depend on the other tokens in its batch, and one token's outliers do not blur the rest.
"""

import threading
import weakref
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from lrmt.jobs.core import private_api
from lrmt.jobs.models.architecture import OutputScreen
from lrmt.jobs.models.placement import forget, replace_frozen_layers

_INPUT_LEVELS = 126  # This is one less than int8 allows, since in bf16 a quotient may be rounded up by one.
_ZERO_POINT = 128  # The quick kernels take unsigned inputs, in which this value stands for zero.
_SCREEN_SLICE_TOKENS = 16_384  # One slice's logits then stay in the processor's cache.
_ROWS_QUANTISED_TOGETHER = 1024

_packing = threading.Lock()  # Translators in different threads may share a layer.


class InputQuantiser:
    """Turns a layer's input into bytes. It remembers the last one, which the query, key and value layers share."""

    def __init__(self) -> None:
        self._last: tuple[weakref.ref[Tensor], Tensor, Tensor] | None = None

    def __call__(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """Returns hidden [tokens, width] in uint8, and the scales [tokens, 1] that bring it back to its size."""
        last = self._last
        if last and last[0]() is hidden:
            return last[1], last[2]
        scratch = hidden.abs()
        scales = scratch.amax(1, keepdim=True).div_(_INPUT_LEVELS).clamp_min_(1e-20)
        signed = torch.div(hidden, scales, out=scratch).round_().to(torch.int8)
        unsigned = signed.view(torch.uint8).bitwise_xor_(_ZERO_POINT)
        self._last = weakref.ref(hidden), unsigned, scales
        return unsigned, scales


class Int8Linear(nn.Module):
    """A frozen linear layer. Its first use lays `weight` [outputs, inputs] out for the kernel, and gives it up."""

    def __init__(self, weight: Tensor, scales: Tensor, bias: Tensor | None, quantiser: InputQuantiser) -> None:
        super().__init__()
        # nn.Module's own way to set an attribute would register the bias as a parameter of the model.
        vars(self).update(weight=weight, scales=scales, bias=bias)
        self._quantiser = quantiser

    @classmethod
    def of(cls, weight: Tensor, bias: Tensor | None, quantiser: InputQuantiser) -> "Int8Linear":
        """Returns the layer that is nearest to one with this weight in floating point."""
        integers = torch.empty(weight.shape, dtype=torch.int8)
        scales = torch.empty(len(weight))
        levels = private_api.int8_weight_levels()
        for start in range(0, len(weight), _ROWS_QUANTISED_TOGETHER):
            rows = slice(start, start + _ROWS_QUANTISED_TOGETHER)
            scales[rows] = weight[rows].abs().amax(1).float().clamp_min(1e-20) / levels
            integers[rows] = weight[rows].to(torch.float32, copy=True).div_(scales[rows, None]).round_()
        return cls(integers, scales, None if bias is None else bias.data, quantiser)

    @cached_property
    def _kernel(self) -> private_api.Int8Kernel:
        with _packing:
            if (weight := vars(self).pop("weight", None)) is not None:
                self._packed = private_api.Int8Kernel(weight, vars(self)["scales"], _ZERO_POINT)
                forget(weight)
        return self._packed

    def forward(self, hidden: Tensor) -> Tensor:
        unsigned, scales = self._quantiser(hidden)
        output = self._kernel(unsigned, hidden.dtype)
        bias = vars(self)["bias"]
        return output.mul_(scales) if bias is None else torch.addcmul(bias, output, scales, out=output)


def quantise_to_int8(model: Any, dtype: torch.dtype) -> None:
    """Puts a transformers model's layers into int8, except its output layer. It can then only be used to decode."""
    quantiser = InputQuantiser()

    def replacement(weight: Tensor, bias: Tensor | None) -> Int8Linear:
        return Int8Linear.of(weight, bias, quantiser)

    replace_frozen_layers(model.requires_grad_(False), replacement, (), torch.device("cpu"), dtype)


def output_screen(weight: Tensor, bias: Tensor | None, tokens: list[int] | None = None) -> OutputScreen:
    """Returns an int8 copy of an output layer's weight [vocabulary, width] and bias [1, vocabulary].

    With `tokens`, the copy has only their rows.
    """
    ids = torch.arange(len(weight)) if tokens is None else torch.tensor(tokens)
    quantiser = InputQuantiser()
    slices: list[nn.Module] = [
        Int8Linear.of(weight.data[part], None if bias is None else bias[0, part].to(weight.dtype), quantiser)
        for part in ids.split(_SCREEN_SLICE_TOKENS)
    ]
    return OutputScreen(ids, slices)
