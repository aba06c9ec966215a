"""Moving weights from their files to the device one at a time, so that no second copy of the model ever exists."""

import ctypes
import mmap
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from lrmt.jobs.runtime.bitsandbytes_import import import_bitsandbytes

_ELEMENTS_PER_COPY = 1 << 23
_USUAL_ROWS = 256


class Nf4Linear(nn.Module):
    """A frozen layer in NF4 with double quantisation.

    bitsandbytes' own layer repacks itself on some CPUs during a dev check, into a form with no backward pass.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        bitsandbytes = import_bitsandbytes()
        self._multiply = bitsandbytes.matmul_4bit
        self._packed, self._state = bitsandbytes.functional.quantize_4bit(
            weight, quant_type="nf4", compress_statistics=True
        )
        self._bias = bias

    def forward(self, hidden: Tensor) -> Tensor:
        output: Tensor = self._multiply(hidden, self._packed, self._state, bias=self._bias)
        return output


class PrepackedLinear(nn.Module):
    """A layer for decoding, in the layout of oneDNN's kernels. A plain one is rearranged at every call."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self._packed = torch.ops.mkldnn._reorder_linear_weight(weight, _USUAL_ROWS)
        self._bias = bias

    def forward(self, hidden: Tensor) -> Tensor:
        output: Tensor = torch.ops.mkldnn._linear_pointwise(hidden, self._packed, self._bias, "none", [], "")
        return output


def separate_aliases(tensors: Iterable[Tensor]) -> None:
    """`place` discards the memory that it copies from, so no two tensors may share any."""
    addresses = set()
    for tensor in tensors:
        if tensor.data_ptr() in addresses:
            tensor.data = tensor.data.clone()
        addresses.add(tensor.data_ptr())


def allocate(shape: Sequence[int], device: torch.device, dtype: torch.dtype) -> Tensor:
    """In huge pages where it is large: filling small ones takes most of the time to load an embedding."""
    tensor = torch.empty(shape, device=device, dtype=dtype)
    if sys.platform == "linux" and tensor.numel() >= _ELEMENTS_PER_COPY:
        _advise(tensor, mmap.MADV_HUGEPAGE)
    return tensor


def place(tensor: Tensor, device: torch.device, dtype: torch.dtype, extra_rows: int = 0) -> None:
    """Change a parameter or buffer in place, so that modules which share it still do. Extra rows are left unset."""
    source = tensor.data
    if not source.is_floating_point() or not source.ndim:
        tensor.data = source.to(device)
    elif (source.device, source.dtype) != (device, dtype) or extra_rows:
        tensor.data = allocate((len(source) + extra_rows, *source.shape[1:]), device, dtype)
        rows = max(1, _ELEMENTS_PER_COPY // source[0].numel())
        for part, original in zip(tensor.data[: len(source)].split(rows), source.split(rows), strict=True):
            part.copy_(original)
            _forget(original)


def quantise(model: Any, device: torch.device, dtype: torch.dtype) -> None:
    """The layers that transformers would quantise: all frozen ones but the output layer and T5's `wo`."""
    _replace_frozen_layers(model, Nf4Linear, {"lm_head", *(model._keep_in_fp32_modules or ())}, device, dtype)


def can_prepack(device: torch.device, dtype: torch.dtype) -> bool:
    return device.type == "cpu" and dtype == torch.bfloat16 and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def prepack(model: Any, device: torch.device, dtype: torch.dtype) -> None:
    """Does nothing where it would not help. The model cannot be trained or saved afterwards."""
    if can_prepack(device, dtype):
        _replace_frozen_layers(model.requires_grad_(False), PrepackedLinear, {"lm_head", "proj_out"}, device, dtype)


def _replace_frozen_layers(
    model: Any, kind: type[Nf4Linear | PrepackedLinear], spared: set[str], device: torch.device, dtype: torch.dtype
) -> None:
    for name in [name for name, module in model.named_modules() if isinstance(module, nn.Linear)]:
        layer = model.get_submodule(name)
        if not layer.weight.requires_grad and spared.isdisjoint(name.split(".")):
            original = layer.weight.data
            if layer.bias is not None:
                place(layer.bias, device, dtype)
            model.set_submodule(name, kind(original.to(device, dtype), layer.bias))
            _forget(original)


def _forget(tensor: Tensor) -> None:
    """Give back the pages of a tensor that will not be read again.

    transformers maps a model's whole file, and each page read stays resident until its last tensor is freed.
    """
    _advise(tensor, mmap.MADV_DONTNEED)


def _advise(tensor: Tensor, advice: int) -> None:
    if tensor.device.type == "cpu" and tensor.is_contiguous():
        start = -(-tensor.data_ptr() // mmap.PAGESIZE) * mmap.PAGESIZE
        length = (tensor.data_ptr() + tensor.nbytes - start) // mmap.PAGESIZE * mmap.PAGESIZE
        if length > 0:
            ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(length), advice)
