"""What a recipe may say. docs/recipes.md describes each key."""

from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
    model_validator,
)

from lrmt.jobs.errors import suggest

BASELINE = "baseline"
RIVAL_KEYS = {"steps": "epochs", "epochs": "steps", "batch_size": "batch_tokens", "batch_tokens": "batch_size"}
RUN_PREFIX = "run:"
# What a phase's keys default to when the model starts from random weights. docs/performance.md has the trials.
SCRATCH_PHASE = {
    "optimizer": "muon",
    "schedule": "linear",
    "betas": (0.9, 0.98),
    "weight_decay": 0.1,
    "label_smoothing": 0.1,
    "average": 3,
    "checkpoint_every": 250,
}
_SCRATCH_RATES = {"muon": 4e-3, "adamw": 7e-4}
_SCRATCH_EPOCHS = 15
_SCRATCH_BATCH_TOKENS = 4000


def _refuse_yes_and_no(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("give a number")
    return value


def _is_scratch(model: Any) -> bool:
    scratch = model.get("scratch") if isinstance(model, dict) else getattr(model, "scratch", None)
    return scratch is not None and scratch is not False


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _explain_count_or_share(given: Any, check: ValidatorFunctionWrapHandler) -> Any:
    try:
        return check(given)
    except ValidationError:
        raise ValueError("give a whole number, or a share below 1 such as 0.1") from None


Numeric = BeforeValidator(_refuse_yes_and_no)
Count = Annotated[int, Field(ge=0), Numeric]
PositiveCount = Annotated[int, Field(gt=0), Numeric]
PositiveNumber = Annotated[float, Field(gt=0), Numeric]
Fraction = Annotated[float, Field(ge=0, lt=1), Numeric]
CountOrShare = Annotated[Count | Fraction, WrapValidator(_explain_count_or_share)]
Words = Annotated[list[str], BeforeValidator(_as_list), Field(min_length=1)]
# Names become parts of file names and of --set paths.
Name = Annotated[str, Field(pattern=r"^\w[\w-]*$", max_length=60)]
Character = Annotated[str, Field(pattern=r"^\S$")]
Rank = Annotated[int, Field(ge=0, lt=2**64)]
Directions = Literal["forward", "backward", "both"]
# Chooses between a name and keys with values by what was given, so that an error speaks of that one alone.
_NAME_OR_KEYS = Discriminator(lambda given: "[keys]" if isinstance(given, dict | BaseModel) else "[name]")


class Direction(NamedTuple):
    source: str
    target: str
    swapped: bool  # true when it runs from the corpus's second column to its first

    @property
    def name(self) -> str:
        return f"{self.source}-{self.target}"


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given if isinstance(given, dict) else ():
            if key not in known:
                raise ValueError(f"unknown key '{key}'. {suggest(str(key), known)}")
        return given


class Languages(Section):
    source: Name
    target: Name


class Lora(Section):
    kind: Literal["lora"] = "lora"
    rank: PositiveCount = 16
    alpha: PositiveCount = 32
    dropout: Fraction = 0.05
    targets: Words | None = None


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
        return {"tied": False} | given if isinstance(given, dict) and given.get("vocabulary") == "separate" else given

    @model_validator(mode="after")
    def _loads_in_transformers(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"a width of {self.width} cannot be shared evenly among {self.heads} heads")
        if (self.norm, self.vocabulary, self.tied) == ("pre", "separate", True):
            raise ValueError("transformers has no pre-norm class that ties separate vocabularies; set tied to false")
        return self


class Parent(Section):
    """What `base: run:ID` stood for when the run was submitted."""

    run: str
    model: "Model"
    checkpoint: str
    training_files: list[str]


class Model(Section):
    base: Annotated[str, Field(min_length=1)] | None = None
    scratch: Scratch | None = None
    revision: str | None = None
    quantization: Literal["none", "nf4"] = "none"
    adapter: Lora | None = Lora()
    max_tokens: int = Field(default=128, ge=8, le=512)
    add_characters: bool = True
    new_languages: dict[Name, Name] = {}  # a code that the model lacks, and the related one that it starts from
    parent: Parent | None = None

    @property
    def ancestors(self) -> list[Parent]:
        return [self.parent, *self.parent.model.ancestors] if self.parent else []

    @model_validator(mode="before")
    @classmethod
    def _no_adapter_from_scratch(cls, given: Any) -> Any:
        return {"adapter": None} | given if _is_scratch(given) else given

    @field_validator("scratch", mode="before")
    @classmethod
    def _read_yes_and_no(cls, given: Any) -> Any:
        return ({} if given else None) if isinstance(given, bool) else given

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
        if self.adapter is None and self.quantization != "none":
            raise ValueError("4-bit weights cannot be trained; keep the adapter or set quantization to none")
        return self


class Holdout(Section):
    dev: CountOrShare = 0
    test: CountOrShare = 0
    seed: Count | None = None
    group: str | None = None
    cutoffs: tuple[Rank, Rank] | None = None

    @property
    def sizes(self) -> tuple[float, float]:
        return self.dev, self.test


class Cleaning(Section):
    keyboard: bool = False
    duplicates: bool = True
    untranslated: bool = True
    wrong_script: bool = True
    min_characters: PositiveCount = 1
    max_characters: PositiveCount = 2000
    max_ratio: Annotated[float, Field(gt=1), Numeric] | None = 3.0


class Corpus(Section):
    locations: Words = Field(alias="from", max_length=4)
    columns: Annotated[list[str], Field(min_length=2, max_length=2)] | None = None
    header: bool | None = None
    quoted: bool | None = None
    sheet: str | None = None
    encoding: str = "utf-8"
    config: str | None = None
    split: str = "train"
    revision: str | None = None
    limit: PositiveCount | None = None
    score: str | None = None
    top: PositiveCount | None = None
    role: Literal["train", "dev", "test"] = "train"
    holdout: Holdout = Holdout()
    clean: Cleaning = Cleaning()

    @model_validator(mode="after")
    def _settings_fit_together(self) -> Self:
        if self.role != "train" and (any(self.holdout.sizes) or self.top):
            raise ValueError(f"a corpus with role {self.role} is held out whole; remove its holdout or top")
        if bool(self.top) != bool(self.score):
            raise ValueError("`top` and `score` go together: how many pairs to keep, and the column that ranks them")
        return self


class Orthography(Section):
    look_alikes: dict[Character, Annotated[str, Field(pattern=r"^\S+$")]] = {}
    keyboard: dict[Character, Annotated[str, Field(pattern=r"^\S+$")]] = {}
    keyboard_exceptions: list[str] = []


class Share(Section):
    """One corpus's part in a phase."""

    weight: PositiveNumber = 1.0
    directions: Directions | None = None  # by default the phase's

    @model_validator(mode="wrap")
    @classmethod
    def _read_bare_weight(cls, given: Any, check: ValidatorFunctionWrapHandler) -> Any:
        return check(given if isinstance(given, dict | Share) else {"weight": given})


def _unless_rival_given(phase: dict[str, Any], **sizes: int) -> dict[str, Any]:
    return phase | {key: size for key, size in sizes.items() if phase.get(key) is phase.get(RIVAL_KEYS[key]) is None}


def _with_scratch_defaults(phase: dict[str, Any]) -> dict[str, Any]:
    phase = SCRATCH_PHASE | _unless_rival_given(phase, epochs=_SCRATCH_EPOCHS, batch_tokens=_SCRATCH_BATCH_TOKENS)
    return {"learning_rate": _SCRATCH_RATES["muon" if phase["optimizer"] == "muon" else "adamw"]} | phase


class Phase(Section):
    name: Name
    corpus: Annotated[
        Annotated[Name, Tag("[name]")] | Annotated[dict[Name, Share], Field(min_length=1), Tag("[keys]")], _NAME_OR_KEYS
    ]
    directions: Directions = "forward"
    steps: PositiveCount | None = None
    epochs: PositiveNumber | None = None
    batch_size: PositiveCount | None = None
    batch_tokens: PositiveCount | None = None
    optimizer: Literal["adamw", "muon"] = "adamw"
    betas: tuple[Fraction, Fraction] = (0.9, 0.999)
    learning_rate: PositiveNumber = 2e-4
    schedule: Literal["cosine", "linear", "inverse-sqrt", "constant"] = "cosine"
    warmup: CountOrShare = 0.05
    label_smoothing: Fraction = 0.0
    weight_decay: Fraction = 0.01
    clip_norm: PositiveNumber = 1.0
    checkpoint_every: PositiveCount = 500
    patience: PositiveCount | None = None
    average: Annotated[PositiveCount, Field(le=20)] = 1

    @model_validator(mode="before")
    @classmethod
    def _default_sizes(cls, given: Any) -> Any:
        return _unless_rival_given(given, epochs=3, batch_size=16) if isinstance(given, dict) else given

    @model_validator(mode="after")
    def _one_of_each_size(self) -> Self:
        for key, rival in RIVAL_KEYS.items():
            if getattr(self, key) and getattr(self, rival):
                raise ValueError(f"give {key} or {rival}, not both")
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


class Training(Section):
    precision: Literal["auto", "bf16", "fp16", "fp32"] = "auto"
    softmax: Literal["sampled", "exact"] = "sampled"


class Memory(Section):
    limit: ByteSize | None = None

    @field_validator("limit")
    @classmethod
    def _has_a_unit(cls, limit: int | None) -> int | None:
        if limit is not None and limit < 1 << 20:
            raise ValueError("give a size with its unit, such as 6GiB")
        return limit


class Decoding(Section):
    beams: Annotated[PositiveCount, Field(le=32)] = 4
    dev_beams: Annotated[PositiveCount, Field(le=32)] = 1
    max_tokens: int = Field(default=256, ge=8, le=512)
    softmax: Literal["screened", "exact"] = "screened"


class Scoring(Section):
    tokenizer: Literal["13a", "intl", "char", "zh", "none", "flores200"] = "13a"  # sacreBLEU's, for BLEU


class EvaluationRequest(Section):
    """What to score, for `evaluate RUN` or a schedule."""

    checkpoint: Literal["newest", "best"] = "newest"
    tests: dict[Name, Corpus] = {}  # read afresh each time; with none, the run's own test sets
    languages: Languages | None = None  # of those files, where a recipe's name might later stand for others


class Recipe(Section):
    task: Literal["translation"] = "translation"
    description: str = ""
    languages: Languages
    seed: Annotated[Count, Field(lt=2**32)] = 42
    model: Model
    corpora: dict[Name, Corpus] = Field(min_length=1)
    phases: list[Phase] = Field(min_length=1)
    orthography: dict[
        Name, Annotated[Annotated[str, Tag("[name]")] | Annotated[Orthography, Tag("[keys]")], _NAME_OR_KEYS]
    ] = {}
    training: Training = Training()
    memory: Memory = Memory()
    decoding: Decoding = Decoding()
    scoring: Scoring = Scoring()
    probes: dict[Name, Annotated[Words, Field(max_length=20)]] = {}  # by the language that they are written in

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        if _is_scratch(given.get("model")) and isinstance(phases := given.get("phases"), list):
            given = given | {"phases": [_with_scratch_defaults(p) if isinstance(p, dict) else p for p in phases]}
        if isinstance(given.get("probes"), list | str) and isinstance(languages := given.get("languages"), dict):
            given = given | {"probes": {str(languages.get("source")): given["probes"]} if given["probes"] else {}}
        return given

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        if self.languages.source == self.languages.target:
            raise ValueError("languages: source and target must differ")
        taken = {BASELINE}
        for phase in self.phases:
            if phase.name.casefold() in taken:
                raise ValueError(f"phases: the name '{phase.name}' is taken; choose another")
            taken.add(phase.name.casefold())
            for name in phase.mix:
                if name not in self.corpora:
                    hint = suggest(name, self.corpora)
                    raise ValueError(f"phases.{phase.name}.corpus: there is no corpus '{name}'. {hint}")
                if (role := self.corpora[name].role) != "train":
                    raise ValueError(f"phases.{phase.name}.corpus: '{name}' has role {role}; train on another")
            if phase.batch_tokens and phase.batch_tokens < (least := 2 * self.model.max_tokens * len(phase.mix)):
                raise ValueError(f"phases.{phase.name}.batch_tokens: give at least {least}, to hold the longest pair")
        trained = self.directions(*self.phases)
        if self.model.scratch and self.model.scratch.vocabulary == "separate" and len(trained) > 1:
            raise ValueError("model.scratch.vocabulary: a model for both directions needs a joint vocabulary")
        for code in self.probes.keys() - {direction.source for direction in trained}:
            raise ValueError(f"probes: no phase translates from '{code}'; write {{{trained[0].source}: [SENTENCE]}}")
        codes = [self.languages.source, self.languages.target]
        for key, given in (("orthography", self.orthography), ("model.new_languages", self.model.new_languages)):
            for code in given.keys() - codes:
                raise ValueError(f"{key}: '{code}' is not one of this recipe's languages. {suggest(code, codes)}")
        return self

    @property
    def trained_corpora(self) -> list[str]:
        return list(dict.fromkeys(name for phase in self.phases for name in phase.mix))

    def directions(self, *phases: Phase) -> list[Direction]:
        """The directions that any of these phases trains, forward first."""
        return self.directions_named(*(share.directions for phase in phases for share in phase.mix.values()))

    def directions_named(self, *names: str | None) -> list[Direction]:
        forward = Direction(self.languages.source, self.languages.target, swapped=False)
        backward = Direction(self.languages.target, self.languages.source, swapped=True)
        return [way for name, way in (("forward", forward), ("backward", backward)) if {name, "both"} & set(names)]

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True)
