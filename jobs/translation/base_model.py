"""Finding a base model's files, on disk, on the hub or in another run, and reading its description without torch."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from lrmt.jobs import files
from lrmt.jobs.errors import InputError
from lrmt.jobs.orthography.rules import RULES_FILE
from lrmt.jobs.recipes.models import Model, Parent
from lrmt.jobs.training.checkpoints import is_intact
from lrmt.jobs.translation.families import FAMILIES, Family

SCRATCH_NAME = "scratch"
ADDITIONS_FILE = "added_by_run.json"
_TEXT_FILES = ["*token*.json", "*vocab.json", "*.model", "*.spm", RULES_FILE]
_DESCRIPTION_FILES = ["*.json", "*.model", "*.spm"]
# NLLB ships only the second kind, which transformers loads with `weights_only`.
_WEIGHT_FILES = ["model*.safetensors", "pytorch_model*.bin"]
_LOCAL_COPY_HINT = "To use a local copy, give the folder that holds its config.json: --set model.base=FOLDER"


class Additions(NamedTuple):
    """Tokens that a run has added to its base model."""

    first_id: int  # the others follow it
    tokens: list[str]
    relatives: list[list[int]]  # for each, the known tokens whose rows its own starts from

    @property
    def ids(self) -> range:
        return range(self.first_id, self.first_id + len(self.tokens))


@dataclass(frozen=True)
class BaseModel:
    name: str  # a hub id or a folder, as in the recipe
    folder: Path
    commit: str | None = None  # on the hub
    text_folder: Path | None = None  # a run's orthography rules and, if it added tokens, its tokenizer

    @property
    def tokenizer_folder(self) -> Path:
        return self.text_folder if self.text_folder and (self.text_folder / ADDITIONS_FILE).exists() else self.folder

    @cached_property
    def additions(self) -> Additions | None:
        path = self.text_folder and self.text_folder / ADDITIONS_FILE
        return Additions(**files.read_json(path)) if path and path.exists() else None

    @cached_property
    def config(self) -> dict[str, Any]:
        return self.read_json("config.json")

    @property
    def family(self) -> Family:
        kind = self.config.get("model_type")
        if kind not in FAMILIES:
            raise InputError(
                f"model.base: {self.name} is of type '{kind}'; use one of {', '.join(FAMILIES)}, or set `task: speech`"
            )
        return FAMILIES["marian" if self._tokenizer_class == "MarianTokenizer" else kind]

    @cached_property
    def _tokenizer_class(self) -> str | None:
        return self.read_json("tokenizer_config.json").get("tokenizer_class")

    @property
    def description_files(self) -> list[Path]:
        return sorted(path for pattern in _DESCRIPTION_FILES for path in self.folder.glob(pattern))

    @property
    def weight_files(self) -> list[Path]:
        return next((found for pattern in _WEIGHT_FILES if (found := sorted(self.folder.glob(pattern)))), [])

    def read_json(self, name: str) -> dict[str, Any]:
        """One of the model's JSON files; empty if it has no such file."""
        path = (self.folder if name == "config.json" else self.tokenizer_folder) / name
        try:
            return dict(files.read_json(path)) if path.exists() else {}
        except ValueError as error:
            raise InputError(f"model.base: {path} is damaged ({error}); copy it again") from None

    def revision(self) -> str:
        """The hub commit, or a hash of a local folder's weights, configuration and tokenizer."""
        if self.commit:
            return self.commit
        return "sha256:" + files.value_hash(
            [files.file_hash(path) for path in self.description_files + self.weight_files]
        )


def find_base_model(model: Model, with_weights: bool, on_bytes: Callable[[int], None] = lambda _: None) -> BaseModel:
    if model.parent:
        return _from_run(model.parent, with_weights, on_bytes)
    assert model.base, "a model from scratch has no files until `prepare` describes it"
    if not Path(model.base).is_absolute():
        return _download(model.base, model.revision, with_weights, on_bytes)
    base = BaseModel(model.base, Path(model.base))
    if not base.config or not base.weight_files:
        raise InputError(f"model.base: {model.base} is not a folder with config.json and weights. {_LOCAL_COPY_HINT}")
    needs_tokenizer = base.config.get("model_type") != "wav2vec2"
    if needs_tokenizer and not any(
        any(base.folder.glob(pattern)) for pattern in ("tokenizer.json", "*.model", "*.spm")
    ):
        raise InputError(f"model.base: {model.base} has no tokenizer; copy the model's tokenizer files into it")
    return base


def merged_folder(parent: Parent) -> Path:
    """Beside the checkpoint, so that runs which build on it share one copy."""
    checkpoint = Path(parent.checkpoint)
    return checkpoint.with_name(f"merged-{checkpoint.name}")


def _from_run(parent: Parent, with_weights: bool, on_bytes: Callable[[int], None]) -> BaseModel:
    merged = BaseModel(str(merged_folder(parent)), merged_folder(parent))
    if merged.folder.exists():
        return merged
    if parent.model.scratch:  # its checkpoint is a whole model already
        if with_weights and not is_intact(Path(parent.checkpoint)):
            raise InputError(f"{parent.checkpoint} is damaged or gone")
        return BaseModel(parent.checkpoint, Path(parent.checkpoint))
    base = find_base_model(parent.model, with_weights, on_bytes)
    if not with_weights:
        return replace(base, text_folder=Path(parent.checkpoint))  # enough to check languages and to forecast
    with files.atomically(merged.folder) as draft:
        write_merged(base, Path(parent.checkpoint), draft)
    return merged


def write_merged(base: BaseModel, checkpoint: Path, folder: Path) -> None:
    """A checkpoint as a plain transformers model, with its tokenizer and orthography rules."""
    from lrmt.jobs.translation.loading import save_merged  # imports torch

    if not is_intact(checkpoint):
        raise InputError(f"{checkpoint} is damaged or gone")
    save_merged(base, checkpoint, folder)
    copy_text_files(base, checkpoint, folder)


def copy_text_files(base: BaseModel, checkpoint: Path, folder: Path) -> None:
    for source in (replace(base, text_folder=checkpoint).tokenizer_folder, checkpoint):
        for path in (path for pattern in _TEXT_FILES for path in source.glob(pattern)):
            shutil.copyfile(path, folder / path.name)


def _download(name: str, revision: str | None, with_weights: bool, on_bytes: Callable[[int], None]) -> BaseModel:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars, tqdm

    class Progress(tqdm):
        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            on_bytes(int(self.n))

    disable_progress_bars()
    for weights in [[pattern] for pattern in _WEIGHT_FILES] if with_weights else [[]]:
        try:
            patterns = _DESCRIPTION_FILES + weights
            folder = Path(snapshot_download(name, revision=revision, allow_patterns=patterns, tqdm_class=Progress))
        except Exception as error:  # the hub's client and its HTTP library share no base class
            cause = str(error).strip().partition("\n")[0]
            raise InputError(f"model.base: cannot get {name} from the hub: {cause}\n{_LOCAL_COPY_HINT}") from None
        base = BaseModel(name, folder, commit=folder.name)
        if base.config and (base.weight_files or not with_weights):
            return base
    raise InputError(f"model.base: {name} has no PyTorch model on the hub. {_LOCAL_COPY_HINT}")
