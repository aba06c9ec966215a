"""What shared code may ask of a task.

Listing runs and scores needs a task's attributes, so importing a task must stay quick. Each task therefore imports
torch, NumPy and the readers only inside the methods that use them, and this module names such types for mypy alone.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lrmt.jobs.core.reporting import Reporter
    from lrmt.jobs.data.lineage import Lineage
    from lrmt.jobs.data.prepared import Part, PreparedCorpus
    from lrmt.jobs.data.readers.streams import Fetcher
    from lrmt.jobs.data.splitting import SplitWriter
    from lrmt.jobs.models.base_model import BaseModel
    from lrmt.jobs.recipes.corpora import Corpus
    from lrmt.jobs.recipes.models import Model
    from lrmt.jobs.recipes.phases import Phase
    from lrmt.jobs.recipes.schema import Recipe
    from lrmt.jobs.runtime.device import Device
    from lrmt.jobs.runtime.hardware import Hardware
    from lrmt.jobs.runtime.memory_planner import TrainingPlan
    from lrmt.jobs.tasks.costs import RunCost
    from lrmt.jobs.tasks.predictor import Predictor
    from lrmt.jobs.training.learner import Learner


class TokenizerFit(NamedTuple):
    """What fitting a model's tokenizer to the corpora adds to the data report."""

    added_tokens: list[str]
    by_corpus: dict[str, dict[str, Any]]
    warnings: list[str]


class TestSets(NamedTuple):
    """The test sets that an `evaluate` step scores."""

    parts: dict[str, Part]
    # How each one is described, in the recipe or in the request for scores.
    settings: Mapping[str, Corpus]
    # Whether they were split off with the run's training data, and not given afterwards.
    are_own: bool
    notes: list[str]


class PhaseInputs(NamedTuple):
    """Everything that one phase is trained from."""

    recipe: Recipe
    phase: Phase
    base: BaseModel
    corpora: Mapping[str, PreparedCorpus]
    # These are the pairs that `generate` made from the phase's corpora in one language.
    generated: Mapping[str, Part]
    reporter: Reporter
    # Where the baseline is a trained head, these are its scores on this phase's dev set. Otherwise it is None.
    baseline_dev_scores: dict[str, float] | None


class TaskData(Protocol):
    """How a task checks, splits and compares its corpora. None of it loads a model's weights."""

    @property
    def write_split(self) -> SplitWriter:
        """The function that reads, cleans and splits a recipe's corpora."""

    def check_corpus(self, recipe: Recipe, name: str, corpus: Corpus, fetcher: Fetcher) -> None:
        """Reads the start of one of a recipe's corpora, and raises InputError if it cannot be used."""

    def check_test_set(self, name: str, corpus: Corpus, fetcher: Fetcher) -> None:
        """Does the same for a test set that is given after training."""

    def require_room(self, recipe: Recipe, fetcher: Fetcher) -> None:
        """Raises InputError if the corpora can be seen, without preparing them, to be too large for the disk."""

    def check_tokenizer(self, recipe: Recipe, base: BaseModel) -> None:
        """Raises InputError if the base model's tokenizer cannot serve this recipe at all."""

    def fit_tokenizer(
        self,
        recipe: Recipe,
        base: BaseModel,
        corpora: Mapping[str, PreparedCorpus],
        text_folder: Path,
        on_progress: Callable[[str], None],
    ) -> TokenizerFit:
        """Writes to `text_folder` whatever the model needs in order to spell the training rows."""

    def save_lineage(
        self,
        recipe: Recipe,
        corpora: Mapping[str, PreparedCorpus],
        inherited: Lineage,
        text_folder: Path,
        on_progress: Callable[[str], None],
    ) -> None:
        """Records which rows the model trains on and which are held out, for later runs that build on it."""

    def read_test_sets(self, recipe: Recipe, given: Mapping[str, Corpus], fetcher: Fetcher) -> TestSets:
        """Reads test sets that take the place of a run's own."""

    def find_seen_rows(
        self,
        recipe: Recipe,
        run_folder: Path,
        corpora: Mapping[str, PreparedCorpus],
        tests: TestSets,
        on_batch: Callable[[], None],
    ) -> dict[str, list[int]]:
        """Returns, for each test set, the rows that the run or an ancestor met in training, counted from 0."""


class LearnerBuilder(Protocol):
    """Sets up one phase in two stages, because the memory plan decides how the model is loaded."""

    def plan_memory(self, device: Device, optimizer_bits: int | None) -> TrainingPlan:
        """Returns a plan that fits the device. `optimizer_bits` is given when checkpoints have fixed it already."""

    def build(self, device: Device, plan: TrainingPlan, hardware: Hardware) -> Learner:
        """Loads the model, and returns what the training loop drives."""


class Task(Protocol):
    """One kind of problem that a recipe can train a model for."""

    # The recipe's `task` key.
    name: str
    # The command that puts a trained model to work.
    command: str
    # What the model is doing while it is scored, in progress messages.
    activity: str
    # What a test row shares with a training row when it has leaked, in notes.
    leaked_unit: str
    default_export_format: str

    # The metrics of every score. The first one leads, and chooses checkpoints.
    metrics: tuple[str, ...]
    # The metric that ranks single rows, for the best, worst and most changed examples.
    example_metric: str
    # The metrics whose spread over rows is plotted, and those that are plotted against the rows' length.
    distribution_metrics: tuple[str, ...]
    length_metrics: tuple[str, str]

    # Whether the model reads text. Its stored test sources can then be measured, compared and scored again.
    inputs_are_text: bool
    # Whether a corpus may hold dev and test files that the recipe does not mention.
    corpora_bring_holdouts: bool
    # Whether splitting the corpora is cheap enough for `submit --dry-run` to do it.
    splits_cheaply: bool

    @property
    def data(self) -> TaskData:
        """The task's handling of corpora."""

    def settle_model(self, recipe: Recipe, base: BaseModel) -> Model:
        """Refuses a base model that cannot be trained as asked, and returns the `model` section to store."""

    def fit_defaults(self, recipe: Recipe, document: Mapping[str, Any], fetcher: Fetcher) -> Recipe:
        """Returns a new recipe with the defaults that suit its corpora. `document` shows what the user has set."""

    def learn_input_rules(
        self,
        recipe: Recipe,
        corpora: Mapping[str, PreparedCorpus],
        text_folder: Path,
        on_progress: Callable[[str], None],
    ) -> None:
        """Writes to `text_folder` what the training rows teach about preparing a user's input for the model."""

    def estimate_cost(self, recipe: Recipe, fetcher: Fetcher, device: Device) -> RunCost:
        """Returns the arithmetic, memory and disk that a run would need on this device."""

    def tune_process(self, recipe: Recipe) -> None:
        """Sets up the CPU's libraries for training. It is called before the device is opened."""

    def learner_builder(self, inputs: PhaseInputs) -> LearnerBuilder:
        """Begins to set up one phase's training."""

    def save_untrained_model(
        self, recipe: Recipe, phase: str, base: BaseModel, hardware: Hardware, folder: Path
    ) -> None:
        """Writes the model that a first phase starts from, as a checkpoint would hold it."""

    def create_predictor(self, recipe: Recipe, base: BaseModel) -> Predictor:
        """Returns what loads a run's models and produces their hypotheses, on the worker's device."""

    def can_score(self, references: Sequence[str]) -> bool:
        """Returns whether the task's metrics are defined for these references."""

    def error_figures(self, rows: Sequence[tuple[str, str]]) -> dict[str, Figure]:
        """Draws the model's commonest mistakes, from normalised (hypothesis, reference) rows, and names each figure."""
