"""The device and its speed, kept on disk so that a forecast never has to share a busy card. Steps do not rely on it."""

import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from lrmt.jobs.core import files
from lrmt.jobs.runtime.device import Device
from lrmt.jobs.runtime.hardware import Hardware, open_device
from lrmt.jobs.runtime.matrix_rates import fp16_is_quicker, matrix_rates


@dataclass(frozen=True)
class Calibration:
    device: Device
    operations_per_second: dict[str, float]  # by precision, for `Device.native_precisions`

    def rate(self, precision: str) -> float:
        return self.operations_per_second.get(precision) or self.operations_per_second[self.device.fast_half or "fp32"]


def examine_device(cache: str) -> None:
    remember_device(open_device(None), Path(cache))


def remember_device(device: Device, cache: Path) -> None:
    known = recall_device(cache)
    if known and (known.device.name, known.device.fast_half) == (device.name, device.fast_half):
        rates = known.operations_per_second
    else:
        rates = matrix_rates(Hardware.of(device, "fp32").device, device.native_precisions)
    files.write_json(_file(cache), asdict(Calibration(device, rates)))


def recall_device(cache: Path) -> Calibration | None:
    try:
        saved = files.read_json(_file(cache))
    except (FileNotFoundError, ValueError):  # The cache may be deleted or damaged at any time.
        return None
    device, rates = Device(**saved["device"]), saved["operations_per_second"]
    if device.fast_half == "fp16" and not fp16_is_quicker(rates):  # Version 0.3.0 went by the card's generation alone.
        device = replace(device, fast_half=None)
    return Calibration(device, rates)


def _file(cache: Path) -> Path:
    return (
        cache / "devices" / f"{files.value_hash(os.uname().nodename, os.environ.get('CUDA_VISIBLE_DEVICES'))[:16]}.json"
    )
