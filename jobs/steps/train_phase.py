"""Train one phase, starting from the previous phase's best checkpoint."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path

import torch

from lrmt.jobs.core import files
from lrmt.jobs.core.reporting import KeptCheckpoint, Reporter, report_or_stop
from lrmt.jobs.data.prepared import PreparedCorpus
from lrmt.jobs.decoding.translator import Translator
from lrmt.jobs.models.base_model import BaseModel
from lrmt.jobs.models.families.speech import SpeechShape
from lrmt.jobs.models.loading import TrainableModel
from lrmt.jobs.recipes.phases import Phase
from lrmt.jobs.recipes.schema import BASELINE, Direction
from lrmt.jobs.runtime.calibration import remember_device
from lrmt.jobs.runtime.cores import sharing_cores
from lrmt.jobs.runtime.decoding_size import DecodingSize
from lrmt.jobs.runtime.device import Device
from lrmt.jobs.runtime.hardware import Hardware, favour_speed_on_cpu, open_device
from lrmt.jobs.runtime.memory_planner import MemoryPlanner, TrainingPlan
from lrmt.jobs.runtime.model_shape import ModelShape
from lrmt.jobs.runtime.speech_memory_plan import feature_cache_bytes, plan_speech
from lrmt.jobs.scoring.history import (
    STARTING_STEP,
    Curves,
    History,
    baseline_curves,
    dev_ranks,
    direction_metric,
    harm_without_dev,
    is_below_baseline,
    is_start_best,
    lead_curve,
)
from lrmt.jobs.scoring.names import BY_TASK, LABELS
from lrmt.jobs.steps.checkpoint_choice import best_checkpoint, best_phase, previous_checkpoint, starting_checkpoint
from lrmt.jobs.steps.contract import StepResult, StepSpec
from lrmt.jobs.tasks.speech.learner import SpeechLearner
from lrmt.jobs.tasks.speech.recogniser import open_model
from lrmt.jobs.tasks.translation.learner import TranslationLearner
from lrmt.jobs.tasks.translation.phase_data import PhaseData
from lrmt.jobs.tokenizers.text_tokenizer import PretrainedTokenizer
from lrmt.jobs.training.checkpoints import Checkpoints
from lrmt.jobs.training.loop import Learner, TrainingLoop
from lrmt.jobs.training.sampler import dev_corpus

Corpora = Mapping[str, PreparedCorpus]
DevByDirection = dict[str, dict[str, float]]  # chrF++ on one phase's dev rows, by direction and then by phase


@sharing_cores()
def run(spec: StepSpec, reporter: Reporter) -> StepResult:
    recipe = spec.recipe
    phase = next(each for each in recipe.phases_to_train if each.name == spec.phase)
    folder = spec.phase_folder(phase.name)
    base, _, corpora = spec.inputs(reporter)
    if recipe.model.scratch or recipe.task == "speech":
        favour_speed_on_cpu(is_small=recipe.model.scratch is not None)
    device = open_device(recipe.memory.limit)
    set_up = _for_speech if recipe.task == "speech" else _for_translation
    learner, hardware = set_up(spec, phase, base, corpora, device, reporter)
    facts = {"device": device.label, "precision": hardware.precision, "steps": learner.order.steps}
    reporter.log(", ".join(f"{name} {value}" for name, value in (facts | learner.facts()).items()))

    loop = TrainingLoop(learner, phase, hardware, folder, reporter)
    previous = previous_checkpoint(spec, phase.name)
    best = loop.run(previous.path, save_start=lambda: starting_checkpoint(spec, phase.name))
    history = loop.history
    by_direction = _compare_phases(spec, phase, learner, history.curves, best, reporter)
    summary = {"best_checkpoint": Path(best.path).name, "best_step": best.step, "dev_set": learner.dev_name}
    files.write_json(
        spec.phase_summary(phase.name), summary | {"curves": history.curves, "dev_by_direction": by_direction}
    )
    facts |= learner.facts() | {
        "dev_set": learner.dev_name,
        "updates": history.updates,
        "training_seconds": round(history.seconds, 1),
        "best_step": best.step,
        "averaged_steps": history.averaged or None,
        "skipped_steps": history.skipped,
        learner.speed: round(history.tokens / history.seconds, 1 if recipe.task == "speech" else None),
        "peak_memory_bytes": max(hardware.peak_memory(), *history.curves["peak_memory_bytes"].values()),
    }
    notes = _notes(phase, learner, history, folder) + _notes_on_gain(recipe.task, history.curves, best.step)
    notes += _notes_on_directions(phase, by_direction)
    return StepResult(facts, previous.notes + [f"{phase.name}: {note}" for note in notes])


def _compare_phases(
    spec: StepSpec, phase: Phase, learner: Learner, curves: Curves, best: KeptCheckpoint, reporter: Reporter
) -> DevByDirection:
    """Scores the best checkpoint of each phase so far on this phase's dev rows, in each direction trained so far.

    Training one direction can harm the other, which the base or an earlier phase's model then translates better.
    """
    recipe = spec.recipe
    if not isinstance(learner, TranslationLearner) or learner.dev_name is None:
        return {}
    so_far = recipe.phases[: recipe.phases.index(phase) + 1]
    directions = recipe.directions(*so_far)
    if len(directions) == 1:
        return {}

    def score(candidate: Phase, direction: Direction) -> float:
        checked = curves.get(direction_metric(direction.name), {})  # The dev checks may have scored it already.
        if candidate == phase and best.step in checked:
            return checked[best.step]
        if [candidate] == so_far[-2:-1] and STARTING_STEP in checked:
            return checked[STARTING_STEP]
        checkpoint = Path(best.path) if candidate == phase else best_checkpoint(spec, candidate.name).path
        assert checkpoint
        return learner.dev_chrf(
            checkpoint, direction, lambda _: report_or_stop(reporter, 1.0, "comparing phases on dev")
        )

    compared: DevByDirection = {}
    for direction in directions:
        base = baseline_curves(curves).get(direction_metric(direction.name))
        first = next(index for index, each in enumerate(so_far) if direction in recipe.directions(each))
        scores = {each.name: score(each, direction) for each in so_far[first:]}
        compared[direction.name] = {BASELINE: base[STARTING_STEP]} | scores if base else scores
    return compared


def _for_translation(
    spec: StepSpec, phase: Phase, base: BaseModel, corpora: Corpora, device: Device, reporter: Reporter
) -> tuple[Learner, Hardware]:
    recipe, decoding = spec.recipe, spec.recipe.decoding
    reporter.progress(0.0, "tokenizing")
    codec, shape = PretrainedTokenizer(base), ModelShape.of(base.config)
    data = PhaseData(recipe, phase, corpora, codec, shape, lambda: report_or_stop(reporter, 0.0, "tokenizing"))
    planner = MemoryPlanner(recipe, base, device)

    def make_plan(optimizer_bits: int | None) -> TrainingPlan:
        planner.decoding()  # a model that could not be scored is refused before it is trained
        return planner.training(data.workload, optimizer_bits)

    plan = _plan(make_plan, device, spec.phase_folder(phase.name))
    hardware = _take(device, plan, spec, reporter)
    model = TrainableModel(base, recipe.model, hardware, data.trained_tokens)
    size = DecodingSize(shape, device.kind, plan.precision, plan.working, decoding.dev_beams, decoding.max_tokens)
    translator = Translator(model.transformer, codec, size)
    return TranslationLearner(model, translator, data, plan, recipe, phase, reporter.log), hardware


def _for_speech(
    spec: StepSpec, phase: Phase, base: BaseModel, corpora: Corpora, device: Device, reporter: Reporter
) -> tuple[Learner, Hardware]:
    recipe, baseline = spec.recipe, None
    plan = _plan(lambda _: plan_speech(recipe, SpeechShape.of(base), device), device, spec.phase_folder(phase.name))
    hardware = _take(device, plan, spec, reporter)
    model = open_model(base, recipe, hardware, adapted=phase.name != BASELINE, for_training=True)
    if recipe.model.baseline == "head":
        baseline = {} if phase.name == BASELINE else _best_dev_scores(spec, dev_corpus(recipe, phase, corpora))
    cache = feature_cache_bytes(recipe, plan, device)
    return SpeechLearner(model, recipe, phase, corpora, plan, cache, baseline, reporter.log), hardware


def _best_dev_scores(spec: StepSpec, dev_set: str | None) -> dict[str, float]:
    """The trained head's, if they are of the same clips."""
    summary = files.read_json(spec.phase_summary(BASELINE))
    curves = {name: curve for name, curve in summary["curves"].items() if name.startswith("dev_")}
    best = str(summary["best_step"])
    return {name: curve[best] for name, curve in curves.items() if best in curve and dev_set == summary["dev_set"]}


def _take(device: Device, plan: TrainingPlan, spec: StepSpec, reporter: Reporter) -> Hardware:
    """Ready for the model to be made."""
    reporter.progress(0.0, "loading the model")
    remember_device(device, spec.cache)
    hardware = Hardware.of(device, plan.precision)
    hardware.hold_to(device.budget(spec.recipe.memory.limit) - plan.graphs)
    torch.manual_seed(spec.recipe.seed)
    return hardware


def _plan(make_plan: Callable[[int | None], TrainingPlan], device: Device, folder: Path) -> TrainingPlan:
    """A phase keeps the plan that its checkpoints were written under, unless it has moved to another device."""
    path = folder / "memory_plan.json"
    saved = files.read_json(path) if path.exists() and Checkpoints(folder).steps() else {}
    if saved and saved.pop("device", device.label) == device.label:
        return TrainingPlan(**saved)
    plan = make_plan(saved.get("optimizer_bits"))
    files.write_json(path, asdict(plan) | {"device": device.label})
    return plan


def _notes(phase: Phase, learner: Learner, history: History, folder: Path) -> list[str]:
    notes = []
    if history.updates < learner.order.steps:
        stopped = f"stopped early, at step {history.updates:,} of {learner.order.steps:,}"
        notes.append(f"{stopped}, after {phase.patience} dev checks without a better score.")
    if damaged := Checkpoints(folder).damaged():
        notes.append(f"training carried on without damaged checkpoints: {', '.join(each.name for each in damaged)}.")
    if learner.dev_name is None and not is_start_best(history.curves):
        notes.append("there is no dev set, so nothing was scored in training and the last checkpoint is used.")
    return notes + learner.notes()


def _notes_on_gain(task: str, curves: Curves, best_step: int) -> list[str]:
    """Says so if training made the model no better than it was, or no better than the baseline."""
    advice = "Try a lower learning rate, and check the data with `lrmt-jobs data check`."
    kept = "The model that the phase started from is kept as its best."
    scores, ranks, metric = lead_curve(curves), dev_ranks(curves), f"dev {LABELS[BY_TASK[task][0]]}"
    if not scores:
        harm = harm_without_dev(curves)
        return [f"training did not help: {harm}. {kept} {advice}"] if harm else []
    if best_step == STARTING_STEP:
        trained = max(ranks.keys() - {STARTING_STEP}, key=ranks.__getitem__)
        change = f"{metric} was {scores[STARTING_STEP]:.2f} at the start, and {scores[trained]:.2f} after training"
        if {STARTING_STEP, trained} <= (losses := curves.get("dev_loss", {})).keys():
            change += f", while dev loss went from {losses[STARTING_STEP]:.2f} to {losses[trained]:.2f}"
        return [f"training did not help: {change}. {kept} {advice}"]
    if is_below_baseline(curves):
        baseline = lead_curve(baseline_curves(curves))[STARTING_STEP]
        gap = f"{metric} is {scores[best_step]:.2f} at best, and the baseline's is {baseline:.2f}"
        return [f"training did not help enough to beat the baseline: {gap}."]
    if ranks[best_step] == ranks.get(STARTING_STEP):
        return [f"training did not help: {metric} is {scores[best_step]:.2f}, as it was at the start."]
    return []


def _notes_on_directions(phase: Phase, by_direction: DevByDirection) -> list[str]:
    notes = []
    for direction, scores in by_direction.items():
        if (best := best_phase(scores)) != phase.name:
            model = "the base model" if best == BASELINE else f"the model of the phase {best}"
            notes.append(
                f"for {direction}, {model} is used. On this phase's dev rows its chrF++ is "
                f"{scores[best]:.2f}, against {scores[phase.name]:.2f} for this phase's model."
            )
    return notes
