"""Naming this machine's device without importing torch, and the lock that gives one step the use of it."""

import fcntl
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lrmt.jobs.runtime.cards import DriverError, find_card

_SECONDS_WANTED = 3  # A worker that is waiting for the device renews its request several times in this long.


def machine_id(lock_folder: Path) -> str:
    """Returns a random id that is the same for all processes that share the locks.

    The host name would not do, since it may change when a laptop joins another network.
    """
    with (lock_folder / "machine").open("a+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        identifier = file.read()
        if not identifier:
            identifier = secrets.token_hex(6)
            file.write(identifier)
        return identifier


def find_device() -> str:
    """Returns the UUID of the first visible NVIDIA card, else `cpu`, which stands for Apple's GPU too."""
    try:
        card = find_card()
    except DriverError:  # A worker must still start, so that its steps can report this.
        return "cpu"
    return card.uuid if card else "cpu"


@contextmanager
def try_lock(lock_folder: Path, device: str) -> Iterator[int | None]:
    """Yields the descriptor of the device's lock, or None if the device is in use.

    The lock is released only by closing it, since LOCK_UN would also take it from a step's process that inherited it.
    """
    with (lock_folder / f"{device}.lock").open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            descriptor = file.fileno()
        except BlockingIOError:
            descriptor = None
        yield descriptor


def ask_for(lock_folder: Path, device: str) -> None:
    """Tells whoever has only borrowed the device that a step is waiting for it."""
    (lock_folder / f"{device}.wanted").touch()


def is_wanted(lock_folder: Path, device: str) -> bool:
    with suppress(FileNotFoundError):
        return abs(time.time() - (lock_folder / f"{device}.wanted").stat().st_mtime) < _SECONDS_WANTED
    return False
