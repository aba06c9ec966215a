"""The defaults and rules of a translation recipe."""

from collections.abc import Iterator
from typing import Any, Self

from lrmt.jobs.recipes.folders import expand_folders
from lrmt.jobs.recipes.models import Bottleneck, is_scratch
from lrmt.jobs.recipes.phases import with_default_sizes, with_phase_defaults
from lrmt.jobs.recipes.schema import Baseline, Recipe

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
_SCRATCH_BATCH_TOKENS = 4000


class TranslationRecipe(Recipe):
    """A recipe with `task: translation`, which is the default."""

    @classmethod
    def _with_task_defaults(cls, document: dict[str, Any]) -> dict[str, Any]:
        if is_scratch(document.get("model")):
            return with_phase_defaults(document, _with_scratch_defaults)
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
        scratch = self.model.scratch
        if scratch and scratch.vocabulary == "separate" and len(self.trained_directions) > 1:
            raise ValueError("model.scratch.vocabulary: a model for both directions needs a joint vocabulary")
        super()._check_directions()

    def with_folders_expanded(self) -> Self:
        languages = (self.languages.source, self.languages.target)
        return self.model_copy(update={"corpora": expand_folders(self.corpora, languages)})

    @property
    def baseline(self) -> Baseline:
        return Baseline.COPIED_SOURCE if self.model.scratch else Baseline.BASE_MODEL


def _with_scratch_defaults(phase: dict[str, Any]) -> dict[str, Any]:
    phase = _SCRATCH_PHASE | with_default_sizes(phase, epochs=_SCRATCH_EPOCHS, batch_tokens=_SCRATCH_BATCH_TOKENS)
    learning_rate = _SCRATCH_MUON_RATE if phase["optimizer"] == "muon" else _SCRATCH_ADAMW_RATE
    return {"learning_rate": learning_rate} | phase
