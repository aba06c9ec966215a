"""A model's files: its configuration and tokenizer, and whether its weights are all there. It imports no torch."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from lrmt.jobs.core import files
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.tokenizers.added_tokens import ADDITIONS_FILE, Additions

DESCRIPTION_FILES = ["*.json", "*.model", "*.spm"]

# What a checkpoint may hold in place of a whole model.
ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_WEIGHTS = "adapter_model.safetensors"
ADDED_ROWS_FILE = "rows_of_added.safetensors"
SPEECH_SETTINGS_FILE = "speech.json"

# transformers loads the first of these that it finds, and ignores variants such as `model.fp32-*.safetensors`.
# NLLB ships only the .bin kind, which is loaded with `weights_only`.
_ENTRY_FILES = [
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
]
# A folder's revision covers every file of the first of these kinds that it has, even variants that are not loaded.
# Runs store the revision, so this must not change.
_HASHED_WEIGHT_FILES = ["model*.safetensors", "pytorch_model*.bin"]


@dataclass(frozen=True)
class ModelFiles:
    """A model in transformers' layout, together with what a run has added to its tokenizer."""

    name: str  # A hub id or a folder, as the recipe gives it.
    folder: Path
    commit: str | None = None  # Only a model from the hub has one.
    text_folder: Path | None = None  # It holds a run's orthography rules and, if the run added tokens, its tokenizer.

    @cached_property
    def config(self) -> dict[str, Any]:
        """The content of config.json. It is empty if there is no such file."""
        return self.read_json("config.json")

    @property
    def tokenizer_folder(self) -> Path:
        if self.text_folder and (self.text_folder / ADDITIONS_FILE).exists():
            return self.text_folder
        return self.folder

    @cached_property
    def tokenizer_class(self) -> str | None:
        """The class that the files name, looked for where transformers looks. M2M-100's files name none."""
        return self.read_json("tokenizer_config.json").get("tokenizer_class") or self.config.get("tokenizer_class")

    @cached_property
    def additions(self) -> Additions | None:
        """The tokens that the run has added, if there are any."""
        return Additions.load(self.text_folder) if self.text_folder else None

    @property
    def description_files(self) -> list[Path]:
        """The files of the configuration and the tokenizer."""
        return sorted(path for pattern in DESCRIPTION_FILES for path in self.folder.glob(pattern))

    @property
    def weight_files(self) -> list[Path]:
        """The files that loading reads. It is empty unless they are all there."""
        return complete_weights(self.folder)

    def read_json(self, name: str) -> dict[str, Any]:
        """Returns the content of one of the model's JSON files, which is empty if the model has no such file."""
        folder = self.folder if name == "config.json" else self.tokenizer_folder
        path = folder / name
        try:
            return dict(files.read_json(path)) if path.exists() else {}
        except ValueError as error:
            raise InputError(f"model.base: {path} is damaged ({error}); copy it again") from None

    def revision(self) -> str:
        """Returns the hub commit, or a hash of a local folder's weights, configuration and tokenizer."""
        if self.commit:
            return self.commit
        hashed = self.description_files + self._hashed_weight_files()
        return "sha256:" + files.value_hash([files.file_hash(path) for path in hashed])

    def _hashed_weight_files(self) -> list[Path]:
        for pattern in _HASHED_WEIGHT_FILES:
            if found := sorted(self.folder.glob(pattern)):
                return found
        return self.weight_files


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
