"""Which files hold a model's weights, and whether they are all there."""

from collections.abc import Callable
from pathlib import Path

from lrmt.jobs.core import files
from lrmt.jobs.core.errors import InputError

# transformers loads the first of these that it finds, and ignores variants such as `model.fp32-*.safetensors`.
# NLLB ships only the .bin kind, which is loaded with `weights_only`.
_ENTRY_FILES = [
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
]


def entry_file(exists: Callable[[str], bool]) -> str | None:
    """Returns the name of the file that loading starts from: either all the weights, or the index of their shards."""
    return next(filter(exists, _ENTRY_FILES), None)


def is_index(name: str) -> bool:
    """A variant's index counts too, such as `model.safetensors.index.fp32.json`."""
    return ".index." in name


def needed_weights(folder: Path) -> list[str]:
    """Returns the names of the weight files that loading `folder` would read, whether or not they are there."""
    entry = entry_file(lambda name: (folder / name).is_file())
    if entry is None:
        return []
    if not is_index(entry):
        return [entry]
    try:
        return sorted({str(shard) for shard in files.read_json(folder / entry)["weight_map"].values()})
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"model.base: {folder / entry} is damaged; copy it again") from None


def missing_weights(folder: Path) -> list[str]:
    """Returns what must be added to `folder` for its weights to be complete."""
    if needed := needed_weights(folder):
        return [name for name in needed if not (folder / name).is_file()]
    if any(folder.glob("model-*.safetensors")):
        return ["model.safetensors.index.json"]
    if any(folder.glob("pytorch_model-*.bin")):
        return ["pytorch_model.bin.index.json"]
    return ["model.safetensors or pytorch_model.bin"]


def complete_weights(folder: Path) -> list[Path]:
    """Returns the weight files that loading `folder` would read, or none unless every one of them is there."""
    return [] if missing_weights(folder) else [folder / name for name in needed_weights(folder)]
