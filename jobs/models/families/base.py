"""What every model family tells the rest of the product, whether it reads text or sound."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from lrmt.jobs.core.errors import InputError, suggest
from lrmt.jobs.models.model_files import ModelFiles
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.recipes.models import Lora
from lrmt.jobs.runtime.model_shape import LayerRole, LinearShape, ModelShape

_TOKENIZER_FILES = ("tokenizer.json", "*.model", "*.spm")


class Family(ABC):
    """The knowledge of one kind of model. An instance answers for the model whose files it was given.

    A parameter named `model` is that model as transformers has loaded it.
    """

    # The value of `model_type` in config.json.
    model_type: ClassVar[str]
    # The names of the linear layers that LoRA may adapt, with what each one does.
    linear_layers: ClassVar[Mapping[str, LayerRole]]
    default_lora_targets: ClassVar[Sequence[str]] = ("q_proj", "v_proj")
    peft_task_type: ClassVar[str | None] = None
    overflows_in_fp16: ClassVar[bool] = False
    # The formats of `export`, each with the library that loads it. None means that only lrmt-jobs does.
    export_formats: ClassVar[Mapping[str, str | None]]
    # The hub's name for what the model does.
    pipeline_tag: ClassVar[str]

    def __init__(self, files: ModelFiles) -> None:
        self.files = files

    @classmethod
    def recognises(cls, files: ModelFiles) -> bool:
        """Says whether a model is of this family. Families that share a `model_type` override this."""
        return files.config.get("model_type") == cls.model_type

    @classmethod
    def has_tokenizer(cls, files: ModelFiles) -> bool:
        """Says whether a model has all the tokenizer files that it needs."""
        return any(any(files.folder.glob(pattern)) for pattern in _TOKENIZER_FILES)

    @property
    @abstractmethod
    def transformers_class(self) -> str:
        """The name of the class in transformers whose `from_pretrained` opens the model."""

    @property
    @abstractmethod
    def shape(self) -> ModelShape:
        """The model's sizes, read from its config.json."""

    def mend_missing_weights(self, model: Any, folder: Path, missing: set[str]) -> set[str]:
        """Takes the names of the weights that transformers missed in `folder`, and returns those that are a fault."""
        return missing

    def check_precision(self, precision: str) -> None:
        """Raises InputError if the model cannot be trained in the precision that a recipe asks for."""
        if precision == "fp16" and self.overflows_in_fp16:
            raise InputError("training.precision: this model overflows in fp16; use auto, bf16 or fp32")

    def lora_targets(self, adapter: Lora) -> list[str]:
        """Returns the names of the layers to adapt. Raises InputError for a name that the model does not have."""
        if adapter.targets == ["all-linear"]:
            return list(self.linear_layers)
        for target in adapter.targets or ():
            if target not in self.linear_layers:
                hint = suggest(target, [*self.linear_layers, "all-linear"])
                raise InputError(f"model.adapter.targets: this model has no layer '{target}'. {hint}")
        return adapter.targets or list(self.default_lora_targets)

    def lora_shapes(self, adapter: Lora) -> list[LinearShape]:
        """Returns the number and size of the adapted layers, for each of the adapter's targets."""
        return [self.shape.linear_shape(self.linear_layers[name]) for name in self.lora_targets(adapter)]

    def check_export_format(self, name: str) -> None:
        """Raises InputError unless the model can be exported in this format."""
        if name not in self.export_formats:
            raise InputError(f"this model exports only as {' or '.join(self.export_formats)}")

    @abstractmethod
    def purpose(self, directions: Sequence[Direction]) -> str:
        """Returns the words with which a model card says what a model that was trained in `directions` does."""
