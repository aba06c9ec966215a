"""Asking NVIDIA's driver about the card. This needs only the standard library, and takes none of the card's memory."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from lrmt.jobs.core.errors import InputError

CPU_ADVICE = 'To use the CPU instead, set CUDA_VISIBLE_DEVICES="".'
_PCI_DEVICES = Path("/sys/bus/pci/devices")
_NVIDIA_VENDOR = "0x10de"
_DISPLAY_CLASS = "0x03"
_SECONDS_TO_ANSWER = 60


class DriverError(InputError):
    """The machine has an NVIDIA card, but its driver does not work."""


@dataclass(frozen=True)
class Card:
    """An NVIDIA card, as nvidia-smi describes it."""

    uuid: str
    name: str
    driver: str  # This is the version, such as 550.144.03.
    capability: tuple[int, int] | None  # Drivers that are too old for any build of torch may not report it.

    @property
    def driver_series(self) -> int:
        """The first number of the driver's version, such as 550."""
        return int(self.driver.partition(".")[0])


def find_card() -> Card | None:
    """Returns the first card that CUDA_VISIBLE_DEVICES allows, or None. Raises `DriverError` for a broken driver."""
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0].strip()
    # WSL2 keeps the tool in a folder that is not always on PATH.
    tool = shutil.which("nvidia-smi") or shutil.which("nvidia-smi", path="/usr/lib/wsl/lib")
    if not chosen or chosen.startswith("-") or not tool:
        return None
    answer = _query(tool, "index,uuid,name,driver_version,compute_cap")
    if answer.returncode:  # An old driver refuses the whole query if it does not know `compute_cap`.
        answer = _query(tool, "index,uuid,name,driver_version")
    if answer.returncode:
        complaint = (answer.stdout + answer.stderr).strip().partition("\n")[0].rstrip(".")
        # Cloud images have the tool even on machines that have no card.
        if "mismatch" in complaint or _has_card_plugged_in():
            raise _driver_error(f'nvidia-smi says "{complaint}"')
        return None
    for line in answer.stdout.splitlines():
        match line.split(", "):
            case [index, uuid, name, driver, *capability] if chosen == index or uuid.startswith(chosen):
                return Card(uuid, name, driver, _parse_capability("".join(capability)))
    return None


def _query(tool: str, fields: str) -> subprocess.CompletedProcess[str]:
    command = [tool, f"--query-gpu={fields}", "--format=csv,noheader"]
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=_SECONDS_TO_ANSWER, check=False)
    except subprocess.TimeoutExpired:
        raise _driver_error("nvidia-smi does not answer") from None


def _driver_error(symptom: str) -> DriverError:
    return DriverError(
        f"the NVIDIA driver is not working: {symptom}. Restart the computer, and if that does not help, install the "
        f"driver again. {CPU_ADVICE}"
    )


def _parse_capability(text: str) -> tuple[int, int] | None:
    major, _, minor = text.partition(".")
    return (int(major), int(minor)) if major.isdecimal() and minor.isdecimal() else None


def _has_card_plugged_in() -> bool:
    return any(
        (device / "vendor").read_text().strip() == _NVIDIA_VENDOR
        and (device / "class").read_text().startswith(_DISPLAY_CLASS)
        for device in _PCI_DEVICES.glob("*")
    )
