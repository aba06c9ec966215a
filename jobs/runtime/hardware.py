"""Finding the device, capping its memory, and measuring what a step has taken."""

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
from lrmt.jobs.runtime.cards import find_card
from lrmt.jobs.runtime.device import MIB, Device
from lrmt.jobs.runtime.matrix_rates import DTYPES, fast_half, matrix_rates
from lrmt.jobs.runtime.torch_builds import Build, explain_misfit

_MARGIN = 256 * MIB  # for a desktop that shares the card
# CUDA takes memory that torch's allocator never sees: its context, a stack for each resident thread, kernels.
_CUDA_CONTEXT = 192 * MIB
_CUDA_PER_THREAD = 1536
_CUDA_KERNELS = 192 * MIB
_CPU_LIBRARIES = 620 * MIB
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str

    @classmethod
    def of(cls, device: Device, precision: str) -> "Hardware":
        return cls(torch.device(device.kind, 0) if device.kind == "cuda" else torch.device(device.kind), precision)

    @property
    def dtype(self) -> torch.dtype:
        return DTYPES[self.precision]

    def hold_to(self, size: int) -> None:
        """Make CUDA's allocator recycle what it has cached rather than grow past `size` bytes."""
        if self.device.type == "cuda":
            torch.cuda.set_per_process_memory_fraction(max(0, size) / torch.cuda.mem_get_info()[1])

    def peak_memory(self) -> int:
        """Bytes: what torch has reserved on a GPU, else the process's resident size."""
        if self.device.type == "cuda":
            return torch.cuda.max_memory_reserved(self.device)
        if self.device.type == "mps":
            return torch.mps.driver_allocated_memory()
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def require_card_support() -> None:
    """Left to itself, torch would use the CPU or fail at its first kernel. This takes none of the card's memory."""
    if (card := find_card()) is None:
        return
    build = Build(torch.version.cuda, tuple(torch.cuda.get_arch_list()))
    is_on_amd_card = torch.version.hip is not None
    if not torch.cuda.is_available() or not (is_on_amd_card or build.has_kernels_for(card)):
        raise InputError(explain_misfit(build, card))


def open_device(limit: int | None) -> Device:
    """CUDA, else Apple's MPS, else the CPU. On a GPU, going over the limit becomes an out-of-memory error."""
    require_card_support()
    if torch.cuda.is_available():
        card = torch.cuda.get_device_properties(0)
        free, total = torch.cuda.mem_get_info()
        context = _CUDA_CONTEXT + _CUDA_PER_THREAD * card.multi_processor_count * card.max_threads_per_multi_processor
        # The context exists by now, so `free` is already without it.
        available = free + torch.cuda.memory_reserved() + context - _MARGIN
        half = fast_half((card.major, card.minor), partial(matrix_rates, torch.device("cuda", 0)))
        torch.cuda.empty_cache()
        device = Device("cuda", card.name, half, available, context + _CUDA_KERNELS)
        torch.cuda.set_per_process_memory_fraction(max(0, device.budget(limit)) / total)
        # cuDNN's attention compiles a plan for each new shape, and sentence lengths keep changing.
        torch.backends.cuda.enable_cudnn_sdp(False)
        return device
    if torch.backends.mps.is_available():
        device = Device("mps", platform.machine(), None, torch.mps.recommended_max_memory(), _MARGIN)
        torch.mps.set_per_process_memory_fraction(max(1, device.budget(limit)) / device.available)
        return device
    return open_cpu()


def open_cpu() -> Device:
    # oneDNN keeps a kernel for each matrix shape that it has seen. At its default of 1,024 they take a gigabyte.
    _keep_kernels(48)
    name = f"{platform.machine()}, {torch.get_num_threads()} threads"
    available = psutil.virtual_memory().available + psutil.Process().memory_info().rss - _MARGIN
    features = torch.cpu.get_capabilities()
    half = "bf16" if features.get("avx512_bf16") else None
    return Device("cpu", name, half, available, _CPU_LIBRARIES, fast_int8=bool(features.get("avx512_vnni")))


def favour_speed_on_cpu(is_small: bool) -> None:
    """Before the device is opened. A small model's kernels and freed memory cost little to keep, and much to remake."""
    _keep_kernels(512 if is_small else 48)
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_MMAP_THRESHOLD, 32 * MIB)  # the most that it allows
        ctypes.CDLL(None).mallopt(_TRIM_THRESHOLD, 1024 * MIB)


def _keep_kernels(count: int) -> None:
    for variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(variable, str(count))
