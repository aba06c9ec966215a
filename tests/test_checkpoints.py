"""Damage to checkpoints, and writes from attempts that were replaced."""

import multiprocessing
import os
import pickle
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from lrmt.jobs.core import fencing, files
from lrmt.jobs.core.checksums import STATE_FILE, is_intact
from lrmt.jobs.core.errors import Stopped
from lrmt.jobs.core.reporting import Reporter
from lrmt.jobs.recipes.validation import parse_recipe
from lrmt.jobs.steps.checkpoint_choice import best_checkpoint
from lrmt.jobs.steps.contract import StepSpec, run_step
from lrmt.jobs.training.checkpoints import Checkpoints
from testbed import faults, toy


@pytest.fixture(scope="module")
def recipe(toy_model, toy_corpus):
    return toy.recipe(toy_model, toy_corpus, steps=12, checkpoint_every=4)


@pytest.fixture(scope="module")
def unbroken(recipe, tmp_path_factory):
    return faults.train_unbroken(recipe, tmp_path_factory.mktemp("unbroken"))


@pytest.fixture
def spec(recipe, unbroken, tmp_path):
    shutil.copytree(unbroken.parents[1], tmp_path / "run")
    return StepSpec(parse_recipe(recipe), tmp_path / "run", tmp_path / "cache", "main")


def paths(spec):
    return sorted(spec.phase_folder("main").glob("step-*"))


DAMAGE = {
    "a flipped bit in the weights": lambda folder: faults.flip_a_byte(folder / "adapter_model.safetensors"),
    "a flipped bit in the optimizer": lambda folder: faults.flip_a_byte(folder / STATE_FILE),
    "a missing file": lambda folder: (folder / "adapter_config.json").unlink(),
    "emptied files": lambda folder: [path.write_bytes(b"") for path in folder.iterdir()],
    "cut weights and no checksums": lambda folder: [
        (folder / "checksums.json").unlink(),
        os.truncate(folder / "adapter_model.safetensors", 9000),
    ],
    "an emptied folder": lambda folder: [path.unlink() for path in folder.iterdir()],
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_training_falls_back_from_a_damaged_checkpoint(spec, unbroken, damage):
    DAMAGE[damage](paths(spec)[-1])
    assert "damaged-step-000012" in run_step("train_phase", spec, Reporter()).notes[0]
    assert faults.same_checkpoints(spec.phase_folder("main"), unbroken)


def test_training_starts_again_when_every_checkpoint_is_damaged(spec, unbroken):
    for path in paths(spec):
        faults.flip_a_byte(path / STATE_FILE)
    run_step("train_phase", spec, Reporter())
    assert faults.same_checkpoints(spec.phase_folder("main"), unbroken)


def test_a_checkpoint_and_plan_of_the_first_release_resume(spec, unbroken):
    shutil.rmtree(paths(spec)[-1])
    for path in paths(spec):
        (path / "checksums.json").unlink()
    plan = spec.phase_folder("main") / "memory_plan.json"
    files.write_json(plan, {key: value for key, value in files.read_json(plan).items() if key != "device"})
    assert run_step("train_phase", spec, Reporter()).notes == []
    assert faults.same_checkpoints(spec.phase_folder("main"), unbroken)


def test_a_phase_that_moves_to_another_device_is_planned_again(spec):
    shutil.rmtree(paths(spec)[-1])
    plan = spec.phase_folder("main") / "memory_plan.json"
    files.write_json(plan, files.read_json(plan) | {"device": "cuda (RTX 2060)", "precision": "fp16", "graphs": 1})
    facts = run_step("train_phase", spec, Reporter()).facts
    assert (facts["precision"] != "fp16", facts["cuda_graphs"]) == (True, False)


def test_a_damaged_best_checkpoint_is_never_scored(spec):
    best = best_checkpoint(spec, "main").path
    faults.flip_a_byte(best / "adapter_model.safetensors")
    result = run_step("evaluate", replace(spec, phase=None), Reporter())
    assert "is damaged; used step" in result.notes[0]
    assert is_intact(Path(result.scores[-1].details["checkpoint"]))


class MakesAFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_loading_a_checkpoint_runs_none_of_its_code(spec, tmp_path):
    newest = paths(spec)[-1]
    (newest / "checksums.json").unlink()
    torch.save(MakesAFile(tmp_path / "ran"), newest / STATE_FILE)
    with pytest.raises(pickle.UnpicklingError):
        run_step("train_phase", spec, Reporter())
    assert not (tmp_path / "ran").exists()


def take_over(folder):
    with fencing.as_attempt(folder, step=1, attempt=3):
        pass


def replace_the_attempt(folder):
    successor = multiprocessing.get_context("fork").Process(target=take_over, args=[folder])
    successor.start()
    successor.join()


@pytest.mark.parametrize("late", ["write", "finish writing", "discard", "start"])
def test_a_replaced_attempt_changes_no_file(tmp_path, late):
    checkpoints, summary = Checkpoints(tmp_path / "main"), tmp_path / "main" / "summary.json"
    with pytest.raises(Stopped), fencing.as_attempt(tmp_path, step=1, attempt=1):
        with checkpoints.writing(10):
            pass
        if late == "finish writing":
            with checkpoints.writing(20) as draft:
                replace_the_attempt(tmp_path)
                draft.mkdir(parents=True, exist_ok=True)  # as `save_pretrained` does
        replace_the_attempt(tmp_path)
        if late == "discard":
            checkpoints.keep_only([])
        if late == "start":
            with fencing.as_attempt(tmp_path, step=1, attempt=2):
                pass
        files.write_json(summary, {})
    assert (checkpoints.steps(), summary.exists()) == ([10], False)
