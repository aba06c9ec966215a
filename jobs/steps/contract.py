"""What every step takes and gives, and where a run keeps its files."""

import importlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from lrmt.jobs import files
from lrmt.jobs.corpus.store import PreparedCorpus, open_prepared
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.reporting import Reporter
from lrmt.jobs.translation.base_model import BaseModel


class Score(NamedTuple):
    model: str
    test_set: str
    direction: str
    metric: str
    value: float
    signature: str
    hypotheses: str
    sentences: int
    test_set_hash: str
    details: dict[str, Any]  # how the hypotheses were made


@dataclass(frozen=True)
class StepResult:
    facts: dict[str, Any] = field(default_factory=dict)  # what really ran
    notes: list[str] = field(default_factory=list)  # what the user should know beside the scores
    scores: list[Score] = field(default_factory=list)
    artifacts: list[str] = field(default_factory=list)


class Inputs(NamedTuple):
    base: BaseModel
    revision: str
    corpora: dict[str, PreparedCorpus]


@dataclass(frozen=True)
class StepSpec:
    recipe: Recipe
    folder: Path  # the run's own; steps hand their output to later steps through it
    cache: Path  # shared between runs
    phase: str | None = None

    def phase_folder(self, name: str) -> Path:
        return self.folder / "phases" / name

    def phase_summary(self, name: str) -> Path:
        return self.phase_folder(name) / "summary.json"

    def best_checkpoint(self, name: str) -> Path:
        return Path(files.read_json(self.phase_summary(name))["best_checkpoint"])

    @property
    def attention_file(self) -> Path:
        return self.folder / "attention.json"

    def save_inputs(self, base: BaseModel, revision: str, corpora: Path) -> None:
        saved = {"model": str(base.folder), "commit": base.commit, "revision": revision, "corpora": str(corpora)}
        files.write_json(self.folder / "inputs.json", saved)

    def inputs(self) -> Inputs:
        saved = files.read_json(self.folder / "inputs.json")
        base = BaseModel(self.recipe.model.base, Path(saved["model"]), saved["commit"])
        return Inputs(base, saved["revision"], open_prepared(Path(saved["corpora"])))


def run_step(kind: str, spec: StepSpec, reporter: Reporter) -> StepResult:
    """Imports only the step's own module, so that prepare and plot do not load torch."""
    result: StepResult = getattr(importlib.import_module(f"lrmt.jobs.steps.{kind}"), kind)(spec, reporter)
    return result
