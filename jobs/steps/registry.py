"""The kinds of step that a run is made of.

A new kind is a module with a function `run(spec, reporter) -> StepResult`, and a line in `STEP_KINDS`. The registry
names modules and does not import them, because the scheduler and the worker read it and must not load torch.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from lrmt.jobs.recipes.phases import Phase
    from lrmt.jobs.recipes.schema import Recipe


@dataclass(frozen=True)
class StepKind:
    """What the queue needs to know about one kind of step."""

    # The database stores this name, and it names the Celery task.
    name: str
    module: str
    # Whether a run has one such step for each phase, or one in all.
    per_phase: bool = False
    # For a kind that is per phase, this says which phases have such a step.
    applies: Callable[["Recipe", "Phase"], object] = lambda _recipe, _phase: True
    # Whether the step saves its work when it is asked to stop. A more urgent run may then take the device from it,
    # and it is given time to save.
    can_yield: bool = False
    # Whether the step reads the rows that the base model's own runs trained on, which must then be restored if lost.
    needs_lineage: bool = False


class PlannedStep(NamedTuple):
    kind: str
    phase: str | None


PREPARE = StepKind("prepare", "lrmt.jobs.steps.prepare", needs_lineage=True)
GENERATE = StepKind(
    "generate",
    "lrmt.jobs.steps.generate",
    per_phase=True,
    applies=lambda recipe, phase: recipe.to_generate(phase),
    can_yield=True,
)
TRAIN_PHASE = StepKind("train_phase", "lrmt.jobs.steps.train_phase", per_phase=True, can_yield=True)
EVALUATE = StepKind("evaluate", "lrmt.jobs.steps.evaluate", needs_lineage=True)
PLOT = StepKind("plot", "lrmt.jobs.steps.plot")

# In the order in which a run takes them.
STEP_KINDS: list[StepKind] = [PREPARE, GENERATE, TRAIN_PHASE, EVALUATE, PLOT]
# A run of a sweep gets these steps only once it has won on dev.
SCORING_KINDS = (EVALUATE, PLOT)


def step_kind(name: str) -> StepKind:
    """Returns the registered kind with this name."""
    return {kind.name: kind for kind in STEP_KINDS}[name]


def plan_steps(recipe: "Recipe") -> list[PlannedStep]:
    """Returns a run's steps in order. Neighbouring per-phase kinds all finish one phase before the next begins."""
    steps = []
    for per_phase, group in groupby(STEP_KINDS, key=lambda kind: kind.per_phase):
        kinds = list(group)
        if per_phase:
            for phase in recipe.phases_to_train:
                steps += [PlannedStep(kind.name, phase.name) for kind in kinds if kind.applies(recipe, phase)]
        else:
            steps += [PlannedStep(kind.name, None) for kind in kinds]
    return steps
