"""Which device and precision a step uses, and how much memory it has taken."""

import platform
import resource
import sys
from dataclasses import dataclass

import torch

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: str

    @property
    def dtype(self) -> torch.dtype:
        return _DTYPES[self.precision]

    def facts(self) -> dict[str, str]:
        if self.device.type == "cuda":
            name = torch.cuda.get_device_name(self.device)
        else:
            name = f"{platform.machine()}, {torch.get_num_threads()} threads"
        return {"device": f"{self.device.type} ({name})", "precision": self.precision}

    def peak_memory(self) -> int:
        """Bytes: what torch has reserved on a GPU, else the process's resident size."""
        if self.device.type == "cuda":
            return torch.cuda.max_memory_reserved(self.device)
        if self.device.type == "mps":
            return torch.mps.driver_allocated_memory()
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def choose_hardware(precision: str, overflows_in_fp16: bool) -> Hardware:
    if torch.cuda.is_available():
        device = torch.device("cuda", 0)
        # cuDNN's attention compiles a plan for each new shape, and sentence lengths keep changing.
        torch.backends.cuda.enable_cudnn_sdp(False)
        automatic = cuda_precision(torch.cuda.get_device_capability(device), overflows_in_fp16)
    elif torch.backends.mps.is_available():
        device, automatic = torch.device("mps"), "fp32"
    else:
        device = torch.device("cpu")
        automatic = "bf16" if torch.cpu.get_capabilities().get("avx512_bf16") else "fp32"
    return Hardware(device, automatic if precision == "auto" else precision)


def cuda_precision(capability: tuple[int, int], overflows_in_fp16: bool) -> str:
    # `is_bf16_supported()` also says yes on older cards, where bf16 is emulated and slow.
    if capability >= (8, 0):
        return "bf16"
    return "fp32" if overflows_in_fp16 else "fp16"
