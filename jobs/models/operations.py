"""The building blocks of the forward pass. Each computes in its input's precision."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lrmt.jobs.models.placement import Nf4Linear, PrepackedLinear

_RANDOM_LEVELS = 1 << 16
_FEW_QUERIES = 16


def dropout(hidden: Tensor, rate: float) -> Tensor:
    if not rate:
        return hidden
    return _cpu_dropout(hidden, rate) if hidden.device.type == "cpu" else functional.dropout(hidden, rate)


def _cpu_dropout(hidden: Tensor, rate: float) -> Tensor:
    """torch draws a CPU mask one element at a time; this draws 16 bits an element in bulk.

    It is seeded from torch, so that `manual_seed` and recomputation still govern it.
    """
    bits = np.random.SFC64(int(torch.randint(1 << 62, ()))).random_raw(hidden.numel() // 4 + 1).view(np.uint16)
    kept = torch.from_numpy((bits[: hidden.numel()] >= round(rate * _RANDOM_LEVELS)).view(np.uint8))
    return _masked(hidden, kept.view(hidden.shape), 1 / (1 - rate))


class _Masked(torch.autograd.Function):
    """hidden * kept * scale, remembering one byte an element."""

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
    """A plain, 4-bit, prepacked or LoRA linear layer on [tokens, width]."""
    if hasattr(layer, "lora_A"):
        name = layer.active_adapters[0]
        dropped = dropout(hidden, getattr(layer.lora_dropout[name], "p", 0.0) if training else 0.0)
        narrow = functional.linear(dropped, layer.lora_A[name].weight.to(hidden.dtype))
        widen = layer.lora_B[name].weight.to(hidden.dtype).t()
        return torch.addmm(project(layer.base_layer, hidden, training), narrow, widen, alpha=layer.scaling[name])
    if isinstance(layer, Nf4Linear | PrepackedLinear):
        return layer.forward(hidden)
    if layer.weight.dtype == hidden.dtype:
        return functional.linear(hidden, layer.weight, layer.bias)
    return _cast_linear(hidden, layer.weight, layer.bias)


class _CastLinear(torch.autograd.Function):
    """An fp32 layer in half precision. It casts again going backward, where autograd would keep the half copy."""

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
    weight = norm.weight.to(hidden.dtype)
    if hasattr(norm, "eps"):
        return functional.layer_norm(hidden, weight.shape, weight, norm.bias.to(hidden.dtype), norm.eps)
    return functional.rms_norm(hidden, weight.shape, weight, norm.variance_epsilon)


def attend(query: Tensor, key: Tensor, value: Tensor, mask: Tensor, scale: float, rate: float) -> Tensor:
    """Attention on [rows, heads, length, head width], with an additive mask."""
    if query.device.type == "cpu" and (rate or query.requires_grad or query.shape[2] <= _FEW_QUERIES):
        # torch's fused CPU attention cannot do dropout, and is several times slower backward or for a few queries.
        return dropout(attention_weights(query, key, mask, scale), rate) @ value
    return functional.scaled_dot_product_attention(query, key, value, mask, dropout_p=rate, scale=scale)


def attend_within(spans: Sequence[int], query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
    """On [1, heads, length, head width], each span seeing only itself. Gives [1, length, heads, head width]."""
    mixed = []
    for part in zip(*(each.transpose(1, 2).split(list(spans), 1) for each in (query, key, value)), strict=True):
        queries, keys, values = (each.transpose(1, 2) for each in part)
        if query.device.type == "cpu" and query.dtype == torch.bfloat16:  # over twice as quick as the fused kernel
            mixed.append((queries * scale @ keys.mT).softmax(-1) @ values)
        else:
            mixed.append(functional.scaled_dot_product_attention(queries, keys, values, scale=scale))
    return torch.cat([each.transpose(1, 2) for each in mixed], 1)


def attention_weights(query: Tensor, key: Tensor, mask: Tensor, scale: float) -> Tensor:
    return torch.add(mask, query @ key.transpose(-1, -2), alpha=scale).softmax(-1)


def additive_mask(visible: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, -torch.inf)
