"""Which of a run's checkpoints are scored and used.

Each finished phase has one best checkpoint, which may be the model that it started from. Each direction is translated
by the best checkpoint of one of those phases or, if dev prefers it, by the base model, which then has the baseline's
name.
"""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from lrmt.jobs.core import files
from lrmt.jobs.core.checksums import STATE_FILE, is_intact
from lrmt.jobs.core.errors import LrmtError
from lrmt.jobs.core.names import BASELINE
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.recipes.schema import Baseline
from lrmt.jobs.scoring.history import STARTING_STEP, dev_ranks, is_below_baseline, is_start_best
from lrmt.jobs.steps.contract import StepSpec
from lrmt.jobs.training.checkpoints import Checkpoints, best_first, step_of


class ChosenCheckpoint(NamedTuple):
    """A checkpoint, or None for the base model, with anything that the user should know about the choice."""

    path: Path | None
    notes: list[str]


class ScoredModel(NamedTuple):
    """A model that `evaluate` scores."""

    # It has the name of its phase, or that of the baseline.
    name: str
    checkpoint: Path | None
    directions: list[Direction]
    # The directions in which it stands for the run.
    chosen_for: list[Direction]
    # Whether it is no model at all, and its hypotheses are the source sentences.
    copies_source: bool = False


def best_checkpoint(spec: StepSpec, phase: str) -> ChosenCheckpoint:
    """Returns the best checkpoint of a finished phase, or the next best if that has been damaged since."""
    if _is_base_model(spec, phase):
        return ChosenCheckpoint(starting_checkpoint(spec, spec.recipe.phases[0].name), [])
    summary = spec.read_phase_summary(phase)
    checkpoints = Checkpoints(spec.phase_folder(phase))
    if is_start_best(summary["curves"]):
        return ChosenCheckpoint(starting_checkpoint(spec, phase), [])
    ranks = dev_ranks(summary["curves"])
    for step in best_first(checkpoints.steps(), ranks):
        path = checkpoints.path(step)
        if not is_intact(path):
            continue
        # With the best checkpoint damaged, the next best may be worse than the model that the phase started from.
        if step in ranks and ranks[step] < ranks.get(STARTING_STEP, ()):
            path = starting_checkpoint(spec, phase)
        if step == summary["best_step"] or is_intact(checkpoints.path(summary["best_step"])):
            return ChosenCheckpoint(path, [])
        note = f"{phase}: the best checkpoint, of step {summary['best_step']}, is damaged; used step {step_of(path)}."
        return ChosenCheckpoint(path, [note])
    raise LrmtError(f"every checkpoint in {spec.phase_folder(phase)} is damaged or gone; submit the recipe again")


def previous_checkpoint(spec: StepSpec, phase: str) -> ChosenCheckpoint:
    """Returns what a phase goes on from. A first phase has no such checkpoint."""
    before = {later.name: earlier.name for earlier, later in pairwise(spec.recipe.phases)}.get(phase)
    return best_checkpoint(spec, before) if before else ChosenCheckpoint(None, [])


def checkpoint_to_translate_with(spec: StepSpec, phase: str, direction: Direction) -> Path | None:
    """Returns the model that translates text for a phase: the best so far in that direction, or None for the base."""
    names = [each.name for each in spec.recipe.phases]
    earlier = names[: names.index(phase)]
    return best_checkpoint(spec, phase_for(spec, earlier, direction)).path if earlier else None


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
    """Returns the phase with the highest score. The phases are in training order, and a tie goes to the last."""
    return max(reversed(dev_scores), key=dev_scores.__getitem__)


def phase_for(spec: StepSpec, finished: Sequence[str], direction: Direction) -> str:
    """Returns the finished phase whose best checkpoint translates this direction, or the baseline.

    Where the phases were not compared on dev, it is the last one that trained the direction.
    """
    trains_it = [phase.name for phase in spec.recipe.phases if direction in spec.recipe.directions(phase)]
    for phase in reversed(finished):
        summary = spec.read_phase_summary(phase)
        if compared := summary.get("dev_by_direction", {}).get(direction.name):
            return best_phase(compared)
        if phase not in trains_it:
            continue
        # The first phase's best checkpoint is then the base model, and dev prefers it to all that came later.
        if is_start_best(spec.read_phase_summary(finished[0])["curves"]) and is_below_baseline(summary["curves"]):
            return finished[0]
        return phase
    return finished[-1]


def warnings_for(spec: StepSpec, phase: str) -> list[str]:
    """Returns what someone who uses this phase's best checkpoint should be told about it."""
    if _is_base_model(spec, phase):
        return ["training did not help in this direction, so this is the base model."]
    curves = spec.read_phase_summary(phase)["curves"]
    if is_start_best(curves):
        return [f"training did not help in the phase {phase}, so this is the model that the phase started from."]
    if is_below_baseline(curves):
        return [f"the model of the phase {phase} scores worse on dev than the baseline."]
    return []


def choose_models(spec: StepSpec) -> tuple[list[ScoredModel], list[str]]:
    """Returns the models that an `evaluate` step scores, the baseline first, and notes on that choice."""
    recipe = spec.recipe
    directions = recipe.trained_directions
    head = best_checkpoint(spec, BASELINE) if recipe.baseline is Baseline.TRAINED_HEAD else ChosenCheckpoint(None, [])
    baseline = ScoredModel(BASELINE, head.path, directions, [], copies_source=recipe.baseline is Baseline.COPIED_SOURCE)

    finished = [phase.name for phase in recipe.phases if spec.phase_summary(phase.name).exists()]
    # For each finished phase, and for the baseline, these are the directions in which the run uses its model.
    uses: dict[str, list[Direction]] = {name: [] for name in (BASELINE, *finished)}
    if not recipe.phases:
        return [baseline._replace(chosen_for=directions)], []
    if finished:
        for direction in directions:
            uses[phase_for(spec, finished, direction)].append(direction)

    if newest := _newest_if_asked(spec):
        model, notes = _newest_model(spec, *newest, uses)
        return [baseline, model], head.notes + notes
    if not finished:
        raise LrmtError(f"{spec.training_folder.name} has no finished phase, and so no best checkpoint")

    models = [baseline._replace(chosen_for=uses[BASELINE])]
    notes = list(head.notes)
    for name in finished:
        # A run's own evaluation scores every phase. A later one scores only what the run uses.
        scored_directions = uses[name] if spec.rescoring else directions
        if not scored_directions:
            continue
        checkpoint = best_checkpoint(spec, name)
        models.append(ScoredModel(name, checkpoint.path, scored_directions, uses[name]))
        notes += checkpoint.notes
        if spec.rescoring:  # A run's own notes say this already.
            notes += warnings_for(spec, name)
    return models, notes


def _newest_model(
    spec: StepSpec, phase: str, checkpoint: ChosenCheckpoint, uses: dict[str, list[Direction]]
) -> tuple[ScoredModel, list[str]]:
    """Describes a phase's newest checkpoint, which stands for the run for as long as the phase is in training."""
    directions = spec.recipe.trained_directions
    if phase not in uses:
        chosen_for = directions
    elif checkpoint.path == best_checkpoint(spec, phase).path:
        chosen_for = uses[phase]
    else:
        chosen_for = []
    notes = []
    if unused := [direction.name for direction in directions if direction not in chosen_for]:
        notes.append(
            f"The newest checkpoint is not the one that the run uses for {' or '.join(unused)}. "
            "To score that one, use `--checkpoint auto`."
        )
    return ScoredModel(phase, checkpoint.path, directions, chosen_for), notes + checkpoint.notes


def _newest_if_asked(spec: StepSpec) -> tuple[str, ChosenCheckpoint] | None:
    """Returns a phase and its newest checkpoint, or None if the best checkpoints are to be scored."""
    if not spec.rescoring or spec.rescoring.request.checkpoint == "best":
        return None
    for phase in reversed(spec.recipe.phases):
        if spec.rescoring.request.checkpoint == "auto" and spec.phase_summary(phase.name).exists():
            return None
        if newest := _newest_usable(spec, phase.name):
            return phase.name, newest
    raise LrmtError(f"{spec.training_folder.name} has no intact checkpoint")


def _newest_usable(spec: StepSpec, phase: str) -> ChosenCheckpoint | None:
    """Returns the newest intact checkpoint. An average of weights is written last, but counts only if dev chose it."""
    checkpoints = Checkpoints(spec.phase_folder(phase))
    best_step = spec.read_phase_summary(phase)["best_step"] if spec.phase_summary(phase).exists() else None
    passed_over: set[int] = set()
    notes: list[str] = []
    # The folder is listed afresh each time, because training on another device may be replacing checkpoints.
    while steps := set(checkpoints.steps()) - passed_over:
        step = max(steps)
        path = checkpoints.path(step)
        try:
            if is_intact(path):
                if step == best_step or not _is_average(path):
                    return ChosenCheckpoint(path, notes)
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
    return phase == BASELINE and spec.recipe.baseline is not Baseline.TRAINED_HEAD
