"""Train one phase, starting from the previous phase's best checkpoint."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from lrmt.jobs.core import files
from lrmt.jobs.core.names import BASELINE
from lrmt.jobs.core.reporting import KeptCheckpoint, Reporter, report_or_stop
from lrmt.jobs.data.generated import generated_file, open_generated
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.recipes.phases import Phase
from lrmt.jobs.recipes.schema import Baseline
from lrmt.jobs.runtime.calibration import remember_device
from lrmt.jobs.runtime.cores import sharing_cores
from lrmt.jobs.runtime.device import Device
from lrmt.jobs.runtime.hardware import Hardware, open_device
from lrmt.jobs.scoring.history import STARTING_STEP, TUNED_CHRF, Curves, History, baseline_curves, direction_metric
from lrmt.jobs.steps.checkpoint_choice import best_checkpoint, previous_checkpoint, starting_checkpoint
from lrmt.jobs.steps.contract import StepInputs, StepResult, StepSpec
from lrmt.jobs.steps.rivals import Rivals
from lrmt.jobs.steps.training_notes import DevByDirection, notes_on_directions, notes_on_gain, notes_on_training
from lrmt.jobs.tasks.protocol import PhaseInputs
from lrmt.jobs.training.dev_sets import dev_corpora, dev_name
from lrmt.jobs.training.learner import Learner
from lrmt.jobs.training.loop import TrainingLoop
from lrmt.jobs.training.saved_plan import resume_or_make_plan


@sharing_cores()
def run(spec: StepSpec, reporter: Reporter) -> StepResult:
    """Trains the phase to its end, from its newest checkpoint if it has one, and writes the phase's summary."""
    phase = next(each for each in spec.recipe.phases_to_train if each.name == spec.phase)
    folder = spec.phase_folder(phase.name)
    inputs = spec.inputs(reporter)
    spec.task.tune_process(spec.recipe)
    device = open_device(spec.recipe.memory.limit)
    learner, hardware = _set_up(spec, phase, inputs, device, reporter)
    facts = {"device": device.label, "precision": hardware.precision, "steps": learner.sampler.steps}
    reporter.log(", ".join(f"{name} {value}" for name, value in (facts | learner.facts()).items()))

    loop = TrainingLoop(learner, phase, hardware, folder, reporter)
    previous = previous_checkpoint(spec, phase.name)
    directions = [direction.name for direction in spec.recipe.directions(phase)]
    # Only its last phase shows whether a run of a sweep can still win.
    rival_folders = spec.rivals if phase == spec.recipe.phases[-1] else ()
    summaries = [replace(spec, folder=each).phase_summary(phase.name) for each in rival_folders]
    rivals = Rivals(summaries, learner.dev_name, directions)
    best = loop.run(previous.path, lambda: starting_checkpoint(spec, phase.name), rivals.is_hopeless)
    history = loop.history

    dev_scores = {} if loop.was_hopeless else _final_dev_scores(spec, learner, history, best, directions, reporter)
    dev_by_direction = _compare_phases(spec, phase, inputs, learner, history.curves, best, reporter)
    summary = {
        "best_checkpoint": Path(best.path).name,
        "best_step": best.step,
        "dev_set": learner.dev_name,
        "curves": history.curves,
        "dev_by_direction": dev_by_direction,
        "directions": directions,
        "steps": learner.sampler.steps,
        "hopeless": loop.was_hopeless,
    }
    files.write_json(spec.phase_summary(phase.name), summary)

    facts |= learner.facts() | _training_facts(learner, history, best, hardware) | {"dev_scores": dev_scores or None}
    if loop.was_hopeless:
        facts["hopeless"] = True
    notes = [
        *notes_on_training(phase, learner, history, folder, loop.was_hopeless),
        *notes_on_gain(spec.task.metrics[0], history.curves, best.step),
        *notes_on_directions(phase, dev_by_direction),
    ]
    return StepResult(facts, previous.notes + [f"{phase.name}: {note}" for note in notes])


def _set_up(
    spec: StepSpec, phase: Phase, inputs: StepInputs, device: Device, reporter: Reporter
) -> tuple[Learner, Hardware]:
    """Plans the phase's memory, holds the device to that plan, and loads the model."""
    recipe = spec.recipe
    baseline_scores = _trained_head_scores(spec, phase, inputs)
    folder = spec.phase_folder(phase.name)
    generated = {name: open_generated(generated_file(folder, name)) for name in recipe.to_generate(phase)}
    builder = spec.task.learner_builder(
        PhaseInputs(recipe, phase, inputs.base, inputs.corpora, generated, reporter, baseline_scores)
    )
    plan = resume_or_make_plan(folder, device, partial(builder.plan_memory, device))

    reporter.progress(0.0, "loading the model")
    remember_device(device, spec.cache)
    hardware = Hardware.of(device, plan.precision)
    hardware.limit_memory(device.budget(recipe.memory.limit) - plan.graphs)
    # Adapters, and a model from scratch, draw their first weights as they are built.
    torch.manual_seed(recipe.seed)
    return builder.build(device, plan, hardware), hardware


def _trained_head_scores(spec: StepSpec, phase: Phase, inputs: StepInputs) -> dict[str, float] | None:
    """Returns the best dev scores of a baseline that is a trained head, or None if the baseline is something else.

    There are no scores while the head itself is trained, or if it was checked on other dev rows than this phase.
    """
    if spec.recipe.baseline is not Baseline.TRAINED_HEAD:
        return None
    if phase.name == BASELINE:
        return {}
    summary = spec.read_phase_summary(BASELINE)
    if summary["dev_set"] != dev_name(spec.recipe, phase, inputs.corpora):
        return {}
    step = str(summary["best_step"])
    return {name: curve[step] for name, curve in summary["curves"].items() if name.startswith("dev_") and step in curve}


def _final_dev_scores(
    spec: StepSpec, learner: Learner, history: History, best: KeptCheckpoint, directions: list[str], reporter: Reporter
) -> dict[str, float]:
    """Settles how the best checkpoint decodes, and returns its leading dev score in each direction that has one."""
    if best.dev_score is None:
        return {}
    scores = learner.tune_decoding(Path(best.path), lambda _: report_or_stop(reporter, 1.0, "tuning decoding on dev"))
    if scores and spec.recipe.baseline is Baseline.COPIED_SOURCE:
        history.curves[TUNED_CHRF] = {best.step: fmean(scores.values())}
    return scores or dict.fromkeys(directions, best.dev_score)


def _compare_phases(
    spec: StepSpec,
    phase: Phase,
    inputs: StepInputs,
    learner: Learner,
    curves: Curves,
    best: KeptCheckpoint,
    reporter: Reporter,
) -> DevByDirection:
    """Scores the best checkpoint of each phase so far on this phase's dev rows, in each direction trained so far.

    Training one direction can harm the other, which the base or an earlier phase's model then translates better.
    """
    recipe = spec.recipe
    so_far = recipe.phases_to_train[: recipe.phases_to_train.index(phase) + 1]
    directions = recipe.directions(*so_far)
    if learner.dev_name is None or len(directions) == 1:
        return {}
    previous = so_far[-2] if len(so_far) > 1 else None

    def on_progress(_fraction: float) -> None:
        report_or_stop(reporter, 1.0, "comparing phases on dev")

    def score(candidate: Phase, direction: Direction) -> float:
        # The dev checks may have scored the candidate already, since this phase began with the previous one's best.
        checked = curves.get(direction_metric(direction.name), {})
        if candidate == phase and best.step in checked:
            return checked[best.step]
        if candidate == previous and STARTING_STEP in checked:
            return checked[STARTING_STEP]
        checkpoint = Path(best.path) if candidate == phase else best_checkpoint(spec, candidate.name).path
        assert checkpoint
        return learner.score_checkpoint(checkpoint, direction, on_progress)

    compared: DevByDirection = {}
    for direction in dev_corpora(recipe, phase, inputs.corpora, directions):
        scores = {}
        if baseline_curve := baseline_curves(curves).get(direction_metric(direction.name)):
            scores[BASELINE] = baseline_curve[STARTING_STEP]
        first = next(index for index, each in enumerate(so_far) if direction in recipe.directions(each))
        for candidate in so_far[first:]:
            scores[candidate.name] = score(candidate, direction)
        is_tolerated = max(scores.values()) - scores[phase.name] <= phase.tolerance
        compared[direction.name] = {phase.name: scores[phase.name]} if phase.tolerance and is_tolerated else scores
    return compared


def _training_facts(learner: Learner, history: History, best: KeptCheckpoint, hardware: Hardware) -> dict[str, Any]:
    return {
        "dev_set": learner.dev_name,
        "updates": history.updates,
        "training_seconds": round(history.seconds, 1),
        "best_step": best.step,
        "averaged_steps": history.averaged or None,
        "skipped_steps": history.skipped,
        learner.speed_metric: round(history.tokens / history.seconds, learner.speed_decimals),
        # Earlier attempts at this phase left their peaks in the curve.
        "peak_memory_bytes": max(hardware.peak_memory(), *history.curves["peak_memory_bytes"].values()),
    }
