"""What the training loop and the steps ask of a model in training. Each task implements `Learner`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from torch import Tensor, nn

from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.runtime.memory_planner import TrainingPlan
from lrmt.jobs.training.sampler import BatchSampler

DEV_ROWS_AS_PROBES = 3
SAMPLE_ROWS = 64

# Long work calls this now and then with the share that is done. It raises `Stopped` to end the work.
OnProgress = Callable[[float], None]


class UpdateLoss(NamedTuple):
    """The loss of one update, and the amount of data that it covered."""

    summed: Tensor  # This is a scalar, summed over all labels.
    labels: int
    tokens: float  # For text this counts inputs and labels without padding. For speech it is seconds of sound.


class DevCheck(NamedTuple):
    """The result of one measurement on the dev set."""

    scores: dict[str, float]  # The keys are the names of curves, such as `dev_loss`.
    probes: list[dict[str, str]]  # These are a few inputs, each with the model's output for it.


class Learner(Protocol):
    """A model together with one phase's data."""

    sampler: BatchSampler
    dev_name: str | None  # This names the corpora that supply the dev sets, if there are any.
    is_pretrained: bool  # It is false if a part that the model cannot do without starts from random weights.
    speed_metric: str  # This names the curve of `UpdateLoss.tokens` a second.
    speed_decimals: int | None  # A run's facts round that speed to this many places, or with None to an integer.

    @property
    def parameters(self) -> Sequence[nn.Parameter]:
        """All the parameters that are trained."""

    @property
    def layer_matrices(self) -> Sequence[nn.Parameter]:
        """Those of the parameters that Muon may update: the matrices inside the layers."""

    @property
    def plan(self) -> TrainingPlan:
        """The memory plan now in force, with any change that running out of memory has made to it."""

    def probe_memory(self) -> None:
        """Runs the heaviest micro-batch, so that a shortage of memory shows at once. No weight changes."""

    def compute_gradients(self, step: int, loss_scale: float) -> UpdateLoss:
        """Sets each parameter's gradient to that of this step's loss per label, times `loss_scale`."""

    def measure_dev(self, on_progress: OnProgress) -> DevCheck:
        """Scores the weights in memory on the dev set. There are no scores if the phase has no dev set."""

    def measure_baseline(self, on_progress: OnProgress) -> dict[str, float] | None:
        """Returns the baseline's dev scores, or None if they are those of the model as it starts."""

    def score_training_sample(self, on_progress: OnProgress) -> dict[str, float]:
        """Scores the outputs for the first `SAMPLE_ROWS` training rows. This serves a phase with no dev set."""

    def tune_decoding(self, checkpoint: Path, on_progress: OnProgress) -> dict[str, float]:
        """Chooses on dev how the phase's best checkpoint is to decode, and saves the choice beside it.

        Returns the leading dev score of that choice for each of the phase's directions, or nothing if the dev checks
        have already measured it. The checkpoint's weights replace those in memory.
        """

    def score_checkpoint(self, checkpoint: Path, direction: Direction, on_progress: OnProgress) -> float:
        """Returns a checkpoint's dev score, where higher is better. Its weights replace those in memory.

        It is called only for a run that trains several directions, and for a direction that has dev rows.
        """

    def facts(self) -> dict[str, Any]:
        """Returns the sizes and settings that the step records about this phase."""

    def notes(self) -> list[str]:
        """Returns sentences for the user, such as how many rows were left out."""

    def save(self, folder: Path) -> None:
        """Writes the trained weights, and the files that are needed to use them, into a checkpoint's folder."""

    def load(self, folder: Path, same_phase: bool) -> None:
        """Replaces the trained weights with a checkpoint's. `same_phase` says whether this phase wrote it."""
