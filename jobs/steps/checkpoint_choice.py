"""Which of a run's checkpoints are scored and used.

Each finished phase has one best checkpoint, which may be the model that it started from. Each direction is translated
by the best checkpoint of one of those phases or, if dev prefers it, by the base model.
That then goes by the name of the baseline.
"""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from lrmt.jobs.core import files
from lrmt.jobs.core.errors import LrmtError
from lrmt.jobs.recipes.schema import BASELINE, Direction
from lrmt.jobs.scoring.history import STARTING_STEP, dev_ranks, is_below_baseline, is_start_best
from lrmt.jobs.steps.contract import Chosen, StepSpec
from lrmt.jobs.training.checkpoints import STATE_FILE, Checkpoints, best_first, is_intact, step_of


class ScoredModel(NamedTuple):
    """A model that `evaluate` scores."""

    name: str  # a phase's, or the baseline's
    checkpoint: Path | None
    directions: list[Direction]
    chosen_for: list[Direction]  # the directions in which it stands for the run


def best_checkpoint(spec: StepSpec, phase: str) -> Chosen:
    """Returns the best checkpoint of a finished phase, or the next best if that has been damaged since."""
    if _is_base_model(spec, phase):
        return Chosen(starting_checkpoint(spec, spec.recipe.phases[0].name), [])
    summary, checkpoints = _summary(spec, phase), Checkpoints(spec.phase_folder(phase))
    if is_start_best(summary["curves"]):
        return Chosen(starting_checkpoint(spec, phase), [])
    ranks = dev_ranks(summary["curves"])
    for step in best_first(checkpoints.steps(), ranks):
        if not is_intact(path := checkpoints.path(step)):
            continue
        if step in ranks and ranks[step] < ranks.get(STARTING_STEP, ()):
            path = starting_checkpoint(spec, phase)
        if step == summary["best_step"] or is_intact(checkpoints.path(summary["best_step"])):
            return Chosen(path, [])
        note = f"{phase}: the best checkpoint, of step {summary['best_step']}, is damaged; used step {step_of(path)}."
        return Chosen(path, [note])
    raise LrmtError(f"every checkpoint in {spec.phase_folder(phase)} is damaged or gone; submit the recipe again")


def previous_checkpoint(spec: StepSpec, phase: str) -> Chosen:
    """Returns what a phase goes on from. A first phase has no such checkpoint."""
    before = {later.name: earlier.name for earlier, later in pairwise(spec.recipe.phases)}.get(phase)
    return best_checkpoint(spec, before) if before else Chosen(None, [])


def starting_checkpoint(spec: StepSpec, phase: str) -> Path:
    """Returns the phase's checkpoint of step 0, which is written if it is not there."""
    path = Checkpoints(spec.phase_folder(phase)).path(STARTING_STEP)
    if not is_intact(path):
        from lrmt.jobs.steps.starting_model import save_starting_model  # This imports torch, which is slow.

        if path.exists():
            files.discard(path)
        save_starting_model(spec, phase, previous_checkpoint(spec, phase).path)
    return path


def best_phase(dev_scores: dict[str, float]) -> str:
    """Takes scores by phase, in the order of training. Of equals, the latest is best."""
    return max(reversed(dev_scores), key=dev_scores.__getitem__)


def phase_for(spec: StepSpec, finished: Sequence[str], direction: Direction) -> str:
    """Returns the finished phase whose best checkpoint translates this direction, or the baseline.

    Where the phases were not compared on dev, it is the last one that trained the direction.
    """
    trains_it = [phase.name for phase in spec.recipe.phases if direction in spec.recipe.directions(phase)]
    for phase in reversed(finished):
        summary = _summary(spec, phase)
        if compared := summary.get("dev_by_direction", {}).get(direction.name):
            return best_phase(compared)
        if phase not in trains_it:
            continue
        # The first phase's best checkpoint is then the base model, and dev prefers it to all that came later.
        if is_start_best(_summary(spec, finished[0])["curves"]) and is_below_baseline(summary["curves"]):
            return finished[0]
        return phase
    return finished[-1]


def warnings_for(spec: StepSpec, phase: str) -> list[str]:
    """Returns what someone who uses this phase's best checkpoint should be told about it."""
    if _is_base_model(spec, phase):
        return ["training did not help in this direction, so this is the base model."]
    curves = _summary(spec, phase)["curves"]
    if is_start_best(curves):
        return [f"training did not help in the phase {phase}, so this is the model that the phase started from."]
    if is_below_baseline(curves):
        return [f"the model of the phase {phase} scores worse on dev than the baseline."]
    return []


def choose_models(spec: StepSpec) -> tuple[list[ScoredModel], list[str]]:
    """Returns the models that an `evaluate` step scores, the baseline first, and notes on that choice."""
    recipe = spec.recipe
    directions = recipe.directions(*recipe.phases)
    baseline = best_checkpoint(spec, BASELINE) if recipe.model.baseline == "head" else Chosen(None, [])
    notes = list(baseline.notes)
    finished = [phase.name for phase in recipe.phases if spec.phase_summary(phase.name).exists()]
    chosen = {direction: phase_for(spec, finished, direction) for direction in directions if finished}
    if newest := _newest_if_asked(spec):
        name, (path, damage) = newest
        chosen_for = directions
        if name in finished:
            is_best = path == best_checkpoint(spec, name).path
            chosen_for = [direction for direction in directions if is_best and chosen[direction] == name]
        if unused := [direction.name for direction in directions if direction not in chosen_for]:
            notes.append(
                f"The newest checkpoint is not the one that the run uses for {' or '.join(unused)}. "
                "To score that one, use `--checkpoint auto`."
            )
        models = [ScoredModel(BASELINE, baseline.path, directions, []), ScoredModel(name, path, directions, chosen_for)]
        return models, notes + damage

    if not finished:
        raise LrmtError(f"{spec.training_folder.name} has no finished phase, and so no best checkpoint")
    left_to_base = [direction for direction in directions if chosen[direction] == BASELINE]
    models = [ScoredModel(BASELINE, baseline.path, directions, left_to_base)]
    for name in finished:
        chosen_for = [direction for direction in directions if chosen[direction] == name]
        if spec.rescoring and not chosen_for:
            continue
        checkpoint = best_checkpoint(spec, name)
        models.append(ScoredModel(name, checkpoint.path, chosen_for if spec.rescoring else directions, chosen_for))
        notes += checkpoint.notes
        if spec.rescoring:  # A run's own notes say this already.
            notes += warnings_for(spec, name)
    return models, notes


def _newest_if_asked(spec: StepSpec) -> tuple[str, Chosen] | None:
    """Returns a phase and its newest checkpoint, or None if the best checkpoints are to be scored."""
    if not spec.rescoring or spec.rescoring.request.checkpoint == "best":
        return None
    for phase in reversed(spec.recipe.phases):
        if spec.rescoring.request.checkpoint == "auto" and spec.phase_summary(phase.name).exists():
            return None
        if newest := _newest_usable(spec, phase.name):
            return phase.name, newest
    raise LrmtError(f"{spec.training_folder.name} has no intact checkpoint")


def _newest_usable(spec: StepSpec, phase: str) -> Chosen | None:
    """An average is written last, but it counts only if dev has chosen it."""
    checkpoints = Checkpoints(spec.phase_folder(phase))
    best_step = _summary(spec, phase)["best_step"] if spec.phase_summary(phase).exists() else None
    passed_over: set[int] = set()
    notes: list[str] = []
    # The folder is listed afresh each time, because training on another device may be replacing checkpoints.
    while steps := set(checkpoints.steps()) - passed_over:
        path = checkpoints.path(step := max(steps))
        try:
            if is_intact(path):
                if step == best_step or not _is_average(path):
                    return Chosen(path, notes)
            elif path.exists():
                notes.append(f"{path} is damaged, so an earlier checkpoint was scored.")
        except FileNotFoundError:
            pass
        passed_over.add(step)
    return None


def _is_average(checkpoint: Path) -> bool:
    import torch

    state = torch.load(checkpoint / STATE_FILE, map_location="cpu", weights_only=True, mmap=True)
    return bool(state["history"].get("averaged"))


def _is_base_model(spec: StepSpec, phase: str) -> bool:
    """A speech run's baseline may be a phase that was really trained."""
    return phase == BASELINE and spec.recipe.model.baseline != "head"


def _summary(spec: StepSpec, phase: str) -> dict[str, Any]:
    return dict(files.read_json(spec.phase_summary(phase)))
