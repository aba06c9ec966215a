"""The checksums in a checkpoint's folder, which show whether it was damaged after it was written."""

import errno
import zipfile
from pathlib import Path

from safetensors import SafetensorError, safe_open

from lrmt.jobs.core import files

STATE_FILE = "training_state.pt"  # It holds the optimizer's state and the history of training.
CHECKSUMS_FILE = "checksums.json"


def write_checksums(checkpoint: Path) -> None:
    """Records the hash of every file in the checkpoint's folder. Call it once all the files are written."""
    files.write_json(checkpoint / CHECKSUMS_FILE, {path.name: files.quick_hash(path) for path in checkpoint.iterdir()})


def is_intact(checkpoint: Path) -> bool:
    """Returns whether every file of the checkpoint is present, readable and as it was written."""
    try:
        if (checkpoint / CHECKSUMS_FILE).exists():
            return _matches_checksums(checkpoint)
        return _has_whole_files(checkpoint)
    except (ValueError, TypeError, SafetensorError):
        return False
    except OSError as error:
        # EIO comes from a bad sector, or from a file system that keeps checksums of its own.
        if error.errno in (errno.ENOENT, errno.EIO):
            return False
        raise


def _matches_checksums(checkpoint: Path) -> bool:
    expected = dict(files.read_json(checkpoint / CHECKSUMS_FILE))
    if STATE_FILE not in expected:
        return False
    return all(files.quick_hash(checkpoint / name) == checksum for name, checksum in expected.items())


def _has_whole_files(checkpoint: Path) -> bool:
    """Checks a checkpoint of version 0.1, which has no checksums. This notices only a file that was cut short."""
    weights = [safe_open(path, "numpy") for path in checkpoint.glob("*.safetensors")]
    return bool(weights) and zipfile.is_zipfile(checkpoint / STATE_FILE)
