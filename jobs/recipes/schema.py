"""The keys that every recipe has. docs/recipes.md describes each of them.

Each task has a subclass of `Recipe`, with its own defaults and rules, in translation.py and speech.py. A stored recipe
lists every key whatever its task, so the keys themselves are all declared here.
"""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import ByteSize, Field, Tag, field_validator, model_validator

from lrmt.jobs.core.errors import suggest
from lrmt.jobs.core.names import BASELINE
from lrmt.jobs.recipes.bleu_tokenizers import BleuTokenizer
from lrmt.jobs.recipes.corpora import Corpus, Orthography
from lrmt.jobs.recipes.fields import NAME_OR_KEYS, Count, Fraction, Name, PositiveCount, Section, Words
from lrmt.jobs.recipes.models import Model
from lrmt.jobs.recipes.phases import Phase

# `model.base` names an earlier run by this prefix and the run's id.
RUN_PREFIX = "run:"


class Direction(NamedTuple):
    """The language that a model reads and the language that it writes."""

    source: str
    target: str
    swapped: bool  # It is true when the direction runs from the corpus's second column to its first.

    @property
    def name(self) -> str:
        return f"{self.source}-{self.target}"


class Baseline(Enum):
    """What a run's trained models are measured against."""

    BASE_MODEL = auto()
    # A speech model that was never taught letters gets an output layer, which is trained alone.
    TRAINED_HEAD = auto()
    # Random weights would be no measure of anything, so the source sentences stand as their own translations.
    COPIED_SOURCE = auto()


class Languages(Section):
    source: Name
    target: Name


class Training(Section):
    precision: Literal["auto", "bf16", "fp16", "fp32"] = "auto"
    softmax: Literal["sampled", "exact"] = "sampled"
    masking: Fraction = 0.05  # This share of a clip's frames is masked in training.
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
    tokenizer: BleuTokenizer = "auto"
    normaliser: Literal["lrmt-1", "lrmt-2"] = "lrmt-2"


class EvaluationRequest(Section):
    """What to score, for `evaluate RUN` or a schedule."""

    # `auto` means the best checkpoint, or the newest while a phase is still in training.
    checkpoint: Literal["auto", "newest", "best"] = "auto"
    # Without one, BLEU uses the run's own tokenizer.
    tokenizer: BleuTokenizer | None = None
    # These files are read afresh each time. Without any, the run's own test sets are scored.
    tests: dict[Name, Corpus] = {}
    # The languages of those files, since a scheduled recipe's name might later stand for other languages.
    languages: Languages | None = None


class Recipe(Section):
    """A checked recipe of any task. `validation.parse_recipe` makes one from a document."""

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
    # The punctuation marks and symbols that transcripts are spelt with. Without it, they are learned from the corpora.
    letters: str | None = None
    training: Training = Training()
    memory: Memory = Memory()
    decoding: Decoding = Decoding()
    scoring: Scoring = Scoring()
    # Sentences to translate at each dev check, by the language that they are written in.
    probes: dict[Name, Annotated[Words, Field(max_length=20)]] = {}

    @classmethod
    @abstractmethod
    def _with_task_defaults(cls, document: dict[str, Any]) -> dict[str, Any]:
        """Returns the document with the task's defaults filled in. Malformed parts are left for pydantic to report."""

    @classmethod
    def with_former_defaults(cls, stored: Mapping[str, Any]) -> Mapping[str, Any]:
        """Returns a stored recipe in which each key that is newer than the run says what the run did without it."""
        return stored

    @abstractmethod
    def _task_faults(self) -> Iterator[str]:
        """Yields a message for each setting that the task does not allow."""

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        document = cls._with_task_defaults(given)
        probes, languages = document.get("probes"), document.get("languages")
        if isinstance(probes, list | str) and isinstance(languages, dict):
            # A bare list of probes is in the source language.
            by_language = {str(languages.get("source")): probes} if probes else {}
            return document | {"probes": by_language}
        return document

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        for fault in self._task_faults():
            raise ValueError(f"{fault}, with task {self.task}")
        self._check_phases()
        self._check_directions()
        self._check_language_keys()
        return self

    def _check_phases(self) -> None:
        taken = {BASELINE}
        for phase in self.phases:
            # Phases name folders, and some file systems ignore case.
            if phase.name.casefold() in taken:
                raise ValueError(f"phases: the name '{phase.name}' is taken; choose another")
            taken.add(phase.name.casefold())
            for name in phase.mix:
                if name not in self.corpora:
                    hint = suggest(name, self.corpora)
                    raise ValueError(f"phases.{phase.name}.corpus: there is no corpus '{name}'. {hint}")
                role = self.corpora[name].role
                if role != "train":
                    raise ValueError(f"phases.{phase.name}.corpus: '{name}' has role {role}; train on another")
            least_tokens = 2 * self.model.max_tokens * len(phase.mix)
            if phase.batch_tokens and phase.batch_tokens < least_tokens:
                raise ValueError(
                    f"phases.{phase.name}.batch_tokens: give at least {least_tokens}, to hold the longest pair"
                )

    def _check_directions(self) -> None:
        trained = self.trained_directions
        for code in self.probes.keys() - {direction.source for direction in trained}:
            raise ValueError(f"probes: no phase translates from '{code}'; write {{{trained[0].source}: [SENTENCE]}}")

    def _check_language_keys(self) -> None:
        codes = [self.languages.source, self.languages.target]
        for key, given in (("orthography", self.orthography), ("model.new_languages", self.model.new_languages)):
            for code in given.keys() - codes:
                raise ValueError(f"{key}: '{code}' is not one of this recipe's languages. {suggest(code, codes)}")

    @property
    @abstractmethod
    def baseline(self) -> Baseline:
        """What the trained models are measured against."""

    @property
    def phases_to_train(self) -> list[Phase]:
        """The phases that get a training step: the recipe's own, and any that trains the baseline."""
        return self.phases

    @property
    def trained_corpora(self) -> list[str]:
        """The names of the corpora that some phase trains on."""
        return list(dict.fromkeys(name for phase in self.phases for name in phase.mix))

    @property
    def trained_directions(self) -> list[Direction]:
        """The directions that some phase trains, forward first."""
        return self.directions(*self.phases)

    def directions(self, *phases: Phase) -> list[Direction]:
        """Returns the directions that any of these phases trains, forward first."""
        return self.directions_named(*(share.directions for phase in phases for share in phase.mix.values()))

    def directions_named(self, *names: str | None) -> list[Direction]:
        """Returns the directions that `forward`, `backward` and `both` stand for, forward first."""
        directions = []
        if "forward" in names or "both" in names:
            directions.append(Direction(self.languages.source, self.languages.target, swapped=False))
        if "backward" in names or "both" in names:
            directions.append(Direction(self.languages.target, self.languages.source, swapped=True))
        return directions

    def with_folders_expanded(self) -> Self:
        """Returns the recipe with a corpus for each set that a folder holds, unless its task reads folders itself."""
        return self

    def as_json(self) -> dict[str, Any]:
        """Returns the recipe as a run stores it, with every default written out."""
        return self.model_dump(mode="json", by_alias=True)
