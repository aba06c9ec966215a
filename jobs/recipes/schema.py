"""What a recipe may say. docs/recipes.md describes each key."""

from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import ByteSize, Field, Tag, field_validator, model_validator

from lrmt.jobs.core.errors import suggest
from lrmt.jobs.recipes.corpora import Corpus, Orthography
from lrmt.jobs.recipes.fields import NAME_OR_KEYS, Count, Fraction, Name, PositiveCount, Section, Words
from lrmt.jobs.recipes.models import Bottleneck, Model, is_scratch
from lrmt.jobs.recipes.phases import HEAD_RATE, Phase, with_scratch_defaults, with_speech_defaults
from lrmt.jobs.scoring.names import Tokenizer

BASELINE = "baseline"
RUN_PREFIX = "run:"


class Direction(NamedTuple):
    source: str
    target: str
    swapped: bool  # true when it runs from the corpus's second column to its first

    @property
    def name(self) -> str:
        return f"{self.source}-{self.target}"


class Languages(Section):
    source: Name
    target: Name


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
    tokenizer: Tokenizer = "13a"


class EvaluationRequest(Section):
    """What to score, for `evaluate RUN` or a schedule."""

    checkpoint: Literal["auto", "newest", "best"] = "auto"  # auto is best, but newest while a phase is in training
    tokenizer: Tokenizer | None = None  # by default the run's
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
        Name, Annotated[Annotated[str, Tag("[name]")] | Annotated[Orthography, Tag("[keys]")], NAME_OR_KEYS]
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
        if (is_speech or is_scratch(model)) and isinstance(phases := given.get("phases"), list):
            filled = with_speech_defaults if is_speech else with_scratch_defaults
            given = given | {"phases": [filled(phase) if isinstance(phase, dict) else phase for phase in phases]}
        if is_speech and isinstance(model, dict):
            adapter = model.get("adapter", {})
            given = given | {
                "model": model | {"adapter": {"kind": "bottleneck"} | adapter} if isinstance(adapter, dict) else model
            }
        if is_speech and isinstance(decoding := given.get("decoding", {}), dict):
            given = given | {"decoding": {"beams": 1} | decoding}  # beams favour a lightly trained Whisper's loops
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
        head = {"name": BASELINE, "learning_rate": HEAD_RATE, "optimizer": "adamw"}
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
