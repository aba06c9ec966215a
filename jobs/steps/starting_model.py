"""Writing the model that a phase started from as its checkpoint of step 0.

Few phases end worse than they began, so this is done only for one that did. It needs nothing that was saved in
training, so it serves a phase that an earlier version trained as well.
"""

import shutil
from dataclasses import asdict
from pathlib import Path

import torch

from lrmt.jobs.core.checksums import CHECKSUMS_FILE, STATE_FILE
from lrmt.jobs.runtime.hardware import Hardware
from lrmt.jobs.scoring.history import STARTING_STEP, History
from lrmt.jobs.steps.contract import StepSpec
from lrmt.jobs.training.checkpoints import Checkpoints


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

    base = spec.base()
    cpu = Hardware(torch.device("cpu"), "fp32")
    # The seed gives the first weights that training had, and forking leaves the caller's random state alone.
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(spec.recipe.seed)
        spec.task.save_untrained_model(spec.recipe, phase, base, cpu, folder)
