"""Naming this machine's device without importing torch, and the lock that gives one step the use of it."""

import fcntl
import os
import secrets
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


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
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0].strip()
    # WSL2 keeps the tool in a folder that is not always on PATH.
    tool = shutil.which("nvidia-smi") or shutil.which("nvidia-smi", path="/usr/lib/wsl/lib")
    if not chosen or not tool:
        return "cpu"
    query = [tool, "--query-gpu=index,uuid", "--format=csv,noheader"]
    for line in subprocess.run(query, capture_output=True, text=True, timeout=60, check=False).stdout.splitlines():
        index, _, uuid = line.partition(", ")
        if chosen == index or uuid.startswith(chosen):
            return uuid
    return "cpu"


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
