"""The device and its speed, kept on disk so that a forecast never has to touch a card that may be busy.

Steps write this record, but do not rely on it.
"""

import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from lrmt.jobs.core import files
from lrmt.jobs.runtime.device import Device
from lrmt.jobs.runtime.hardware import Hardware, open_device
from lrmt.jobs.runtime.matrix_rates import fp16_is_quicker, matrix_rates


@dataclass(frozen=True)
class Calibration:
    """A device, and how quickly it multiplies matrices in each of its native precisions."""

    device: Device
    operations_per_second: dict[str, float]

    def rate(self, precision: str) -> float:
        """Returns the operations a second in a precision, or in the quickest one if that was not measured."""
        return self.operations_per_second.get(precision) or self.operations_per_second[self.device.fast_half or "fp32"]


def examine_device(cache: str) -> None:
    """Opens the device and records it in the cache folder. A helper process calls this."""
    remember_device(open_device(None), Path(cache))


def remember_device(device: Device, cache: Path) -> None:
    """Records an open device. Its speed is measured only if the record was of another device, or there was none."""
    known = recall_device(cache)
    if known and known.device.name == device.name and known.device.fast_half == device.fast_half:
        rates = known.operations_per_second
    else:
        rates = matrix_rates(Hardware.of(device, "fp32").device, device.native_precisions)
    files.write_json(_file(cache), asdict(Calibration(device, rates)))


def recall_device(cache: Path) -> Calibration | None:
    """Returns the record of this machine's device, or None if there is no sound one."""
    try:
        saved = files.read_json(_file(cache))
    except (FileNotFoundError, ValueError):  # The cache may be deleted or damaged at any time.
        return None
    device = Device(**saved["device"])
    rates = saved["operations_per_second"]
    # Version 0.3.0 chose fp16 by the card's generation alone, and its records may still be in the cache.
    if device.fast_half == "fp16" and not fp16_is_quicker(rates):
        device = replace(device, fast_half=None)
    return Calibration(device, rates)


def _file(cache: Path) -> Path:
    """Each machine, and each choice of card on it, has its own record, because several may share a cache."""
    identity = files.value_hash(os.uname().nodename, os.environ.get("CUDA_VISIBLE_DEVICES"))
    return cache / "devices" / f"{identity[:16]}.json"
