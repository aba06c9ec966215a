"""Train one phase, starting from the previous phase's best checkpoint."""

from dataclasses import asdict
from pathlib import Path

import torch

from lrmt.jobs import files
from lrmt.jobs.recipes.schema import Phase, Recipe
from lrmt.jobs.reporting import Reporter, carry_on
from lrmt.jobs.steps.contract import Chosen, StepResult, StepSpec
from lrmt.jobs.training.calibration import remember_device
from lrmt.jobs.training.checkpoints import Checkpoints
from lrmt.jobs.training.device import Device
from lrmt.jobs.training.hardware import Hardware, open_device
from lrmt.jobs.training.history import History
from lrmt.jobs.training.loop import TrainingLoop
from lrmt.jobs.translation.codec import Codec
from lrmt.jobs.translation.decoding_size import DecodingSize
from lrmt.jobs.translation.learner import TranslationLearner
from lrmt.jobs.translation.loading import TrainableModel
from lrmt.jobs.translation.memory_plan import MemoryPlanner, TrainingPlan, Workload
from lrmt.jobs.translation.phase_data import PhaseData
from lrmt.jobs.translation.shape import Shape
from lrmt.jobs.translation.translator import Translator


def train_phase(spec: StepSpec, reporter: Reporter) -> StepResult:
    recipe = spec.recipe
    position, phase = next(each for each in enumerate(recipe.phases) if each[1].name == spec.phase)
    folder = spec.phase_folder(phase.name)
    base, _, corpora = spec.inputs(reporter)

    reporter.progress(0.0, "tokenizing")
    codec, shape = Codec(base), Shape.of(base.config)
    data = PhaseData(recipe, phase, corpora, codec, shape, lambda: carry_on(reporter, 0.0, "tokenizing"))

    reporter.progress(0.0, "loading the model")
    device = open_device(recipe.memory.limit)
    plan = _plan(MemoryPlanner(recipe, base, device), data.workload, device, folder)
    remember_device(device, spec.cache)
    hardware = Hardware.of(device, plan.precision)
    hardware.hold_to(device.budget(recipe.memory.limit) - plan.graphs)
    torch.manual_seed(recipe.seed)
    model = TrainableModel(base, recipe.model, hardware, data.trained_tokens)
    size = DecodingSize(
        shape, device.kind, plan.precision, plan.working, recipe.decoding.dev_beams, recipe.decoding.max_tokens
    )
    translator = Translator(model.transformer, codec, size)
    learner = TranslationLearner(model, translator, data, plan, recipe, phase, reporter.log)
    facts = {
        "device": device.label,
        "precision": plan.precision,
        "quantization": recipe.model.quantization,
        "optimizer_bits": plan.optimizer_bits,
        "trainable_parameters": sum(parameter.numel() for parameter in model.parameters),
        "base_parameters": model.total_parameters,
        "pairs": sum(examples.pairs for examples in data.train),
        "steps": data.order.steps,
        "softmax_rows": data.workload.softmax_rows,
        "dev_set": data.dev_name,
    }
    reporter.log(", ".join(f"{name} {value}" for name, value in facts.items()))

    loop = TrainingLoop(learner, phase, hardware, folder, reporter)
    previous = spec.best_checkpoint(recipe.phases[position - 1].name) if position else Chosen(None, [])
    best = loop.run(previous.path)
    history = loop.history
    summary = {"best_checkpoint": best.path, "best_step": best.step, "dev_set": data.dev_name, "curves": history.curves}
    files.write_json(spec.phase_summary(phase.name), summary)
    facts |= {
        "tokens_per_pass": learner.gradients.tokens_per_pass,
        "activation_checkpointing": model.transformer.recompute,
        "cuda_graphs": learner.gradients.uses_graphs,
        "updates": history.updates,
        "training_seconds": round(history.seconds, 1),
        "best_step": best.step,
        "averaged_steps": history.averaged or None,
        "skipped_steps": history.skipped,
        "tokens_per_second": round(history.tokens / history.seconds),
        "peak_memory_bytes": max(hardware.peak_memory(), *history.curves["peak_memory_bytes"].values()),
    }
    return StepResult(facts, previous.notes + _notes(recipe, phase, data, history, folder))


def _plan(planner: MemoryPlanner, workload: Workload, device: Device, folder: Path) -> TrainingPlan:
    """A phase keeps the plan that its checkpoints were written under, unless it has moved to another device."""
    path = folder / "memory_plan.json"
    saved = files.read_json(path) if Checkpoints(folder).steps() else {}
    if saved and saved.pop("device", device.label) == device.label:
        return TrainingPlan(**saved)
    planner.decoding()  # a model that could not be scored is refused before it is trained
    plan = planner.training(workload, saved.get("optimizer_bits"))
    files.write_json(path, asdict(plan) | {"device": device.label})
    return plan


def _notes(recipe: Recipe, phase: Phase, data: PhaseData, history: History, folder: Path) -> list[str]:
    notes = []
    if history.updates < data.order.steps:
        stopped = f"stopped early, at step {history.updates:,} of {data.order.steps:,}"
        notes.append(f"{stopped}, after {phase.patience} dev checks without a better score.")
    if damaged := Checkpoints(folder).damaged():
        notes.append(f"training carried on without damaged checkpoints: {', '.join(each.name for each in damaged)}.")
    if data.dev_name is None:
        notes.append("there is no dev set, so nothing was measured in training and the last checkpoint is used.")
    if too_long := sum(examples.too_long for examples in data.train):
        notes.append(f"pairs left out for being over {recipe.model.max_tokens} tokens: {too_long:,}.")
    return [f"{phase.name}: {note}" for note in notes]
