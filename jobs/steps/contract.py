"""What every step takes and gives, and where a run keeps its files."""

import importlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from lrmt.jobs import files
from lrmt.jobs.corpus.prepared import PreparedCorpus, open_prepared
from lrmt.jobs.errors import LrmtError
from lrmt.jobs.recipes.schema import EvaluationRequest, Recipe
from lrmt.jobs.reporting import Reporter
from lrmt.jobs.training.checkpoints import Checkpoints, best_first, is_intact
from lrmt.jobs.training.history import dev_ranks
from lrmt.jobs.translation.base_model import SCRATCH_NAME, BaseModel, find_base_model

INPUTS_FILE = "inputs.json"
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
        return self.training_folder / "text"

    def phase_folder(self, name: str) -> Path:
        return self.training_folder / "phases" / name

    def phase_summary(self, name: str) -> Path:
        return self.phase_folder(name) / "summary.json"

    def best_checkpoint(self, name: str) -> Chosen:
        """Of a finished phase. If the best has been damaged since, the next best."""
        summary, checkpoints = files.read_json(self.phase_summary(name)), Checkpoints(self.phase_folder(name))
        for step in best_first(checkpoints.steps(), dev_ranks(summary["curves"])):
            if is_intact(path := checkpoints.path(step)):
                note = f"{name}: the best checkpoint, of step {summary['best_step']}, is damaged; used step {step}."
                return Chosen(path, [] if step == summary["best_step"] else [note])
        raise LrmtError(f"every checkpoint in {self.phase_folder(name)} is damaged or gone; submit the recipe again")

    def hypotheses(self, test_set: str, direction: str, model: str) -> Path:
        return self.folder / "hypotheses" / test_set / direction / f"{model}.txt"

    def saved_scores(self) -> list[dict[str, Any]]:
        return list(files.read_json(path)) if (path := self.folder / SCORES_FILE).exists() else []

    @property
    def attention_file(self) -> Path:
        return self.folder / "attention.json"

    def fetch_base(self, reporter: Reporter, progress: float = 0.0) -> BaseModel:
        def on_bytes(done: int) -> None:
            reporter.progress(progress, f"fetching {self.recipe.model.base}: {done >> 20:,} MiB")

        on_bytes(0)
        return find_base_model(self.recipe.model, with_weights=True, on_bytes=on_bytes)

    def save_inputs(self, base: BaseModel, revision: str, corpora: Path) -> None:
        saved = {"model": str(base.folder), "commit": base.commit, "revision": revision, "corpora": str(corpora)}
        files.write_json(self.folder / INPUTS_FILE, saved)

    def inputs(self, reporter: Reporter) -> Inputs:
        saved = self._saved_inputs()
        return Inputs(self.base(reporter), saved["revision"], open_prepared(Path(saved["corpora"])))

    def base(self, reporter: Reporter | None = None) -> BaseModel:
        if self.recipe.model.base is None:
            return BaseModel(SCRATCH_NAME, self.text_folder, text_folder=self.text_folder)
        saved = self._saved_inputs()
        base = BaseModel(self.recipe.model.base, Path(saved["model"]), saved["commit"])
        if not base.weight_files or self.recipe.model.parent:  # another host's download, or one that was cleared away
            base = self.fetch_base(reporter or Reporter())
        elif not base.commit and self._was_touched(base) and base.revision() != saved["revision"]:
            raise LrmtError(
                f"the files in {base.folder} have changed since {self.training_folder.name} began. "
                "Put them back as they were, or submit the recipe again."
            )
        return replace(base, text_folder=self.text_folder if self.text_folder.exists() else None)

    def _was_touched(self, base: BaseModel) -> bool:
        """Since `prepare`. Hashing the weights at every use would take seconds."""
        prepared = (self.training_folder / INPUTS_FILE).stat().st_ctime_ns
        return any(path.stat().st_ctime_ns > prepared for path in base.description_files + base.weight_files)

    def _saved_inputs(self) -> dict[str, Any]:
        if not (path := self.training_folder / INPUTS_FILE).exists():
            raise LrmtError(f"{path} is missing. Every worker needs the same LRMT_HOME, at the same path.")
        return dict(files.read_json(path))


def run_step(kind: str, spec: StepSpec, reporter: Reporter) -> StepResult:
    """Imports only the step's own module, so that prepare and plot do not load torch."""
    result: StepResult = getattr(importlib.import_module(f"lrmt.jobs.steps.{kind}"), kind)(spec, reporter)
    return result
