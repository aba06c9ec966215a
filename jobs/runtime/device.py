"""A description of the device, as plain data: enough to plan and forecast without touching it."""

from dataclasses import dataclass

MIB = 1 << 20
GIB = 1 << 30

# Defaults for a process that will use the device. They must be set before it starts.
STEP_ENVIRONMENT = {
    "CUDA_DEVICE_ORDER": "PCI_BUS_ID",  # so that torch numbers cards as nvidia-smi, and so the lock, does
    # Small blocks that glibc keeps for reuse pin down the freed tensors around them.
    "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0",
    "PYTHONUNBUFFERED": "1",
    "PYTHONIOENCODING": "utf-8",
}


@dataclass(frozen=True)
class Device:
    kind: str  # cuda, mps or cpu
    name: str
    fast_half: str | None  # the 16-bit precision that it computes quickly, if any
    available: int  # bytes that this process may take, all told
    overhead: int  # of those, what is not tensors: CUDA's context and kernels, or Python and its libraries
    fast_int8: bool = False

    @property
    def label(self) -> str:
        return f"{self.kind} ({self.name})"

    @property
    def native_precisions(self) -> list[str]:
        """Those that it computes without emulation, though perhaps slowly."""
        precisions = ["fp32", self.fast_half, "fp16" if self.kind == "cuda" else None]
        return [each for each in dict.fromkeys(precisions) if each]

    def budget(self, limit: int | None) -> int:
        """Bytes for tensors."""
        return min(self.available, limit or self.available) - self.overhead

    def precisions(self, setting: str, overflows_in_fp16: bool) -> list[str]:
        """Quickest first. A slow 16-bit precision follows fp32 as a last resort, because it halves memory."""
        if setting != "auto":
            return [setting]
        if self.fast_half and not (self.fast_half == "fp16" and overflows_in_fp16):
            return [self.fast_half]
        if self.kind == "cuda" and not overflows_in_fp16:
            return ["fp32", "fp16"]
        return ["fp32", "bf16"]


def gibibytes(size: float) -> str:
    return f"{size / GIB:.2f} GiB"
