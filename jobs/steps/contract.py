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
from lrmt.jobs.models.base_model import BaseModel, find_base_model
from lrmt.jobs.recipes.schema import EvaluationRequest, Recipe
from lrmt.jobs.steps.base_check import require_ancestors_unchanged, require_unchanged
from lrmt.jobs.steps.registry import step_kind
from lrmt.jobs.tasks import task_for
from lrmt.jobs.tasks.protocol import Task

# `evaluate` leaves its scores here for `plot`, because steps never read the database.
SCORES_FILE = "scores.json"


class Score(NamedTuple):
    """One metric of one model, on one test set and in one direction."""

    model: str
    test_set: str
    direction: str
    metric: str
    value: float
    signature: str
    # The path of the file that holds the model's outputs.
    hypotheses: str
    sentences: int
    test_set_hash: str
    # How the hypotheses were made, and what was wrong with them.
    details: dict[str, Any]
    # The ends of the score's 95% interval.
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class StepResult:
    """What a finished step hands to the worker, which records it."""

    # What really ran: the device, the precision, the versions and so on.
    facts: dict[str, Any] = field(default_factory=dict)
    # What the user should know beside the scores.
    notes: list[str] = field(default_factory=list)
    scores: list[Score] = field(default_factory=list)
    # The paths of files that are worth showing to the user.
    artifacts: list[str] = field(default_factory=list)


class StepInputs(NamedTuple):
    """What `prepare` left for the later steps."""

    base: BaseModel
    revision: str
    corpora: dict[str, PreparedCorpus]


class Rescoring(NamedTuple):
    """What an `evaluate` step needs when it scores another run."""

    # The folder of the run that is scored.
    folder: Path
    request: EvaluationRequest
    # The scores that a drop is judged against.
    earlier: list[Score]


@dataclass(frozen=True)
class StepSpec:
    """Everything that a step is told, and the paths of the files through which steps hand on their output."""

    recipe: Recipe
    # The run's own folder.
    folder: Path
    # The cache is shared between runs, and may be deleted at any time.
    cache: Path
    phase: str | None = None
    rescoring: Rescoring | None = None
    # These are the folders of the other runs of its sweep, if it is part of one, and of those with other settings.
    siblings: tuple[Path, ...] = ()
    rivals: tuple[Path, ...] = ()

    @property
    def task(self) -> Task:
        return task_for(self.recipe)

    @property
    def training_folder(self) -> Path:
        """The folder of the run that trained the model. It is another run's only when that run is being scored."""
        return self.rescoring.folder if self.rescoring else self.folder

    @property
    def text_folder(self) -> Path:
        """Holds the orthography rules, and any tokenizer that the run made or extended. Checkpoints get a copy."""
        return self.training_folder / TEXT_FOLDER

    @property
    def attention_file(self) -> Path:
        return self.folder / "attention.json"

    def phase_folder(self, name: str) -> Path:
        return self.training_folder / "phases" / name

    def phase_summary(self, name: str) -> Path:
        """Returns the path of a phase's curves and best step. The file exists once the phase has finished."""
        return self.phase_folder(name) / "summary.json"

    def read_phase_summary(self, name: str) -> dict[str, Any]:
        return dict(files.read_json(self.phase_summary(name)))

    def hypotheses(self, test_set: str, direction: str, model: str) -> Path:
        return self.folder / "hypotheses" / test_set / direction / f"{model}.txt"

    def save_scores(self, scores: list[Score]) -> None:
        """Saves the scores without their paths, which would be wrong once the home has moved."""
        saved = [each._replace(hypotheses="", details=each.details | {"checkpoint": None})._asdict() for each in scores]
        files.write_json(self.folder / SCORES_FILE, saved)

    def saved_scores(self) -> list[dict[str, Any]]:
        """Returns what `save_scores` saved, with the paths of the hypotheses put back."""
        path = self.folder / SCORES_FILE
        if not path.exists():
            return []
        return [
            each | {"hypotheses": str(self.hypotheses(each["test_set"], each["direction"], each["model"]))}
            for each in files.read_json(path)
        ]

    def save_inputs(self, base: BaseModel, revision: str, corpora: dict[str, PreparedCorpus]) -> None:
        """Records the base model and the data's hashes. A model inside the home gets a path that moves with it."""
        is_in_home = base.folder.is_relative_to(self.cache.parent)
        record = {
            "model": os.path.relpath(base.folder, self.folder) if is_in_home else str(base.folder),
            "commit": base.commit,
            "revision": revision,
            "data": part_hashes(corpora),
            "cutoffs": recorded_cutoffs(self.folder / DATA_FOLDER),
        }
        files.write_json(self.folder / INPUTS_FILE, record)

    def inputs(self, reporter: Reporter) -> StepInputs:
        """Opens what `save_inputs` recorded."""
        return StepInputs(self.base(reporter), read_inputs(self.training_folder)["revision"], self.corpora(reporter))

    def corpora(self, reporter: Reporter) -> dict[str, PreparedCorpus]:
        """Returns the run's split, checked against the hashes that `prepare` recorded."""
        fetcher = Fetcher(self.cache, partial(report_or_stop, reporter, 0.0))
        return open_run_data(self.recipe, fetcher, self.training_folder, self.task.data.write_split)

    def base(self, reporter: Reporter | None = None) -> BaseModel:
        """Returns the base model that `prepare` recorded, after checking that its files are still the same."""
        model = self.recipe.model
        if not model.base:  # The model is from scratch.
            return BaseModel.from_scratch(self.text_folder)
        record = read_inputs(self.training_folder)
        base = BaseModel(model.base, Path(os.path.normpath(self.training_folder / record["model"])), record["commit"])
        # The recorded download may be another host's, or may have been cleared away.
        if not base.commit or not base.weight_files:
            base = self.fetch_base(reporter or Reporter())
        if not model.parent:
            require_unchanged(base, self.training_folder, self.cache)
        return replace(base, text_folder=self.text_folder if self.text_folder.exists() else None)

    def fetch_base(self, reporter: Reporter, progress: float = 0.0) -> BaseModel:
        """Finds the base model's weights, downloading or merging them if need be, and reports `progress` meanwhile."""

        def on_bytes(done: int) -> None:
            report_or_stop(reporter, progress, f"fetching {self.recipe.model.base}: {done >> 20:,} MiB")

        on_bytes(0)
        require_ancestors_unchanged(self.recipe.model, self.cache)
        return find_base_model(self.recipe.model, with_weights=True, on_bytes=on_bytes)


def run_step(kind: str, spec: StepSpec, reporter: Reporter) -> StepResult:
    """Runs one step. It imports only that kind's module, so that `prepare` and `plot` do not load torch."""
    step: Callable[[StepSpec, Reporter], StepResult] = importlib.import_module(step_kind(kind).module).run
    return repeat_if_cache_is_lost(lambda: step(spec, reporter), spec.cache, reporter.log)
