"""A recipe's `model` section."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, field_validator, model_validator

from lrmt.jobs.recipes.decoding import Decoding
from lrmt.jobs.recipes.fields import Fraction, Name, PositiveCount, PositiveNumber, Section, Words

# A recipe names an earlier run by this prefix and the run's id.
RUN_PREFIX = "run:"


def is_scratch(model: Any) -> bool:
    """Returns whether a `model` section, checked or not, asks for random weights. An empty `scratch` section does."""
    scratch = model.get("scratch") if isinstance(model, dict) else getattr(model, "scratch", None)
    return scratch is not None and scratch is not False


class Lora(Section):
    """Low-rank matrices that are trained beside some of the frozen model's linear layers."""

    kind: Literal["lora"] = "lora"
    rank: PositiveCount = 16
    alpha: PositiveCount = 32
    dropout: Fraction = 0.05
    targets: Words | None = None


class Bottleneck(Section):
    """Small trained layers that follow each of the frozen model's feed-forward blocks."""

    kind: Literal["bottleneck"] = "bottleneck"
    reduction: PositiveCount = 16
    dropout: Fraction = 0.1


def _adapter_kind(given: Any) -> str:
    kind = given.get("kind") if isinstance(given, dict) else getattr(given, "kind", None)
    return "[bottleneck]" if kind == "bottleneck" else "[keys]"


Adapter = Annotated[
    Annotated[Lora, Tag("[keys]")] | Annotated[Bottleneck, Tag("[bottleneck]")], Discriminator(_adapter_kind)
]


class Scratch(Section):
    """The shape of a model that starts from random weights."""

    encoder_layers: Annotated[PositiveCount, Field(le=48)] = 3
    decoder_layers: Annotated[PositiveCount, Field(le=48)] = 2
    width: Annotated[PositiveCount, Field(le=4096, multiple_of=8)] = 256
    heads: PositiveCount = 4
    feed_forward: Annotated[PositiveCount, Field(le=16384)] = 1024
    dropout: Fraction = 0.2
    attention_dropout: Fraction = 0.0
    norm: Literal["pre", "post"] = "post"
    vocabulary: Literal["joint", "separate"] = "joint"
    pieces: Annotated[PositiveCount, Field(ge=300, le=256_000)] = 5000
    tied: bool = True

    @model_validator(mode="before")
    @classmethod
    def _separate_tables_by_default(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("vocabulary") == "separate":
            return {"tied": False} | given
        return given

    @model_validator(mode="after")
    def _loads_in_transformers(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"a width of {self.width} cannot be shared evenly among {self.heads} heads")
        if (self.norm, self.vocabulary, self.tied) == ("pre", "separate", True):
            raise ValueError("transformers has no pre-norm class that ties separate vocabularies; set tied to false")
        return self


class Parent(Section):
    """What `run:ID` stood for when the run that names it was submitted."""

    run: str
    model: "Model"
    checkpoint: str
    # A hash of that checkpoint's files.
    checksum: str | None = None
    # For a run that translates text, this is how it decodes. Runs that were stored without it use their own settings.
    decoding: Decoding | None = None
    # This marks a run that only scores its base model. `checkpoint` is then its `text` folder, which has no weights.
    is_base_model: bool = False
    # Recipes that were stored before version 0.4 have this key. Nothing reads it.
    training_files: list[str] = []

    @property
    def folder(self) -> Path:
        """The folder of that run, whose checkpoints lie in phases/NAME."""
        return Path(self.checkpoint).parents[0 if self.is_base_model else 2]


class Model(Section):
    """What a run starts from, and which of its weights are trained."""

    base: Annotated[str, Field(min_length=1)] | None = None
    scratch: Scratch | None = None
    revision: str | None = None
    quantization: Literal["none", "nf4"] = "none"
    adapter: Adapter | None = Lora()
    max_tokens: int = Field(default=128, ge=8, le=512)
    add_characters: bool = True
    # Each code that the model lacks, with the related language that its tag starts from.
    new_languages: dict[Name, Name] = {}
    parent: Parent | None = None
    # These are the run whose translations a model from scratch learns from, and what that stood for at `submit`.
    teacher: str | None = None
    translator: Parent | None = None
    # These three are for speech. `submit` settles the last two from the base model.
    max_seconds: Annotated[PositiveNumber, Field(ge=1, le=120)] = 30
    proxy_language: str | None = None
    baseline: Literal["base", "head"] | None = None

    @property
    def lora(self) -> Lora | None:
        return self.adapter if isinstance(self.adapter, Lora) else None

    @property
    def is_local_folder(self) -> bool:
        """Whether `base` is a folder of this machine. Loading a recipe makes such a path absolute."""
        return self.base is not None and Path(self.base).is_absolute()

    @property
    def ancestors(self) -> list[Parent]:
        """The runs that this model builds on, the nearest first."""
        return [self.parent, *self.parent.model.ancestors] if self.parent else []

    @property
    def forerunners(self) -> list[Parent]:
        """The runs that this model builds on or was taught by, and theirs in turn, the nearest first."""
        earlier = self.parent or self.translator
        return [earlier, *earlier.model.forerunners] if earlier else []

    @model_validator(mode="before")
    @classmethod
    def _no_adapter_from_scratch(cls, given: Any) -> Any:
        return {"adapter": None} | given if is_scratch(given) else given

    @field_validator("scratch", mode="before")
    @classmethod
    def _read_yes_and_no(cls, given: Any) -> Any:
        if isinstance(given, bool):
            return {} if given else None
        return given

    @field_validator("adapter", mode="before")
    @classmethod
    def _read_bare_kind(cls, given: Any) -> Any:
        if given == "none":
            return None
        return {"kind": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _settings_fit_together(self) -> Self:
        if (self.base is None) == (self.scratch is None):
            raise ValueError("give either `base`, a pretrained model, or `scratch: true` to start from random weights")
        if self.scratch and (self.adapter or self.quantization != "none" or self.new_languages or self.revision):
            raise ValueError("adapter, quantization, new_languages and revision need a base; remove them, or `scratch`")
        if self.teacher is not None and not (self.scratch and self.teacher.startswith(RUN_PREFIX)):
            raise ValueError(f"a `teacher` is for a model from scratch, and is given as {RUN_PREFIX}ID")
        if self.adapter is None and self.quantization != "none":
            raise ValueError("4-bit weights cannot be trained; keep the adapter or set quantization to none")
        return self
