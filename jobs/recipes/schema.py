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
RIVAL_KEYS = [("steps", "epochs"), ("batch_size", "batch_tokens", "batch_seconds")]  # a phase has one of each
RUN_PREFIX = "run:"
# What a phase's keys default to when the model starts from random weights. docs/performance.md has the trials.
SCRATCH_PHASE = {
    "optimizer": "muon",
    "schedule": "linear",
    "betas": (0.9, 0.98),
    "weight_decay": 0.1,
    "label_smoothing": 0.1,
    "average": 5,
    "checkpoint_every": 200,
}
_SPEECH_PHASE = {"learning_rate": 3e-4, "warmup": 0.1, "checkpoint_every": "epoch"}
_HEAD_RATE = 3e-3  # a lone linear layer needs more than adapters do, and a weak baseline would flatter them
_SCRATCH_RATES = {"muon": 3e-3, "adamw": 7e-4}
_SCRATCH_EPOCHS = 40
_SCRATCH_BATCH_TOKENS = 6000


def _refuse_yes_and_no(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("give a number")
    return value


def _is_scratch(model: Any) -> bool:
    scratch = model.get("scratch") if isinstance(model, dict) else getattr(model, "scratch", None)
    return scratch is not None and scratch is not False


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _explained(wanted: str) -> WrapValidator:
    """One message, where pydantic would give one for each type of a union."""

    def validate(given: Any, check: ValidatorFunctionWrapHandler) -> Any:
        try:
            return check(given)
        except ValidationError:
            raise ValueError(f"give {wanted}") from None

    return WrapValidator(validate)


Numeric = BeforeValidator(_refuse_yes_and_no)
Count = Annotated[int, Field(ge=0), Numeric]
PositiveCount = Annotated[int, Field(gt=0), Numeric]
PositiveNumber = Annotated[float, Field(gt=0), Numeric]
Fraction = Annotated[float, Field(ge=0, lt=1), Numeric]
CountOrShare = Annotated[Count | Fraction, _explained("a whole number, or a share below 1 such as 0.1")]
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


class Bottleneck(Section):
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
    dropout: Fraction = 0.25
    attention_dropout: Fraction = 0.0
    norm: Literal["pre", "post"] = "pre"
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
    adapter: Adapter | None = Lora()
    max_tokens: int = Field(default=128, ge=8, le=512)
    add_characters: bool = True
    new_languages: dict[Name, Name] = {}  # a code that the model lacks, and the related one that it starts from
    parent: Parent | None = None
    # For speech. `submit` settles the last two from the base model.
    max_seconds: Annotated[PositiveNumber, Field(ge=1, le=120)] = 30
    proxy_language: str | None = None
    baseline: Literal["base", "head"] | None = None

    @property
    def lora(self) -> Lora | None:
        return self.adapter if isinstance(self.adapter, Lora) else None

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
    folder: str | None = None
    speaker: str | Literal[False] | None = None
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
    unsettled = [key for rivals in RIVAL_KEYS if all(phase.get(each) is None for each in rivals) for key in rivals]
    return phase | {key: size for key, size in sizes.items() if key in unsettled}


def _with_scratch_defaults(phase: dict[str, Any]) -> dict[str, Any]:
    phase = SCRATCH_PHASE | _unless_rival_given(phase, epochs=_SCRATCH_EPOCHS, batch_tokens=_SCRATCH_BATCH_TOKENS)
    return {"learning_rate": _SCRATCH_RATES["muon" if phase["optimizer"] == "muon" else "adamw"]} | phase


def _with_speech_defaults(phase: dict[str, Any]) -> dict[str, Any]:
    return _SPEECH_PHASE | _unless_rival_given(phase, epochs=10, batch_size=4)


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
    batch_seconds: PositiveNumber | None = None
    optimizer: Literal["adamw", "muon"] = "adamw"
    betas: tuple[Fraction, Fraction] = (0.9, 0.999)
    learning_rate: PositiveNumber = 2e-4
    schedule: Literal["cosine", "linear", "inverse-sqrt", "constant"] = "cosine"
    warmup: CountOrShare = 0.05
    label_smoothing: Fraction = 0.0
    weight_decay: Fraction = 0.01
    clip_norm: PositiveNumber = 1.0
    checkpoint_every: Annotated[PositiveCount | Literal["epoch"], _explained("a number of steps, or epoch")] = 500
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


class Training(Section):
    precision: Literal["auto", "bf16", "fp16", "fp32"] = "auto"
    softmax: Literal["sampled", "exact"] = "sampled"
    masking: Fraction = 0.05  # of speech's frames
    feature_cache: ByteSize = ByteSize(2 << 30)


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
    task: Literal["translation", "speech"] = "translation"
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
        is_speech, model = given.get("task") == "speech", given.get("model")
        if (is_speech or _is_scratch(model)) and isinstance(phases := given.get("phases"), list):
            filled = _with_speech_defaults if is_speech else _with_scratch_defaults
            given = given | {"phases": [filled(phase) if isinstance(phase, dict) else phase for phase in phases]}
        if is_speech and isinstance(model, dict):
            adapter = model.get("adapter", {})
            given = given | {
                "model": model | {"adapter": {"kind": "bottleneck"} | adapter} if isinstance(adapter, dict) else model
            }
        if is_speech and isinstance(language := given.get("languages"), str):
            given = given | {"languages": {"source": language, "target": language}}
        if isinstance(given.get("probes"), list | str) and isinstance(languages := given.get("languages"), dict):
            given = given | {"probes": {str(languages.get("source")): given["probes"]} if given["probes"] else {}}
        return given

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        for key, problem in self._speech_faults() if self.task == "speech" else self._translation_faults():
            if problem:
                raise ValueError(f"{key}, with task {self.task}")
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

    def _translation_faults(self) -> list[tuple[str, object]]:
        model, corpora = self.model, self.corpora.values()
        return [
            ("languages: source and target must differ", self.languages.source == self.languages.target),
            ("model.adapter: use lora or none", isinstance(model.adapter, Bottleneck)),
            ("model: proxy_language and baseline mean nothing", model.proxy_language or model.baseline),
            ("corpora: folder and speaker mean nothing", any(each.folder or each.speaker for each in corpora)),
            ("phases: use batch_size or batch_tokens", any(phase.batch_seconds for phase in self.phases)),
        ]

    def _speech_faults(self) -> list[tuple[str, object]]:
        model, phases = self.model, self.phases
        return [
            ("languages: give one language", self.languages.source != self.languages.target),
            ("model.base: give a hub id or a folder", not model.base or model.base.startswith(RUN_PREFIX)),
            ("model.adapter: use bottleneck or lora", not model.adapter),
            (
                "model: quantization and new_languages are not offered",
                model.quantization != "none" or model.new_languages,
            ),
            ("corpora: score and top are not offered", any(each.top for each in self.corpora.values())),
            ("probes: they are the first dev clips", self.probes),
            ("phases: use batch_size or batch_seconds", any(phase.batch_tokens for phase in phases)),
            ("phases: label_smoothing is not offered", any(phase.label_smoothing for phase in phases)),
            ("phases: there is one direction", any(direction.swapped for direction in self.directions(*phases))),
            (
                "phases: batch_seconds must hold model.max_seconds for each corpus",
                any(0 < (phase.batch_seconds or 0) < model.max_seconds * len(phase.mix) for phase in phases),
            ),
        ]

    @property
    def phases_to_train(self) -> list[Phase]:
        """A speech model that cannot transcribe gets its baseline from a head trained on the last phase's data."""
        head = {"name": BASELINE, "learning_rate": _HEAD_RATE, "optimizer": "adamw"}
        return [self.phases[-1].model_copy(update=head)] * (self.model.baseline == "head") + self.phases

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
