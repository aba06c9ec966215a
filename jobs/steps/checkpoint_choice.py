"""Which of a run's checkpoints are scored and used."""

from pathlib import Path

from lrmt.jobs.errors import LrmtError
from lrmt.jobs.recipes.schema import BASELINE
from lrmt.jobs.steps.contract import Chosen, StepSpec
from lrmt.jobs.training.checkpoints import Checkpoints, is_intact


def choose_checkpoints(spec: StepSpec) -> dict[str, Chosen]:
    """The baseline, then each phase's best for a run's own step, or a single checkpoint for an evaluation of it."""
    phases = [phase.name for phase in spec.recipe.phases]
    baseline = {BASELINE: spec.best_checkpoint(BASELINE) if spec.recipe.model.baseline == "head" else Chosen(None, [])}
    if not spec.rescoring:
        return baseline | {name: spec.best_checkpoint(name) for name in phases}
    wants_best = spec.rescoring.request.checkpoint == "best"
    for name in reversed(phases):
        if wants_best and spec.phase_summary(name).exists():
            return baseline | {name: spec.best_checkpoint(name)}
        if not wants_best and (newest := _newest_intact(spec.phase_folder(name))):
            return baseline | {name: newest}
    lacking = "no finished phase, and so no best checkpoint" if wants_best else "no intact checkpoint"
    raise LrmtError(f"{spec.training_folder.name} has {lacking}")


def _newest_intact(phase_folder: Path) -> Chosen | None:
    checkpoints = Checkpoints(phase_folder)
    notes: list[str] = []
    while paths := list(map(checkpoints.path, reversed(checkpoints.steps())))[len(notes) :]:
        if is_intact(paths[0]):
            return Chosen(paths[0], notes)
        if paths[0].exists():  # if not, training on another device has just replaced it
            notes.append(f"{paths[0]} is damaged, so an earlier checkpoint was scored.")
    return None
