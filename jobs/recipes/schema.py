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
from lrmt.jobs.core.names import BASELINE, TEACHER
from lrmt.jobs.recipes.bleu_tokenizers import BleuTokenizer
from lrmt.jobs.recipes.corpora import Corpus, Orthography
from lrmt.jobs.recipes.decoding import Decoding
from lrmt.jobs.recipes.directions import Direction, Languages
from lrmt.jobs.recipes.fields import (
    NAME_OR_KEYS,
    Count,
    Fraction,
    Name,
    Section,
    Words,
)
from lrmt.jobs.recipes.licences import first_model
from lrmt.jobs.recipes.models import Model, Parent
from lrmt.jobs.recipes.phases import Phase


class Stream(NamedTuple):
    """One corpus as a phase trains on it."""

    corpus: str
    directions: list[Direction]
    weight: float | None  # With None, its size decides its share.


class Baseline(Enum):
    """What a run's trained models are measured against."""

    BASE_MODEL = auto()
    # A speech model that was never taught letters gets an output layer, which is trained alone.
    TRAINED_HEAD = auto()
    # Random weights would be no measure of anything, so the source sentences stand as their own translations.
    COPIED_SOURCE = auto()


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
    languages: Languages  # These are for the corpora that name none.
    seed: Annotated[Count, Field(lt=2**32)] = 42
    model: Model
    corpora: dict[Name, Corpus] = Field(min_length=1)
    phases: list[Phase]  # With none, the run only scores its base model.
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
        if not self.phases and self.baseline is Baseline.COPIED_SOURCE:
            raise ValueError("phases: a model from scratch must be trained before it is scored, so give a phase")
        taken = {BASELINE, TEACHER} if self.model.teacher else {BASELINE}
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
                if role in ("dev", "test"):
                    raise ValueError(f"phases.{phase.name}.corpus: '{name}' has role {role}; train on another")
            least_tokens = self.least_batch_tokens(phase)
            if phase.batch_tokens and phase.batch_tokens < least_tokens:
                raise ValueError(
                    f"phases.{phase.name}.batch_tokens: give at least {least_tokens}, to hold the longest pair"
                )

    def least_batch_tokens(self, phase: Phase) -> int:
        """Returns the smallest batch in which the phase's heaviest corpus is sure to have room for a pair."""
        return 2 * self.model.max_tokens * len({*phase.mix, *self._lexicons})

    def _check_directions(self) -> None:
        trained = self.trained_directions
        for code in self.probes.keys() - {direction.source for direction in trained}:
            raise ValueError(f"probes: no phase translates from '{code}'; write {{{trained[0].source}: [SENTENCE]}}")

    def _check_language_keys(self) -> None:
        codes = self.language_codes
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
    def language_pairs(self) -> list[Languages]:
        """Each pair of languages that a corpus has, once, with the columns in the order of the first such corpus."""
        by_codes: dict[frozenset[str], Languages] = {}
        for corpus in self.corpora.values():
            if corpus.languages or not corpus.language:
                languages = corpus.languages or self.languages
                by_codes.setdefault(languages.codes, languages)
        return list(by_codes.values()) or [self.languages]

    @property
    def language_codes(self) -> list[str]:
        """Every language of the corpora."""
        return list(dict.fromkeys(code for pair in self.language_pairs for code in pair.forward))

    def languages_of(self, name: str) -> Languages:
        """Returns the languages of a corpus's columns. For text in one language, one of them is to be generated."""
        corpus = self.corpora[name]
        if corpus.language and not corpus.languages:
            return next(pair for pair in self.language_pairs if corpus.language in pair.codes)
        return corpus.languages or self.languages

    def stored_languages(self, corpus: Corpus) -> tuple[str, str]:
        """Returns the languages of a corpus's rows as they are stored. Text in one language fills both columns."""
        if corpus.language:
            return corpus.language, corpus.language
        return (corpus.languages or self.languages).forward

    @property
    def trained_corpora(self) -> list[str]:
        """The names of the corpora that some phase trains on."""
        named = [name for phase in self.phases for name in phase.mix]
        return list(dict.fromkeys(named + self._lexicons))

    @property
    def _lexicons(self) -> list[str]:
        return [name for name, corpus in self.corpora.items() if corpus.role == "lexicon"]

    def streams(self, phase: Phase) -> list[Stream]:
        """Returns what a phase trains on: the corpora that it names, and then the word lists of their languages."""
        streams = []
        for name, share in phase.mix.items():
            directions = self.languages_of(name).select(share.directions or phase.directions)
            if self.corpora[name].language and len(directions) > 1:
                # Where there is a choice, a model learns to write the real text, unless its teacher wrote the other.
                generation = self.generation_direction(name)
                directions = [generation if self.is_taught(name) else generation.reverse]
            streams.append(Stream(name, directions, None if phase.is_union else share.weight))
        trained = list(dict.fromkeys(direction for stream in streams for direction in stream.directions))
        for name in self._lexicons:
            if name not in phase.mix and (directions := self.languages_of(name).among(trained)):
                streams.append(Stream(name, directions, None))
        return streams

    def to_generate(self, phase: Phase) -> dict[str, Direction]:
        """Returns the phase's corpora that are in one language, each with the direction in which it is translated."""
        return {name: self.generation_direction(name) for name in phase.mix if self.corpora[name].language}

    def generation_direction(self, name: str) -> Direction:
        """Returns the direction in which a corpus in one language is translated."""
        forward = self.languages_of(name).forward
        return forward if forward.source == self.corpora[name].language else forward.reverse

    def is_taught(self, name: str) -> bool:
        """Returns whether a corpus is translated by the teacher of this model, or of the one that it goes on from."""
        teacher = first_model(self.model).teacher
        return teacher is not None and self.corpora[name].translated_by == teacher

    @property
    def teachers(self) -> dict[Direction, Parent]:
        """The model of this run's own teacher, for each direction that it teaches."""
        return {
            self.generation_direction(name): corpus.translator
            for name, corpus in self.corpora.items()
            if self.model.teacher and corpus.translator and self.is_taught(name)
        }

    def with_model_of(self, translator: Parent) -> Self:
        """Returns the recipe with the model and the decoding of another run, which is to translate its rows."""
        return self.model_copy(update={"model": translator.model, "decoding": translator.decoding or self.decoding})

    @property
    def earlier_runs(self) -> list[Parent]:
        """The runs whose checkpoints this one reads: its base, and those that translate its text."""
        named = [self.model.parent, *(corpus.translator for corpus in self.corpora.values())]
        return [each for each in named if each]

    @property
    def trained_directions(self) -> list[Direction]:
        """The directions that some phase trains, in the order of `directions`. Without phases, the forward ones."""
        if not self.phases:
            return [pair.forward for pair in self.language_pairs]
        return self.directions(*self.phases)

    def directions(self, *phases: Phase) -> list[Direction]:
        """Returns the directions that any of these phases trains, in the corpora's order and with forward first."""
        trained = {direction for phase in phases for stream in self.streams(phase) for direction in stream.directions}
        possible = dict.fromkeys(direction for pair in self.language_pairs for direction in pair.select("both"))
        return [direction for direction in possible if direction in trained]

    def is_backward(self, direction: Direction) -> bool:
        """Returns whether a direction runs from the second column of its corpora to the first."""
        return all(direction != pair.forward for pair in self.language_pairs)

    def with_folders_expanded(self) -> Self:
        """Returns the recipe with a corpus for each set that a folder holds, unless its task reads folders itself."""
        return self

    def as_json(self) -> dict[str, Any]:
        """Returns the recipe as a run stores it, with every default written out."""
        return self.model_dump(mode="json", by_alias=True)
