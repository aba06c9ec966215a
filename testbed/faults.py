"""Harm done to processes and files that a test, or the chaos benchmark, has started or made."""

import json
import time
from contextlib import suppress
from pathlib import Path

import psutil
from safetensors.torch import load_file

from lrmt.jobs.core.reporting import Reporter
from lrmt.jobs.recipes.validation import parse_recipe
from lrmt.jobs.steps.contract import StepSpec, run_step
from lrmt.jobs.steps.registry import TRAIN_PHASE
from lrmt.scheduler.broker import create_app
from lrmt.scheduler.settings import Settings


def tree(pid):
    with suppress(psutil.Error):
        return [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    return []


def signal_all(processes, action):
    """`action` is kill, terminate, suspend or resume."""
    for process in processes:
        with suppress(psutil.Error):
            getattr(process, action)()


def kill_tree(pid):
    """Kills a process and its descendants as a power cut would: none of them sees another die, or starts a new one."""
    signal_all(tree(pid), "suspend")
    signal_all(tree(pid), "kill")


def kill_while_saving(step, run_folder, seconds=30):
    """True if the step died with half a checkpoint on disk."""

    def drafts():
        with suppress(FileNotFoundError):
            return set(Path(run_folder).glob(".attempts/*/.partial-*/step-*/*.safetensors"))
        return set()

    deadline, old = time.monotonic() + seconds, drafts()
    with suppress(psutil.Error):
        while time.monotonic() < deadline and step.is_running():
            if drafts() - old:
                step.suspend()
                time.sleep(0.02)
                if drafts() - old:
                    step.kill()
                    return True
                step.resume()
            time.sleep(0.001)
    return False


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) * 3 // 4] ^= 0x40
    path.write_bytes(content)


def repeat_messages(step_ids, times=10):
    app = create_app(Settings.from_environment())
    with app.connection_for_write() as connection:
        for step_id in list(step_ids) * times:
            app.send_task(TRAIN_PHASE.name, args=[step_id], connection=connection)


def train_unbroken(recipe, folder):
    """The phase's folder, after training outside the queue."""
    spec = StepSpec(parse_recipe(recipe), folder / "run", folder / "cache", "main")
    quiet = Reporter()
    quiet.log = lambda _: None
    for kind in ("prepare", "train_phase"):
        run_step(kind, spec, quiet)
    return spec.phase_folder("main")


def same_checkpoints(first_phase, second_phase):
    """Whether two phases' best and last checkpoints are equal, bit for bit."""

    def weights(phase):
        best = phase / json.loads((phase / "summary.json").read_text())["best_checkpoint"]
        folders = (best, max(phase.glob("step-*")))
        return [
            (folder.name, name, tensor.numpy().tobytes())
            for folder in folders
            for name, tensor in load_file(folder / "adapter_model.safetensors").items()
        ]

    return weights(first_phase) == weights(second_phase)
