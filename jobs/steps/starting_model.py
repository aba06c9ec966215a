"""Writing the model that a phase started from as its checkpoint of step 0.

Few phases end worse than they began, so this is done only for one that did. It needs nothing that was saved in
training, so it serves a phase that an earlier version trained as well.
"""

import shutil
from dataclasses import asdict
from pathlib import Path

import torch

from lrmt.jobs.recipes.schema import BASELINE
from lrmt.jobs.runtime.hardware import Hardware
from lrmt.jobs.scoring.history import STARTING_STEP, History
from lrmt.jobs.steps.contract import StepSpec
from lrmt.jobs.training.checkpoints import CHECKSUMS_FILE, STATE_FILE, Checkpoints


def save_starting_model(spec: StepSpec, phase: str, previous: Path | None) -> None:
    """`previous` is the checkpoint that the phase went on from, or None if it began with the base model."""
    with Checkpoints(spec.phase_folder(phase)).writing(STARTING_STEP) as folder:
        if previous:
            for path in previous.iterdir():
                if path.name not in (STATE_FILE, CHECKSUMS_FILE):
                    shutil.copyfile(path, folder / path.name)
        else:
            _save_untrained_model(spec, phase, folder)
        # Training never resumes from step 0, so there is no optimizer state.
        with (folder / STATE_FILE).open("wb") as file:
            torch.save({"history": asdict(History())}, file)


def _save_untrained_model(spec: StepSpec, phase: str, folder: Path) -> None:
    """It is built on the CPU, because the card may be full."""
    from lrmt.jobs.models.loading import TrainableModel
    from lrmt.jobs.tasks.speech.recogniser import open_model  # These import transformers, which is slow.

    recipe, base, cpu = spec.recipe, spec.base(), Hardware(torch.device("cpu"), "fp32")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(recipe.seed)
        if recipe.task == "speech":
            open_model(base, recipe, cpu, adapted=phase != BASELINE, for_training=True).save(folder)
        else:
            TrainableModel(base, recipe.model.model_copy(update={"quantization": "none"}), cpu).save(folder)
