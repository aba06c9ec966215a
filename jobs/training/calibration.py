"""How fast the device multiplies matrices. Kept on disk, so that a forecast never has to share a busy card."""

import os
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import torch

from lrmt.jobs import files
from lrmt.jobs.training.device import Device
from lrmt.jobs.training.hardware import Hardware, open_device

_SECONDS_PER_PRECISION = 0.05


@dataclass(frozen=True)
class Calibration:
    device: Device
    operations_per_second: dict[str, float]  # by precision, for those that it computes quickly

    def rate(self, precision: str) -> float:
        return self.operations_per_second.get(precision) or self.operations_per_second[self.device.fast_half or "fp32"]


def examine_device(cache: str) -> None:
    remember_device(open_device(None), Path(cache))


def remember_device(device: Device, cache: Path) -> None:
    known = recall_device(cache)
    if known and known.device.name == device.name:
        rates = known.operations_per_second
    else:
        rates = {each: _matrix_rate(Hardware.of(device, each)) for each in {"fp32", device.fast_half or "fp32"}}
    files.write_json(_file(cache), asdict(Calibration(device, rates)))


def recall_device(cache: Path) -> Calibration | None:
    if not _file(cache).exists():
        return None
    saved = files.read_json(_file(cache))
    return Calibration(Device(**saved["device"]), saved["operations_per_second"])


def _file(cache: Path) -> Path:
    return (
        cache / "devices" / f"{files.value_hash(os.uname().nodename, os.environ.get('CUDA_VISIBLE_DEVICES'))[:16]}.json"
    )


def _matrix_rate(hardware: Hardware) -> float:
    """At the size of one update, which leaves a large card partly idle just as training does."""
    tokens, width = 512, 1024
    hidden, weight = (torch.randn(rows, width).to(hardware.device, hardware.dtype) for rows in (tokens, 2 * width))
    float((hidden @ weight.t())[0, 0])
    products, started = 0, time.perf_counter()
    while (seconds := time.perf_counter() - started) < _SECONDS_PER_PRECISION:
        for _ in range(16):
            product = hidden @ weight.t()
        float(product[0, 0])  # waits for the device
        products += 16
    return products * 2 * tokens * weight.numel() / seconds
