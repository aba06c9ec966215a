"""Finding a base model's files, on disk, on the hub or in another run, and reading its description without torch."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from lrmt.jobs.core import files
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.languages.orthography import RULES_FILE
from lrmt.jobs.models.families import FAMILIES, Family
from lrmt.jobs.models.weight_files import complete_weights, missing_weights
from lrmt.jobs.recipes.models import Model, Parent
from lrmt.jobs.training.checkpoints import is_intact

SCRATCH_NAME = "scratch"
ADDITIONS_FILE = "added_by_run.json"
_TEXT_FILES = ["*token*.json", "*vocab.json", "*.model", "*.spm", RULES_FILE]
_DESCRIPTION_FILES = ["*.json", "*.model", "*.spm"]
# A folder's revision covers every file of the first of these kinds that it has, even variants that are not loaded.
# Runs store the revision, so this must not change.
_HASHED_WEIGHT_FILES = ["model*.safetensors", "pytorch_model*.bin"]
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
        return FAMILIES["marian" if self.tokenizer_class == "MarianTokenizer" else kind]

    @cached_property
    def tokenizer_class(self) -> str | None:
        """The class that the files name, looked for where transformers looks. M2M-100's files name none."""
        return self.read_json("tokenizer_config.json").get("tokenizer_class") or self.config.get("tokenizer_class")

    @property
    def description_files(self) -> list[Path]:
        return sorted(path for pattern in _DESCRIPTION_FILES for path in self.folder.glob(pattern))

    @property
    def weight_files(self) -> list[Path]:
        """The files that loading reads. It is empty unless they are all there."""
        return complete_weights(self.folder)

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
        by_kind = (sorted(self.folder.glob(pattern)) for pattern in _HASHED_WEIGHT_FILES)
        weights = next(filter(None, by_kind), None) or self.weight_files
        return "sha256:" + files.value_hash([files.file_hash(path) for path in self.description_files + weights])


def find_base_model(model: Model, with_weights: bool, on_bytes: Callable[[int], None] = lambda _: None) -> BaseModel:
    """`on_bytes` is called several times a second during a download. It may raise to stop it; nothing is lost."""
    if model.parent:
        return _from_run(model.parent, with_weights, on_bytes)
    assert model.base, "a model from scratch has no files until `prepare` describes it"
    if not Path(model.base).is_absolute():
        return _from_hub(model.base, model.revision, with_weights, on_bytes)
    base = BaseModel(model.base, Path(model.base))
    if not base.config:
        raise InputError(f"model.base: {model.base} is not a folder with config.json and weights. {_LOCAL_COPY_HINT}")
    if missing := missing_weights(base.folder):
        raise InputError(f"model.base: {model.base} lacks {', '.join(missing)}; copy the model's weights into it again")
    if _lacks_tokenizer(base):
        raise InputError(f"model.base: {model.base} has no tokenizer; copy the model's tokenizer files into it")
    return base


def _lacks_tokenizer(base: BaseModel) -> bool:
    if base.config.get("model_type") == "wav2vec2":  # Its alphabet can come from the training text.
        return False
    return not any(any(base.folder.glob(pattern)) for pattern in ("tokenizer.json", "*.model", "*.spm"))


def _from_hub(name: str, revision: str | None, with_weights: bool, on_bytes: Callable[[int], None]) -> BaseModel:
    from lrmt.jobs.models.hub_download import HubError, download_model  # slow to import

    try:
        folder = download_model(name, revision, _DESCRIPTION_FILES, with_weights, on_bytes)
    except HubError as error:
        raise InputError(f"model.base: cannot get {name} from the hub: {error}\n{_LOCAL_COPY_HINT}") from None
    base = BaseModel(name, folder, commit=folder.name)
    if not base.config:
        raise InputError(f"model.base: {name} has no PyTorch model on the hub. {_LOCAL_COPY_HINT}")
    missing = missing_weights(folder) + (["its tokenizer"] if _lacks_tokenizer(base) else [])
    if with_weights and missing:
        raise InputError(
            f"model.base: {name} lacks {', '.join(missing)}. "
            f"Either the hub cannot be reached, or the model is incomplete there.\n{_LOCAL_COPY_HINT}"
        )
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
    from lrmt.jobs.models.loading import save_merged  # imports torch

    if not is_intact(checkpoint):
        raise InputError(f"{checkpoint} is damaged or gone")
    save_merged(base, checkpoint, folder)
    copy_text_files(base, checkpoint, folder)


def copy_text_files(base: BaseModel, checkpoint: Path, folder: Path) -> None:
    for source in (replace(base, text_folder=checkpoint).tokenizer_folder, checkpoint):
        for path in (path for pattern in _TEXT_FILES for path in source.glob(pattern)):
            shutil.copyfile(path, folder / path.name)
    if not BaseModel(folder.name, folder).config.get("model_type"):
        _name_tokenizer_class(base, folder)


def _name_tokenizer_class(base: BaseModel, folder: Path) -> None:
    """M2M-100's tokenizer files name no class, and transformers cannot infer one without the model's config.json."""
    path = folder / "tokenizer_config.json"
    settings = files.read_json(path) if path.exists() else {}
    if "tokenizer_class" not in settings and base.config.get("model_type") in FAMILIES:
        from transformers import AutoTokenizer  # slow to import

        tokenizer = AutoTokenizer.from_pretrained(base.folder)
        files.write_json(path, settings | {"tokenizer_class": type(tokenizer).__name__})
