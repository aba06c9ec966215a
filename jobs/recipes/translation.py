"""The defaults and rules of a translation recipe."""

from collections.abc import Iterator
from typing import Any, Self

from lrmt.jobs.core.errors import suggest
from lrmt.jobs.recipes.folders import expand_folders
from lrmt.jobs.recipes.models import Bottleneck, is_scratch
from lrmt.jobs.recipes.phases import Phase, with_default_sizes, with_phase_defaults
from lrmt.jobs.recipes.schema import Baseline, Recipe
from lrmt.jobs.recipes.wide_tables import with_tables_expanded

# A phase's defaults when the model starts from random weights. docs/performance.md gives the reasons.
_SCRATCH_PHASE = {
    "optimizer": "muon",
    "schedule": "linear",
    "betas": (0.9, 0.98),
    "weight_decay": 0.1,
    "label_smoothing": 0.1,
    "average": 3,
    "checkpoint_every": "epoch",
}
_SCRATCH_MUON_RATE = 4e-3
_SCRATCH_ADAMW_RATE = 7e-4
_SCRATCH_EPOCHS = 15
SCRATCH_BATCH_TOKENS = 4000


class TranslationRecipe(Recipe):
    """A recipe with `task: translation`, which is the default."""

    @classmethod
    def _with_task_defaults(cls, document: dict[str, Any]) -> dict[str, Any]:
        document = _with_default_languages(with_tables_expanded(document))
        if is_scratch(document.get("model")):
            return with_phase_defaults(_with_teacher_translating(document), _with_scratch_defaults)
        return document

    def _task_faults(self) -> Iterator[str]:
        if self.languages.source == self.languages.target:
            yield "languages: source and target must differ"
        if isinstance(self.model.adapter, Bottleneck):
            yield "model.adapter: use lora or none"
        if self.model.proxy_language or self.model.baseline:
            yield "model: proxy_language and baseline mean nothing"
        if self.letters is not None:
            yield "letters: every character is kept, so the key means nothing"
        if any(corpus.folder or corpus.speaker for corpus in self.corpora.values()):
            yield "corpora: folder and speaker mean nothing"
        if any(phase.batch_seconds for phase in self.phases):
            yield "phases: use batch_size or batch_tokens"

    def _check_directions(self) -> None:
        self._check_languages_of_plain_text()
        for position, phase in enumerate(self.phases):
            self._check_named_directions(phase)
            self._check_translators(phase, self.phases[:position])
        self._check_corpora_are_of_use()
        if self.model.teacher and not any(map(self.is_taught, self.trained_corpora)):
            raise ValueError("model.teacher: it has nothing to translate; train on a corpus that has a `language`")
        scratch = self.model.scratch
        if scratch and scratch.vocabulary == "separate" and len(self.trained_directions) > 1:
            raise ValueError("model.scratch.vocabulary: a model for several directions needs a joint vocabulary")
        super()._check_directions()

    def _check_languages_of_plain_text(self) -> None:
        for name, corpus in self.corpora.items():
            if not corpus.language or corpus.languages:
                continue
            pairs = [pair for pair in self.language_pairs if corpus.language in pair.codes]
            if not pairs:
                hint = suggest(corpus.language, self.language_codes)
                raise ValueError(f"corpora.{name}.language: no other corpus is in '{corpus.language}'. {hint}")
            if len(pairs) > 1:
                raise ValueError(
                    f"corpora.{name}: {corpus.language} is paired with several languages. Choose one, as in "
                    f"`languages: {{source: {pairs[0].source}, target: {pairs[0].target}}}`."
                )

    def _check_named_directions(self, phase: Phase) -> None:
        possible = [each.name for name in phase.mix for each in self.languages_of(name).select("both")]
        for name, share in phase.mix.items():
            for wanted in share.directions if isinstance(share.directions, list) else ():
                if wanted not in possible:
                    hint = suggest(wanted, possible)
                    raise ValueError(f"phases.{phase.name}.directions: none of its corpora has '{wanted}'. {hint}")
            if not self.languages_of(name).select(share.directions or phase.directions):
                raise ValueError(f"phases.{phase.name}.directions: none of them is between the languages of '{name}'")

    def _check_translators(self, phase: Phase, earlier: list[Phase]) -> None:
        """A pretrained model may know any direction, but one from scratch knows only those that it has trained."""
        for name, direction in self.to_generate(phase).items():
            if not (self.model.base or self.corpora[name].translated_by or direction in self.directions(*earlier)):
                raise ValueError(
                    f"phases.{phase.name}.corpus: no earlier phase trains {direction.name}, so nothing can translate "
                    f"'{name}'. Put a phase with `directions: both` first, or give the corpus `translated_by: run:ID`."
                )

    def _check_corpora_are_of_use(self) -> None:
        for name in self.corpora:
            languages = self.languages_of(name)
            if not languages.among(self.trained_directions):
                raise ValueError(f"corpora.{name}: no phase trains between {languages.source} and {languages.target}")

    def with_folders_expanded(self) -> Self:
        return self.model_copy(update={"corpora": expand_folders(self.corpora, self.languages)})

    @property
    def baseline(self) -> Baseline:
        return Baseline.COPIED_SOURCE if self.model.scratch else Baseline.BASE_MODEL


def _with_default_languages(document: dict[str, Any]) -> dict[str, Any]:
    """If every corpus names its languages, the recipe need not, and takes those of the first."""
    corpora = document.get("corpora")
    if "languages" in document or not isinstance(corpora, dict):
        return document
    named = [each.get("languages") for each in corpora.values() if isinstance(each, dict) and not each.get("language")]
    return document | {"languages": named[0]} if named and all(named) else document


def _with_teacher_translating(document: dict[str, Any]) -> dict[str, Any]:
    """A teacher translates each text in one language that names no other run."""
    model, corpora = document["model"], document.get("corpora")
    if not (isinstance(model, dict) and model.get("teacher") and isinstance(corpora, dict)):
        return document
    filled = dict(corpora)
    for name, corpus in corpora.items():
        if isinstance(corpus, dict) and corpus.get("language") and not corpus.get("translated_by"):
            filled[name] = corpus | {"translated_by": model["teacher"]}
    return document | {"corpora": filled}


def _with_scratch_defaults(phase: dict[str, Any]) -> dict[str, Any]:
    phase = _SCRATCH_PHASE | with_default_sizes(phase, epochs=_SCRATCH_EPOCHS, batch_tokens=SCRATCH_BATCH_TOKENS)
    learning_rate = _SCRATCH_MUON_RATE if phase["optimizer"] == "muon" else _SCRATCH_ADAMW_RATE
    return {"learning_rate": learning_rate} | phase
