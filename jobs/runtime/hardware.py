"""Opening the device, capping its memory, and measuring what a step has taken."""

import ctypes
import os
import platform
import resource
import sys
from dataclasses import dataclass
from functools import partial

import psutil
import torch

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.core.private_api import cpu_supports, has_int8_kernel
from lrmt.jobs.runtime.cards import find_card
from lrmt.jobs.runtime.device import MIB, Device
from lrmt.jobs.runtime.matrix_rates import DTYPES, fast_half, matrix_rates
from lrmt.jobs.runtime.torch_builds import Build, explain_misfit

_MARGIN = 256 * MIB  # This is left free for a desktop that shares the device.
# CUDA takes memory that torch's allocator never sees: its context, a stack for each resident thread, and kernels.
_CUDA_CONTEXT = 192 * MIB
_CUDA_PER_THREAD = 1536
_CUDA_KERNELS = 192 * MIB
_CPU_LIBRARIES = 620 * MIB
# oneDNN keeps a kernel for each matrix shape that it has seen. At its default of 1,024 they take a gigabyte.
_CACHED_KERNELS = 48
_CACHED_KERNELS_OF_A_SMALL_MODEL = 512
# These are the numbers of two options of `mallopt`, from glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


@dataclass(frozen=True)
class Hardware:
    """The torch device on which a model computes, and the precision in which it does."""

    device: torch.device
    precision: str

    @classmethod
    def of(cls, device: Device, precision: str) -> "Hardware":
        """Returns the hardware for a device's description."""
        if device.kind == "cuda":
            return cls(torch.device("cuda", 0), precision)
        return cls(torch.device(device.kind), precision)

    @property
    def dtype(self) -> torch.dtype:
        return DTYPES[self.precision]

    def limit_memory(self, size: int) -> None:
        """Makes CUDA's allocator reuse what it has cached, and not grow past `size` bytes. Other devices ignore it."""
        if self.device.type == "cuda":
            _cap_cuda_memory(size)

    def peak_memory(self) -> int:
        """Returns the most bytes that torch has reserved on a GPU, or on a CPU the process's largest resident size."""
        if self.device.type == "cuda":
            return torch.cuda.max_memory_reserved(self.device)
        if self.device.type == "mps":
            return torch.mps.driver_allocated_memory()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return peak if sys.platform == "darwin" else peak * 1024  # macOS counts bytes, and Linux counts KiB.


def require_card_support() -> None:
    """Raises an InputError if there is an NVIDIA card that torch cannot use. This takes none of the card's memory.

    Left to itself, torch would silently use the CPU, or fail at its first kernel.
    """
    card = find_card()
    if card is None:
        return
    build = Build(torch.version.cuda, tuple(torch.cuda.get_arch_list()))
    is_on_amd_card = torch.version.hip is not None
    if not torch.cuda.is_available() or not (is_on_amd_card or build.has_kernels_for(card)):
        raise InputError(explain_misfit(build, card))


def open_device(limit: int | None) -> Device:
    """Opens and describes the best device: a CUDA card, else Apple's MPS, else the CPU.

    On a GPU, taking more than `limit` bytes becomes an out-of-memory error.
    """
    require_card_support()
    if torch.cuda.is_available():
        return _open_cuda(limit)
    if torch.backends.mps.is_available():
        return _open_mps(limit)
    return open_cpu()


def open_cpu() -> Device:
    """Describes the CPU, even on a machine that has a GPU."""
    _limit_cached_kernels(_CACHED_KERNELS)
    return Device(
        kind="cpu",
        name=f"{platform.machine()}, {torch.get_num_threads()} threads",
        fast_half="bf16" if cpu_supports("avx512_bf16") else None,
        available=psutil.virtual_memory().available + psutil.Process().memory_info().rss - _MARGIN,
        overhead=_CPU_LIBRARIES,
        fast_int8=has_int8_kernel(),
    )


def favour_speed_on_cpu(is_small: bool) -> None:
    """Makes the process keep freed memory for reuse, and more compiled kernels if the model is small.

    They cost little to keep and much to make again. Call this before the device is opened.
    """
    _limit_cached_kernels(_CACHED_KERNELS_OF_A_SMALL_MODEL if is_small else _CACHED_KERNELS)
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 * MIB)  # This is the most that glibc allows.
        libc.mallopt(_M_TRIM_THRESHOLD, 1024 * MIB)


def _open_cuda(limit: int | None) -> Device:
    card = torch.cuda.get_device_properties(0)
    free, _ = torch.cuda.mem_get_info()
    context = _CUDA_CONTEXT + _CUDA_PER_THREAD * card.multi_processor_count * card.max_threads_per_multi_processor
    # The context exists by now, so it is missing from `free` and must be added back.
    available = free + torch.cuda.memory_reserved() + context - _MARGIN
    half = fast_half((card.major, card.minor), partial(matrix_rates, torch.device("cuda", 0)))
    torch.cuda.empty_cache()
    device = Device(kind="cuda", name=card.name, fast_half=half, available=available, overhead=context + _CUDA_KERNELS)
    _cap_cuda_memory(device.budget(limit))
    # cuDNN's attention compiles a plan for each new shape, and the lengths of sentences keep changing.
    torch.backends.cuda.enable_cudnn_sdp(False)
    return device


def _open_mps(limit: int | None) -> Device:
    available = torch.mps.recommended_max_memory()
    device = Device(kind="mps", name=platform.machine(), fast_half=None, available=available, overhead=_MARGIN)
    torch.mps.set_per_process_memory_fraction(max(1, device.budget(limit)) / available)
    return device


def _cap_cuda_memory(size: int) -> None:
    _, total = torch.cuda.mem_get_info()
    torch.cuda.set_per_process_memory_fraction(max(0, size) / total)


def _limit_cached_kernels(count: int) -> None:
    """Only the first call has an effect, and only if the user has not set these variables."""
    for variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(variable, str(count))
