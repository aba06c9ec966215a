"""Naming this machine's device without importing torch, and the lock that gives one step the use of it."""

import fcntl
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lrmt.jobs.runtime.cards import DriverError, find_card


def machine_id(lock_folder: Path) -> str:
    """Shared by all processes that share the locks. A host name would change when a laptop changes network."""
    with (lock_folder / "machine").open("a+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        if not (known := file.read()):
            file.write(known := secrets.token_hex(6))
        return known


def find_device() -> str:
    """The UUID of the first visible NVIDIA card, else `cpu`, which stands for Apple's GPU too."""
    try:
        card = find_card()
    except DriverError:  # A worker must still start, so that its steps can report this.
        return "cpu"
    return card.uuid if card else "cpu"


@contextmanager
def try_lock(lock_folder: Path, device: str) -> Iterator[int | None]:
    """The locked descriptor, or None if the device is in use.

    Released by closing only: LOCK_UN would also take it from a step's process that inherited it.
    """
    with (lock_folder / f"{device}.lock").open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            descriptor = file.fileno()
        except BlockingIOError:
            descriptor = None
        yield descriptor
