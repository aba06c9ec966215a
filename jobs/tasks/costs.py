"""What a run asks of a machine, in units that do not depend on the machine's speed.

Each task counts these, and the one forecaster in steps/forecast.py turns them into a forecast.
"""

from dataclasses import dataclass

from lrmt.jobs.core import disk
from lrmt.jobs.runtime.memory_planner import TrainingPlan

# A phase keeps its best checkpoint and its two newest.
KEPT_CHECKPOINTS = 3
MOVE_HOME = "set LRMT_HOME to a folder on a larger disk"


@dataclass(frozen=True)
class Operations:
    """Floating-point operations, of two kinds that reach different shares of a device's speed."""

    # Those on whole sequences at once, as in training.
    batched: float = 0.0
    # Those of a search that writes one token at a time.
    stepwise: float = 0.0


@dataclass(frozen=True)
class PhaseCost:
    phase: str
    updates: int
    plan: TrainingPlan
    operations: Operations
    checkpoint_bytes: int
    # Main memory that holds features between epochs.
    cache_bytes: int = 0
    # The cost of the step that first translates the phase's text in one language, if it has any.
    generation: "EvaluationCost | None" = None


@dataclass(frozen=True)
class EvaluationCost:
    precision: str
    operations: Operations
    tensor_bytes: int
    # The part of a process's usual overhead that this step does without, because it imports less.
    unused_library_bytes: int = 0


@dataclass(frozen=True)
class RunCost:
    phases: list[PhaseCost]
    evaluation: EvaluationCost
    # All that the run's data takes on disk, and the part of it that has still to be written.
    data_bytes: int
    data_needs: list[disk.Need]
    download_bytes: int
