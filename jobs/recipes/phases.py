"""A recipe's phases."""

from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, ValidatorFunctionWrapHandler, model_validator

from lrmt.jobs.recipes.directions import Directions
from lrmt.jobs.recipes.fields import (
    CountOrShare,
    Fraction,
    Name,
    Numeric,
    PositiveCount,
    PositiveNumber,
    Section,
    explained,
)

# The keys of each group say the same thing in different units, so a phase has exactly one of them.
RIVAL_KEYS = [("steps", "epochs"), ("batch_size", "batch_tokens", "batch_seconds")]


class Share(Section):
    """One corpus's part in a phase."""

    weight: PositiveNumber = 1.0
    directions: Directions | None = None  # Without this, the phase's directions apply.

    @model_validator(mode="wrap")
    @classmethod
    def _read_bare_weight(cls, given: Any, check: ValidatorFunctionWrapHandler) -> Any:
        return check(given if isinstance(given, dict | Share) else {"weight": given})


def with_default_sizes(phase: dict[str, Any], **defaults: int) -> dict[str, Any]:
    """Returns the phase with each default added, unless it already has that key or a rival of it."""
    filled = dict(phase)
    for rivals in RIVAL_KEYS:
        if all(phase.get(key) is None for key in rivals):
            filled |= {key: size for key, size in defaults.items() if key in rivals}
    return filled


def with_phase_defaults(
    document: dict[str, Any], fill_in: Callable[[dict[str, Any]], dict[str, Any]]
) -> dict[str, Any]:
    """Returns a recipe's document with `fill_in` applied to each well-formed phase."""
    phases = document.get("phases")
    if not isinstance(phases, list):
        return document
    return document | {"phases": [fill_in(phase) if isinstance(phase, dict) else phase for phase in phases]}


class Augmentation(Section):
    """Random changes to the training pairs."""

    invented_words: Fraction = 0.0  # So many are put into both sides, for each word of the source.
    joined_pairs: Fraction = 0.0  # This share of the pairs is joined to the end of another.

    @model_validator(mode="before")
    @classmethod
    def _read_no(cls, given: Any) -> Any:
        return {} if given in (False, None, "none") else given

    @property
    def is_on(self) -> bool:
        return bool(self.invented_words or self.joined_pairs)


def _form_of_mix(given: Any) -> str:
    if isinstance(given, dict):
        return "[keys]"
    return "[list]" if isinstance(given, list) else "[name]"


class Phase(Section):
    """One stretch of training, with its own data, optimizer and learning-rate schedule."""

    name: Name
    corpus: Annotated[
        Annotated[Name, Tag("[name]")]
        | Annotated[list[Name], Field(min_length=1), Tag("[list]")]
        | Annotated[dict[Name, Share], Field(min_length=1), Tag("[keys]")],
        Discriminator(_form_of_mix),
    ]
    # In a list, each corpus's share goes by its size to the power of one over this.
    temperature: Annotated[PositiveNumber, Field(ge=1)] = 1.0
    directions: Directions = "forward"
    steps: PositiveCount | None = None
    epochs: PositiveNumber | None = None
    batch_size: PositiveCount | None = None
    batch_tokens: PositiveCount | None = None
    batch_seconds: PositiveNumber | None = None
    optimizer: Literal["adamw", "muon"] = "adamw"
    betas: tuple[Fraction, Fraction] = (0.9, 0.999)
    learning_rate: PositiveNumber = 2e-4
    schedule: Literal["cosine", "linear", "inverse-sqrt", "constant"] = "cosine"
    warmup: CountOrShare = 0.05
    label_smoothing: Fraction = 0.0
    weight_decay: Fraction = 0.01
    clip_norm: PositiveNumber = 1.0
    checkpoint_every: Annotated[PositiveCount | Literal["epoch"], explained("a number of steps, or epoch")] = 500
    patience: PositiveCount | None = None
    average: Annotated[PositiveCount, Field(le=20)] = 1
    augment: Augmentation = Augmentation()
    # The trained model is still used if its dev score is up to this many points worse than the starting model's.
    tolerance: Annotated[float, Field(ge=0, le=100), Numeric] = 0.0

    @model_validator(mode="before")
    @classmethod
    def _default_sizes(cls, given: Any) -> Any:
        return with_default_sizes(given, epochs=3, batch_size=16) if isinstance(given, dict) else given

    @model_validator(mode="after")
    def _one_of_each_size(self) -> Self:
        for rivals in RIVAL_KEYS:
            given = [key for key in rivals if getattr(self, key)]
            if len(given) > 1:
                raise ValueError(f"give {given[0]} or {given[1]}, not both")
        return self

    @model_validator(mode="after")
    def _list_is_sound(self) -> Self:
        if self.is_union and len(self.mix) < len(self.corpus):
            raise ValueError("a corpus is listed twice; to see more of it, give each corpus a weight")
        if self.temperature != 1 and isinstance(self.corpus, dict):
            raise ValueError("give weights or a temperature, not both")
        return self

    @property
    def is_union(self) -> bool:
        """Whether the corpora are a list, in which their sizes decide their shares."""
        return isinstance(self.corpus, list)

    @property
    def mix(self) -> dict[str, Share]:
        """The phase's corpora by name, the heaviest first, each with its directions filled in."""
        given = [self.corpus] if isinstance(self.corpus, str) else self.corpus
        if isinstance(given, list):
            given = dict.fromkeys(given, Share())
        return {
            name: Share(weight=share.weight, directions=share.directions or self.directions)
            for name, share in sorted(given.items(), key=lambda item: -item[1].weight)
        }

    @property
    def lead(self) -> str:
        """The heaviest corpus, or the first of a list."""
        return next(iter(self.mix))
