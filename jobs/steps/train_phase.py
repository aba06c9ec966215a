"""Train one phase, starting from the previous phase's best checkpoint."""

import torch

from lrmt.jobs import files
from lrmt.jobs.corpus.store import Part, PreparedCorpus
from lrmt.jobs.errors import InputError
from lrmt.jobs.recipes.schema import Phase, Recipe
from lrmt.jobs.reporting import Reporter
from lrmt.jobs.steps.contract import StepResult, StepSpec
from lrmt.jobs.training.hardware import choose_hardware
from lrmt.jobs.training.loop import TrainingLoop
from lrmt.jobs.translation.codec import Codec
from lrmt.jobs.translation.examples import Examples
from lrmt.jobs.translation.learner import TranslationLearner
from lrmt.jobs.translation.loading import TrainableModel


def train_phase(spec: StepSpec, reporter: Reporter) -> StepResult:
    recipe = spec.recipe
    position, phase = next(each for each in enumerate(recipe.phases) if each[1].name == spec.phase)
    base, _, corpora = spec.inputs()

    reporter.progress(0.0, "tokenizing")
    codec = Codec(base)
    train = Examples(
        corpora[phase.corpus].parts["train"].read(), codec, recipe.directions(phase), recipe.model.max_tokens
    )
    if not train.pairs:
        raise InputError(
            f"every pair of '{phase.corpus}' is over {recipe.model.max_tokens} tokens; raise model.max_tokens"
        )
    dev_name, dev = _choose_dev(recipe, phase, corpora)

    reporter.progress(0.0, "loading the model")
    hardware = choose_hardware(recipe.training.precision, base.family.overflows_in_fp16)
    torch.manual_seed(recipe.seed)
    model = TrainableModel(base, recipe.model, hardware)
    learner = TranslationLearner(recipe, phase, model, codec, train, list(dev.read()) if dev else [])
    facts = hardware.facts() | {
        "quantization": recipe.model.quantization,
        "trainable_parameters": sum(parameter.numel() for parameter in model.parameters),
        "total_parameters": model.total_parameters,
        "pairs": train.pairs,
        "steps": learner.order.steps,
        "softmax_rows": learner.loss.rows,
        "dev_set": dev_name,
    }
    reporter.log(", ".join(f"{name} {value}" for name, value in facts.items()))

    loop = TrainingLoop(learner, phase, hardware, spec.phase_folder(phase.name), reporter)
    best = loop.run(start_from=spec.best_checkpoint(recipe.phases[position - 1].name) if position else None)
    history = loop.history
    summary = {"best_checkpoint": best.path, "best_step": best.step, "dev_set": dev_name, "curves": history.curves}
    files.write_json(spec.phase_summary(phase.name), summary)
    facts |= {
        "best_step": best.step,
        "skipped_steps": history.skipped,
        "tokens_per_second": round(history.tokens / history.seconds),
        "peak_memory_bytes": max(history.curves["peak_memory_bytes"].values()),
    }
    return StepResult(facts, _notes(recipe, phase, train, dev_name))


def _choose_dev(recipe: Recipe, phase: Phase, corpora: dict[str, PreparedCorpus]) -> tuple[str | None, Part | None]:
    for name in [phase.corpus, *(name for name, corpus in recipe.corpora.items() if corpus.role == "dev")]:
        if "dev" in corpora[name].parts:
            return name, corpora[name].parts["dev"]
    return None, None


def _notes(recipe: Recipe, phase: Phase, train: Examples, dev_name: str | None) -> list[str]:
    notes = []
    if dev_name is None:
        notes.append("there is no dev set, so nothing was measured in training and the last checkpoint is used.")
    if train.too_long:
        notes.append(f"left out {train.too_long:,} pairs longer than {recipe.model.max_tokens} tokens.")
    if train.unknown_characters:
        commonest = ", ".join(f"{each!r} ({count:,})" for each, count in train.unknown_characters.most_common(8))
        notes.append(f"the model can neither read nor write {len(train.unknown_characters)} characters: {commonest}.")
    return [f"{phase.name}: {note}" for note in notes]
