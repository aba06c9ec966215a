"""A description of the device as plain data, which is enough to plan and forecast without touching it."""

from dataclasses import dataclass

MIB = 1 << 20
GIB = 1 << 30

# These are defaults for a process that will use the device. They must be set before it starts.
STEP_ENVIRONMENT = {
    # torch must number the cards as nvidia-smi does, because the device's lock follows nvidia-smi.
    "CUDA_DEVICE_ORDER": "PCI_BUS_ID",
    # Small blocks that glibc keeps for reuse would stop it from giving back the freed tensors around them.
    "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0:glibc.malloc.mxfast=0",
    "PYTHONUNBUFFERED": "1",
    "PYTHONIOENCODING": "utf-8",
}


@dataclass(frozen=True)
class Device:
    """A GPU or the CPU. The field names are the keys of stored calibrations."""

    kind: str  # It is cuda, mps or cpu.
    name: str
    fast_half: str | None  # This is the 16-bit precision that the device computes quickly, if there is one.
    available: int  # These are all the bytes that this process may take.
    overhead: int  # This part of them is not tensors, but CUDA's context and kernels, or Python and its libraries.
    fast_int8: bool = False

    @property
    def label(self) -> str:
        return f"{self.kind} ({self.name})"

    @property
    def native_precisions(self) -> list[str]:
        """The precisions that the device computes without emulation, though perhaps slowly."""
        precisions = ["fp32"]
        if self.fast_half:
            precisions.append(self.fast_half)
        if self.kind == "cuda" and "fp16" not in precisions:
            precisions.append("fp16")
        return precisions

    def budget(self, limit: int | None) -> int:
        """Returns the bytes that tensors may take, under the recipe's memory limit if it has one."""
        return min(self.available, limit or self.available) - self.overhead

    def precisions(self, setting: str, overflows_in_fp16: bool) -> list[str]:
        """Returns the precisions to try for the recipe's `training.precision`, the quickest first.

        A slow 16-bit precision follows fp32 as a last resort, because it halves the memory that is needed.
        """
        if setting != "auto":
            return [setting]
        if self.fast_half and not (self.fast_half == "fp16" and overflows_in_fp16):
            return [self.fast_half]
        if self.kind == "cuda" and not overflows_in_fp16:
            return ["fp32", "fp16"]
        return ["fp32", "bf16"]


def gibibytes(size: float) -> str:
    """Formats a number of bytes for a message, as in "1.50 GiB"."""
    return f"{size / GIB:.2f} GiB"
