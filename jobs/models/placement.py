"""Moving weights from their files to the device one at a time, so that no second copy of the model ever exists."""

import ctypes
import mmap
import sys
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from lrmt.jobs.core import private_api

_ELEMENTS_PER_COPY = 1 << 23


class Nf4Linear(nn.Module):
    """A frozen linear layer in NF4 with double quantisation.

    bitsandbytes' own layer repacks itself on some CPUs during a dev check, into a form with no backward pass.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        bitsandbytes = private_api.import_bitsandbytes()
        self._multiply = bitsandbytes.matmul_4bit
        self._packed, self._state = bitsandbytes.functional.quantize_4bit(
            weight, quant_type="nf4", compress_statistics=True
        )
        self._bias = bias

    def forward(self, hidden: Tensor) -> Tensor:
        output: Tensor = self._multiply(hidden, self._packed, self._state, bias=self._bias)
        return output


class PrepackedLinear(nn.Module):
    """A linear layer for decoding, in the layout of oneDNN's kernels. A plain one is rearranged at every call."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self._packed = private_api.pack_linear_weight(weight)
        self._bias = bias

    def forward(self, hidden: Tensor) -> Tensor:
        return private_api.packed_linear(hidden, self._packed, self._bias)


def separate_aliases(tensors: Iterable[Tensor]) -> None:
    """Gives each tensor memory of its own. `place` discards the memory that it copies from, so none may be shared."""
    addresses = set()
    for tensor in tensors:
        if tensor.data_ptr() in addresses:
            tensor.data = tensor.data.clone()
        addresses.add(tensor.data_ptr())


def allocate(shape: Sequence[int], device: torch.device, dtype: torch.dtype) -> Tensor:
    """Returns an empty tensor, in huge pages if it is large. With small pages, filling an embedding is slow."""
    tensor = torch.empty(shape, device=device, dtype=dtype)
    if sys.platform == "linux" and tensor.numel() >= _ELEMENTS_PER_COPY:
        _advise(tensor, mmap.MADV_HUGEPAGE)
    return tensor


def place(tensor: Tensor, device: torch.device, dtype: torch.dtype, extra_rows: int = 0) -> None:
    """Moves and casts a parameter or buffer in place, so that the modules which share it still do.

    Any extra rows are added at its end and left unset. An integer tensor or a scalar is moved but not cast.
    """
    source = tensor.data
    if not source.is_floating_point() or source.ndim == 0:
        tensor.data = source.to(device)
        return
    if source.device == device and source.dtype == dtype and not extra_rows:
        return
    tensor.data = allocate((len(source) + extra_rows, *source.shape[1:]), device, dtype)
    rows_per_copy = max(1, _ELEMENTS_PER_COPY // source[0].numel())
    copies = tensor.data[: len(source)].split(rows_per_copy)
    for copy, original in zip(copies, source.split(rows_per_copy), strict=True):
        copy.copy_(original)
        forget(original)


def place_for_training(model: nn.Module, device: torch.device, dtype: torch.dtype) -> None:
    """Moves a model to the device, with its trained weights in fp32 and everything else in `dtype`."""
    for tensor in chain(model.parameters(), model.buffers()):
        place(tensor, device, torch.float32 if tensor.requires_grad else dtype)


def quantise(model: Any, unquantised_layers: Collection[str], device: torch.device, dtype: torch.dtype) -> None:
    """Puts a transformers model's frozen linear layers into NF4, except its output layer and those that are named."""
    replace_frozen_layers(model, Nf4Linear, unquantised_layers, device, dtype)


def can_prepack(device: torch.device, dtype: torch.dtype) -> bool:
    """Says whether `PrepackedLinear` is faster than a plain layer here."""
    return device.type == "cpu" and dtype == torch.bfloat16 and private_api.cpu_supports("avx512_bf16")


def prepack(model: Any, device: torch.device, dtype: torch.dtype) -> None:
    """Prepacks a transformers model's layers where that is faster. The model cannot be trained or saved afterwards."""
    if can_prepack(device, dtype):
        replace_frozen_layers(model.requires_grad_(False), PrepackedLinear, (), device, dtype)


def replace_frozen_layers(
    model: Any,
    replacement: Callable[[Tensor, Tensor | None], nn.Module],
    spared_names: Collection[str],
    device: torch.device,
    dtype: torch.dtype,
) -> None:
    """Puts `replacement(weight, bias)` in the place of each frozen linear layer that is not named.

    The output layer is always spared, because the loss and the search read its weight in slices.
    """
    output_layer = model.get_output_embeddings()
    # Only the names are listed. A list of the layers would keep every replaced weight alive.
    names = [name for name, module in model.named_modules() if isinstance(module, nn.Linear)]
    for name in names:
        layer = model.get_submodule(name)
        is_spared = layer is output_layer or any(part in spared_names for part in name.split("."))
        if is_spared or layer.weight.requires_grad:
            continue
        original = layer.weight.data
        if layer.bias is not None:
            place(layer.bias, device, dtype)
        model.set_submodule(name, replacement(original.to(device, dtype), layer.bias))
        forget(original)


def forget(tensor: Tensor) -> None:
    """Gives back the pages of a tensor that will not be read again.

    transformers maps a model's whole file, and each page read stays resident until its last tensor is freed.
    """
    _advise(tensor, mmap.MADV_DONTNEED)


def expect_scattered_reads(tensor: Tensor) -> None:
    """Keeps the system from reading ahead in a tensor that is mapped from a file."""
    _advise(tensor, mmap.MADV_RANDOM)


def _advise(tensor: Tensor, advice: int) -> None:
    """Calls `madvise` on the pages that lie wholly inside a tensor."""
    if tensor.device.type != "cpu" or not tensor.is_contiguous():
        return
    start = (tensor.data_ptr() + mmap.PAGESIZE - 1) // mmap.PAGESIZE * mmap.PAGESIZE
    end = (tensor.data_ptr() + tensor.nbytes) // mmap.PAGESIZE * mmap.PAGESIZE
    if end > start:
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), advice)
