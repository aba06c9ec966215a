"""What `submit` and the steps do about the device."""

import shutil

import pytest

from lrmt import api
from lrmt.jobs.core import files
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.core.reporting import Reporter
from lrmt.jobs.steps.contract import run_step
from testbed import toy, toy_speech
from tests.test_unusable_cards import RTX_2060, nvidia_smi, plug_in, without_a_real_card  # noqa: F401


@without_a_real_card
def test_submit_queues_nothing_for_a_card_that_torch_cannot_use(plug_in, cli, toy_corpus):  # noqa: F811
    plug_in(RTX_2060)
    with pytest.raises(InputError, match=RTX_2060.driver):
        api.submit(cli.save(toy.scratch_recipe(toy_corpus)))
    assert api.runs() == []


def test_a_resumed_speech_phase_keeps_its_precision(prepared, speech_model, toy_clips):
    recipe = toy_speech.recipe(speech_model("base"), toy_clips, epochs=1, checkpoint_every=1)
    spec = prepared(recipe)
    first = run_step("train_phase", spec, Reporter()).facts["precision"]
    shutil.rmtree(max(spec.phase_folder("main").glob("step-*")))
    plan, other = spec.phase_folder("main") / "memory_plan.json", "bf16" if first == "fp32" else "fp32"
    files.write_json(plan, files.read_json(plan) | {"precision": other})
    assert run_step("train_phase", spec, Reporter()).facts["precision"] == other
