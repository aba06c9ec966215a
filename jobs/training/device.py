"""A description of the device, as plain data: enough to plan and forecast without touching it."""

from dataclasses import dataclass

MIB = 1 << 20
GIB = 1 << 30


@dataclass(frozen=True)
class Device:
    kind: str  # cuda, mps or cpu
    name: str
    fast_half: str | None  # the 16-bit precision that it computes quickly, if any
    available: int  # bytes that this process may take, all told
    overhead: int  # of those, what is not tensors: CUDA's context and kernels, or Python and its libraries

    @property
    def label(self) -> str:
        return f"{self.kind} ({self.name})"

    def budget(self, limit: int | None) -> int:
        """Bytes for tensors."""
        return min(self.available, limit or self.available) - self.overhead

    def precisions(self, setting: str, overflows_in_fp16: bool) -> list[str]:
        """Quickest first. bf16 is always a last resort: emulated it is slow, but it halves memory."""
        if setting != "auto":
            return [setting]
        if self.fast_half and not (self.fast_half == "fp16" and overflows_in_fp16):
            return [self.fast_half]
        return ["fp32", "bf16"]


def gibibytes(size: float) -> str:
    return f"{size / GIB:.2f} GiB"
