"""The model that a run starts from, and finding its files on disk, on the hub or in another run, without torch."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self

from lrmt.jobs.core import files
from lrmt.jobs.core.checksums import is_intact
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.models import families
from lrmt.jobs.models.families.base import Family
from lrmt.jobs.models.families.speech_base import SpeechFamily
from lrmt.jobs.models.families.text_base import TextFamily
from lrmt.jobs.models.model_files import DESCRIPTION_FILES, ModelFiles, missing_weights
from lrmt.jobs.recipes.models import Model, Parent
from lrmt.jobs.runtime.model_shape import ModelShape
from lrmt.jobs.tokenizers.text_tokenizer import PretrainedTokenizer

SCRATCH_NAME = "scratch"
_LOCAL_COPY_HINT = "To use a local copy, give the folder that holds its config.json: --set model.base=FOLDER"


class BaseModel(ModelFiles):
    """A model's files together with its family. A model from scratch is one too, but has no weights yet."""

    @classmethod
    def from_scratch(cls, folder: Path) -> Self:
        """Returns the model whose configuration and tokenizer `prepare` has written to `folder`."""
        return cls(SCRATCH_NAME, folder, text_folder=folder)

    @property
    def is_pretrained(self) -> bool:
        """Whether training starts from stored weights. If not, it starts from random ones."""
        # A hub model always has a commit, and a folder's name is its whole path, so neither is mistaken for it.
        return self.name != SCRATCH_NAME or self.commit is not None

    @cached_property
    def family(self) -> Family:
        """The model's family, whichever task it serves. Raises InputError if the model is not supported."""
        return families.find_family(self) or self.text_family

    @cached_property
    def text_family(self) -> TextFamily:
        return families.text_family(self)

    @cached_property
    def speech_family(self) -> SpeechFamily:
        return families.speech_family(self)

    @property
    def shape(self) -> ModelShape:
        return self.family.shape

    @property
    def download_bytes(self) -> int:
        """An estimate of what is still to be downloaded, which takes the weights to be in fp32."""
        if self.weight_files or not self.is_pretrained:
            return 0
        return 4 * self.shape.weights

    def open_tokenizer(self, stand_ins: Mapping[str, str] | None = None) -> PretrainedTokenizer:
        """Returns a translation model's tokenizer, which prompts the model as its family does.

        `stand_ins` maps a language code that the tokenizer lacks to the code to use in its place.
        """
        added_ids = self.additions.ids if self.additions else range(0)
        return PretrainedTokenizer(self.tokenizer_folder, self.text_family.prompts.template, stand_ins, added_ids)


def find_base_model(model: Model, with_weights: bool, on_bytes: Callable[[int], None] = lambda _: None) -> BaseModel:
    """Returns the pretrained model that a recipe names. Its weights are fetched only if `with_weights` is set.

    `on_bytes` is called several times a second during a download. It may raise to stop it, and nothing is lost.
    """
    if model.parent:
        return _from_run(model.parent, with_weights, on_bytes)
    assert model.base, "a model from scratch has no files until `prepare` describes it"
    if model.is_local_folder:
        return _from_folder(model.base)
    return _from_hub(model.base, model.revision, with_weights, on_bytes)


def merged_folder(parent: Parent) -> Path:
    """Returns where a run's checkpoint is kept as a whole model. The runs that build on it share that one copy."""
    checkpoint = Path(parent.checkpoint)
    return checkpoint.with_name(f"merged-{checkpoint.name}")


def _from_folder(name: str) -> BaseModel:
    base = BaseModel(name, Path(name))
    if not base.config:
        raise InputError(f"model.base: {name} is not a folder with config.json and weights. {_LOCAL_COPY_HINT}")
    if missing := missing_weights(base.folder):
        raise InputError(f"model.base: {name} lacks {', '.join(missing)}; copy the model's weights into it again")
    if not _has_tokenizer(base):
        raise InputError(f"model.base: {name} has no tokenizer; copy the model's tokenizer files into it")
    return base


def _from_hub(name: str, revision: str | None, with_weights: bool, on_bytes: Callable[[int], None]) -> BaseModel:
    from lrmt.jobs.models.hub_download import HubError, download_model  # The hub's client is slow to import.

    try:
        folder = download_model(name, revision, DESCRIPTION_FILES, with_weights, on_bytes)
    except HubError as error:
        raise InputError(f"model.base: cannot get {name} from the hub: {error}\n{_LOCAL_COPY_HINT}") from None
    base = BaseModel(name, folder, commit=folder.name)
    if not base.config:
        raise InputError(f"model.base: {name} has no PyTorch model on the hub. {_LOCAL_COPY_HINT}")
    missing = missing_weights(folder)
    if not _has_tokenizer(base):
        missing.append("its tokenizer")
    if with_weights and missing:
        raise InputError(
            f"model.base: {name} lacks {', '.join(missing)}. "
            f"Either the hub cannot be reached, or the model is incomplete there.\n{_LOCAL_COPY_HINT}"
        )
    return base


def _has_tokenizer(base: BaseModel) -> bool:
    """A model of no known family gets the general check here. It is refused later, when its task is known."""
    return (families.find_family(base) or Family).has_tokenizer(base)


def _from_run(parent: Parent, with_weights: bool, on_bytes: Callable[[int], None]) -> BaseModel:
    checkpoint = Path(parent.checkpoint)
    merged = merged_folder(parent)
    if merged.exists():
        return BaseModel(str(merged), merged)
    if parent.model.scratch:
        # That run has no base to merge into, and its checkpoint is a whole model already.
        if with_weights and not is_intact(checkpoint):
            raise InputError(f"{checkpoint} is damaged or gone")
        return BaseModel(parent.checkpoint, checkpoint)
    base = find_base_model(parent.model, with_weights, on_bytes)
    if not with_weights:
        return replace(base, text_folder=checkpoint)  # This is enough to check languages and to forecast.

    from lrmt.jobs.models.merging import write_merged  # It imports torch.

    with files.atomically(merged) as draft:
        write_merged(base, checkpoint, draft)
    return BaseModel(str(merged), merged)
