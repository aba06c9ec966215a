"""A recipe's phases, and their defaults for each kind of model."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, Tag, ValidatorFunctionWrapHandler, model_validator

from lrmt.jobs.recipes.fields import (
    NAME_OR_KEYS,
    CountOrShare,
    Directions,
    Fraction,
    Name,
    PositiveCount,
    PositiveNumber,
    Section,
    explained,
)

RIVAL_KEYS = [("steps", "epochs"), ("batch_size", "batch_tokens", "batch_seconds")]  # a phase has one of each
# What a phase's keys default to when the model starts from random weights. docs/performance.md has the trials.
_SCRATCH_PHASE = {
    "optimizer": "muon",
    "schedule": "linear",
    "betas": (0.9, 0.98),
    "weight_decay": 0.1,
    "label_smoothing": 0.1,
    "average": 3,
    "checkpoint_every": "epoch",
}
_SCRATCH_RATES = {"muon": 4e-3, "adamw": 7e-4}
_SCRATCH_EPOCHS = 15
_SCRATCH_BATCH_TOKENS = 4000
_SPEECH_PHASE = {"learning_rate": 3e-4, "warmup": 0.1, "checkpoint_every": "epoch"}
HEAD_RATE = 3e-3  # a lone linear layer needs more than adapters do, and a weak baseline would flatter them


class Share(Section):
    """One corpus's part in a phase."""

    weight: PositiveNumber = 1.0
    directions: Directions | None = None  # by default the phase's

    @model_validator(mode="wrap")
    @classmethod
    def _read_bare_weight(cls, given: Any, check: ValidatorFunctionWrapHandler) -> Any:
        return check(given if isinstance(given, dict | Share) else {"weight": given})


def _unless_rival_given(phase: dict[str, Any], **sizes: int) -> dict[str, Any]:
    unsettled = [key for rivals in RIVAL_KEYS if all(phase.get(each) is None for each in rivals) for key in rivals]
    return phase | {key: size for key, size in sizes.items() if key in unsettled}


def with_scratch_defaults(phase: dict[str, Any]) -> dict[str, Any]:
    phase = _SCRATCH_PHASE | _unless_rival_given(phase, epochs=_SCRATCH_EPOCHS, batch_tokens=_SCRATCH_BATCH_TOKENS)
    return {"learning_rate": _SCRATCH_RATES["muon" if phase["optimizer"] == "muon" else "adamw"]} | phase


def with_speech_defaults(phase: dict[str, Any]) -> dict[str, Any]:
    return _SPEECH_PHASE | _unless_rival_given(phase, epochs=10, batch_size=4)


class Phase(Section):
    name: Name
    corpus: Annotated[
        Annotated[Name, Tag("[name]")] | Annotated[dict[Name, Share], Field(min_length=1), Tag("[keys]")], NAME_OR_KEYS
    ]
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

    @model_validator(mode="before")
    @classmethod
    def _default_sizes(cls, given: Any) -> Any:
        return _unless_rival_given(given, epochs=3, batch_size=16) if isinstance(given, dict) else given

    @model_validator(mode="after")
    def _one_of_each_size(self) -> Self:
        for rivals in RIVAL_KEYS:
            if len(given := [key for key in rivals if getattr(self, key)]) > 1:
                raise ValueError(f"give {given[0]} or {given[1]}, not both")
        return self

    @property
    def mix(self) -> dict[str, Share]:
        """Heaviest first, each with its directions."""
        given = {self.corpus: Share()} if isinstance(self.corpus, str) else self.corpus
        return {
            name: Share(weight=share.weight, directions=share.directions or self.directions)
            for name, share in sorted(given.items(), key=lambda item: -item[1].weight)
        }

    @property
    def lead(self) -> str:
        """The corpus that epochs count, and whose dev rows choose the best checkpoint."""
        return next(iter(self.mix))
