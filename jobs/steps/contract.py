"""What every step takes and gives, and where a run keeps its files."""

import importlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from lrmt.jobs.core import files
from lrmt.jobs.core.cache import repeat_if_cache_is_lost
from lrmt.jobs.core.reporting import Reporter, report_or_stop
from lrmt.jobs.data.earlier_splits import recorded_cutoffs
from lrmt.jobs.data.prepared import PreparedCorpus
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.data.run_data import DATA_FOLDER, INPUTS_FILE, TEXT_FOLDER, part_hashes, read_inputs
from lrmt.jobs.data.store import open_run_data
from lrmt.jobs.models.base_model import SCRATCH_NAME, BaseModel, find_base_model
from lrmt.jobs.recipes.schema import EvaluationRequest, Recipe
from lrmt.jobs.steps.base_check import require_ancestors_unchanged, require_unchanged
from lrmt.jobs.steps.registry import step_kind

SCORES_FILE = "scores.json"  # for `plot`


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
    low: float | None = None  # the ends of its 95% interval
    high: float | None = None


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


class Rescoring(NamedTuple):
    """For an `evaluate` step that scores another run."""

    folder: Path  # that run's
    request: EvaluationRequest
    earlier: list[Score]  # what a drop is judged against


class Chosen(NamedTuple):
    path: Path | None
    notes: list[str]


@dataclass(frozen=True)
class StepSpec:
    recipe: Recipe
    folder: Path  # the run's own; steps hand their output to later steps through it
    cache: Path  # shared between runs
    phase: str | None = None
    rescoring: Rescoring | None = None

    @property
    def training_folder(self) -> Path:
        return self.rescoring.folder if self.rescoring else self.folder

    @property
    def text_folder(self) -> Path:
        """Orthography rules, and any tokenizer that the run made or extended. Each checkpoint gets a copy."""
        return self.training_folder / TEXT_FOLDER

    def phase_folder(self, name: str) -> Path:
        return self.training_folder / "phases" / name

    def phase_summary(self, name: str) -> Path:
        return self.phase_folder(name) / "summary.json"

    def hypotheses(self, test_set: str, direction: str, model: str) -> Path:
        return self.folder / "hypotheses" / test_set / direction / f"{model}.txt"

    def save_scores(self, scores: list[Score]) -> None:
        """Without their paths, which would be wrong once the home has moved."""
        saved = [each._replace(hypotheses="", details=each.details | {"checkpoint": None})._asdict() for each in scores]
        files.write_json(self.folder / SCORES_FILE, saved)

    def saved_scores(self) -> list[dict[str, Any]]:
        saved = files.read_json(path) if (path := self.folder / SCORES_FILE).exists() else []
        return [
            each | {"hypotheses": str(self.hypotheses(each["test_set"], each["direction"], each["model"]))}
            for each in saved
        ]

    @property
    def attention_file(self) -> Path:
        return self.folder / "attention.json"

    def fetch_base(self, reporter: Reporter, progress: float = 0.0) -> BaseModel:
        def on_bytes(done: int) -> None:
            report_or_stop(reporter, progress, f"fetching {self.recipe.model.base}: {done >> 20:,} MiB")

        on_bytes(0)
        require_ancestors_unchanged(self.recipe.model, self.cache)
        return find_base_model(self.recipe.model, with_weights=True, on_bytes=on_bytes)

    def save_inputs(self, base: BaseModel, revision: str, corpora: dict[str, PreparedCorpus]) -> None:
        is_in_home = base.folder.is_relative_to(self.cache.parent)
        model = os.path.relpath(base.folder, self.folder) if is_in_home else str(base.folder)
        saved = {"model": model, "commit": base.commit, "revision": revision, "data": part_hashes(corpora)}
        files.write_json(self.folder / INPUTS_FILE, saved | {"cutoffs": recorded_cutoffs(self.folder / DATA_FOLDER)})

    def inputs(self, reporter: Reporter) -> Inputs:
        return Inputs(self.base(reporter), read_inputs(self.training_folder)["revision"], self.corpora(reporter))

    def corpora(self, reporter: Reporter) -> dict[str, PreparedCorpus]:
        """The run's split, checked against the hashes that `prepare` recorded."""
        return open_run_data(
            self.recipe, Fetcher(self.cache, partial(report_or_stop, reporter, 0.0)), self.training_folder
        )

    def base(self, reporter: Reporter | None = None) -> BaseModel:
        model = self.recipe.model
        if model.base is None:
            return BaseModel(SCRATCH_NAME, self.text_folder, text_folder=self.text_folder)
        saved = read_inputs(self.training_folder)
        base = BaseModel(model.base, Path(os.path.normpath(self.training_folder / saved["model"])), saved["commit"])
        # The recorded download may be another host's, or may have been cleared away.
        if not base.commit or not base.weight_files:
            base = self.fetch_base(reporter or Reporter())
        if not model.parent:
            require_unchanged(base, self.training_folder, self.cache)
        return replace(base, text_folder=self.text_folder if self.text_folder.exists() else None)


def run_step(kind: str, spec: StepSpec, reporter: Reporter) -> StepResult:
    """Imports only the step's own module, so that prepare and plot do not load torch."""
    step: Callable[[StepSpec, Reporter], StepResult] = importlib.import_module(step_kind(kind).module).run
    return repeat_if_cache_is_lost(lambda: step(spec, reporter), spec.cache, reporter.log)
