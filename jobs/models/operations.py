"""The building blocks of the forward pass. Each computes in its input's precision."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lrmt.jobs.models.int8 import Int8Linear
from lrmt.jobs.models.placement import Nf4Linear, PrepackedLinear

_RANDOM_LEVELS = 1 << 16
_FEW_QUERIES = 16  # Up to this many, plain attention is faster on a CPU than the fused kernel.


def dropout(hidden: Tensor, rate: float) -> Tensor:
    """Zeroes each element with probability `rate`, and scales the others so that the mean stays the same."""
    if not rate:
        return hidden
    if hidden.device.type == "cpu":
        return _cpu_dropout(hidden, rate)
    return functional.dropout(hidden, rate)


def _cpu_dropout(hidden: Tensor, rate: float) -> Tensor:
    """torch draws a CPU mask one element at a time; this draws 16 bits an element in bulk.

    It is seeded from torch, so that `manual_seed` and recomputation still govern it.
    """
    generator = np.random.SFC64(int(torch.randint(1 << 62, ())))
    # Each raw draw has 64 bits, which serve four elements.
    levels = generator.random_raw(hidden.numel() // 4 + 1).view(np.uint16)[: hidden.numel()]
    kept = torch.from_numpy((levels >= round(rate * _RANDOM_LEVELS)).view(np.uint8))
    return _masked(hidden, kept.view(hidden.shape), 1 / (1 - rate))


class _Masked(torch.autograd.Function):
    """It computes `hidden * kept * scale`, and saves only one byte for each element for the backward pass."""

    @staticmethod
    def forward(context: Any, hidden: Tensor, kept: Tensor, scale: float) -> Tensor:
        context.save_for_backward(kept)
        context.scale = scale
        return kept.to(hidden.dtype).mul_(hidden).mul_(scale)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.saved_tensors[0].to(gradient.dtype).mul_(gradient).mul_(context.scale), None, None


_masked: Callable[..., Tensor] = _Masked.apply


def project(layer: Any, hidden: Tensor, training: bool) -> Tensor:
    """Applies a plain, quantised, prepacked or LoRA linear layer to [tokens, inputs], and returns [tokens, outputs]."""
    if isinstance(layer, (Int8Linear, Nf4Linear, PrepackedLinear)):
        return layer.forward(hidden)
    if hasattr(layer, "lora_A"):
        return _project_with_lora(layer, hidden, training)
    if layer.weight.dtype == hidden.dtype:
        return functional.linear(hidden, layer.weight, layer.bias)
    return _cast_linear(hidden, layer.weight, layer.bias)


def _project_with_lora(layer: Any, hidden: Tensor, training: bool) -> Tensor:
    name = layer.active_adapters[0]
    rate = getattr(layer.lora_dropout[name], "p", 0.0) if training else 0.0  # PEFT uses an Identity for a rate of 0.
    narrow = functional.linear(dropout(hidden, rate), layer.lora_A[name].weight.to(hidden.dtype))  # [tokens, rank]
    lora_b = layer.lora_B[name].weight.to(hidden.dtype).t()  # [rank, outputs]
    return torch.addmm(project(layer.base_layer, hidden, training), narrow, lora_b, alpha=layer.scaling[name])


class _CastLinear(torch.autograd.Function):
    """It runs an fp32 layer in half precision. Its backward pass casts again, where autograd would keep a copy."""

    @staticmethod
    def forward(context: Any, hidden: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        context.save_for_backward(hidden, weight)
        return functional.linear(hidden, weight.to(hidden.dtype), None if bias is None else bias.to(hidden.dtype))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        hidden, weight = context.saved_tensors
        bias_gradient = gradient.sum(0) if context.needs_input_grad[2] else None
        return gradient @ weight.to(gradient.dtype), gradient.t() @ hidden, bias_gradient


_cast_linear: Callable[..., Tensor] = _CastLinear.apply


def normalise(norm: Any, hidden: Tensor) -> Tensor:
    """Applies a layer norm, or one of transformers' RMS norms, to [tokens, width]."""
    weight = norm.weight.to(hidden.dtype)
    if hasattr(norm, "eps"):
        return functional.layer_norm(hidden, weight.shape, weight, norm.bias.to(hidden.dtype), norm.eps)
    return functional.rms_norm(hidden, weight.shape, weight, norm.variance_epsilon)


def attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float, rate: float) -> Tensor:
    """Returns attention's output [rows, heads, queries, head width].

    `query`, `key` and `value` are [rows, heads, length, head width], `mask` is additive, and `rate` is of dropout.
    """
    if query.device.type == "cpu" and (rate or query.requires_grad or query.shape[2] <= _FEW_QUERIES):
        # torch's fused CPU attention cannot do dropout, and is several times slower backward or for a few queries.
        return dropout(attention_weights(query, key, mask, scale), rate) @ value
    return functional.scaled_dot_product_attention(query, key, value, mask, dropout_p=rate, scale=scale)


def attend_within(spans: Sequence[int], query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
    """Runs attention on one row [1, heads, length, head width], in which each span sees only itself.

    Returns [1, length, heads, head width].
    """

    def split(row: Tensor) -> list[Tensor]:
        return [part.transpose(1, 2) for part in row.transpose(1, 2).split(list(spans), 1)]

    outputs = []
    for queries, keys, values in zip(split(query), split(key), split(value), strict=True):
        if query.device.type == "cpu" and query.dtype == torch.bfloat16:
            # Here this is over twice as quick as the fused kernel.
            outputs.append((queries * scale @ keys.mT).softmax(-1) @ values)
        else:
            outputs.append(functional.scaled_dot_product_attention(queries, keys, values, scale=scale))
    return torch.cat([output.transpose(1, 2) for output in outputs], 1)


def attention_weights(query: Tensor, key: Tensor, mask: Tensor, scale: float) -> Tensor:
    """Returns the share of its attention that each query gives to each key [rows, heads, queries, keys]."""
    return torch.add(mask, query @ key.transpose(-1, -2), alpha=scale).softmax(-1)


def additive_mask(visible: Tensor, dtype: torch.dtype) -> Tensor:
    """Returns 0 where `visible` is true, and minus infinity elsewhere."""
    return torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, -torch.inf)
