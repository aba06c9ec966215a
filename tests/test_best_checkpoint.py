"""The starting model as a candidate for best, and which checkpoint an evaluation scores."""

import shutil
from dataclasses import replace

import pytest
from safetensors.torch import load_file

from lrmt.jobs.core import files
from lrmt.jobs.core.errors import Stopped
from lrmt.jobs.core.reporting import Reporter
from lrmt.jobs.recipes.schema import EvaluationRequest
from lrmt.jobs.scoring.history import is_start_best
from lrmt.jobs.steps.checkpoint_choice import best_checkpoint, choose_models, phase_for
from lrmt.jobs.steps.contract import Rescoring, run_step
from lrmt.jobs.training.loop import TrainingLoop
from testbed import faults, toy, toy_speech
from tests import models
from tests.steps import Recorder, curves, script_dev_scores

WRECKING = {"learning_rate": 0.9, "steps": 6}
QUICK = {"decoding": {"beams": 1, "max_tokens": 16}, "training": {"precision": "fp32"}}


def lead_scores(spec):
    scores = run_step("evaluate", spec, Reporter()).scores
    return {each.model: each.value for each in scores if each.metric in ("chrf++", "cer")}


def scored(spec, **request):
    """Returns the phase and folder name of each trained model that an evaluation would score."""
    rescoring = Rescoring(spec.folder, EvaluationRequest(**request), [])
    return [(each.name, each.checkpoint.name) for each in choose_models(replace(spec, rescoring=rescoring))[0][1:]]


@pytest.mark.parametrize("model", [{"quantization": "nf4"}, {"adapter": "none"}])
def test_a_wrecked_first_phase_keeps_the_base_model_and_the_next_starts_from_it(prepared, toy_model, toy_corpus, model):
    recipe = toy.recipe(toy_model, toy_corpus, **WRECKING) | QUICK
    recipe["model"] |= model
    recipe["phases"].append({"name": "next", "corpus": "words", **WRECKING})
    spec, recorder = prepared(recipe), Recorder()
    result = run_step("train_phase", spec, recorder)
    assert [(each.step, each.best) for each in recorder.kept] == [(0, True), (6, False)]
    assert "main: training did not help: dev chrF++ was" in result.notes[0]
    assert files.read_json(spec.phase_summary("main"))["best_checkpoint"] == "step-000000"

    following = replace(spec, phase="next")
    assert run_step("train_phase", following, Reporter()).facts["best_step"] == 0
    assert curves(following)["dev_loss"]["0"] == curves(spec)["dev_loss"]["0"]
    scores = lead_scores(spec)
    assert scores["next"] == scores["main"] == scores["baseline"] > 30


def test_a_wrecked_later_phase_keeps_what_the_earlier_one_learned_even_if_it_is_run_again(
    prepared, toy_model, toy_corpus
):
    recipe = toy.recipe(toy_model, toy_corpus, steps=20) | QUICK
    recipe["phases"].append({"name": "next", "corpus": "words", "checkpoint_every": 3, "average": 2, **WRECKING})
    spec = prepared(recipe)
    assert run_step("train_phase", spec, Reporter()).notes == []
    for _ in range(2):  # The second time is as if it had died before recording its end.
        facts = run_step("train_phase", replace(spec, phase="next"), Reporter()).facts
        assert (facts["best_step"], facts["averaged_steps"]) == (0, [3, 6])
    earlier, kept = (best_checkpoint(spec, name).path / "adapter_model.safetensors" for name in ("main", "next"))
    assert earlier.read_bytes() == kept.read_bytes()
    faults.flip_a_byte(kept)
    assert best_checkpoint(spec, "next") == (kept.parent, [])
    assert earlier.read_bytes() == kept.read_bytes()


def test_without_a_dev_set_a_fall_on_training_rows_keeps_the_starting_model(prepared, toy_model, toy_corpus):
    recipe = toy.recipe(toy_model, toy_corpus, **WRECKING) | QUICK
    recipe["corpora"]["words"]["holdout"] = {"test": 10}
    spec = prepared(recipe)
    with pytest.raises(Stopped):
        run_step("train_phase", spec, Recorder(("training", 3)))
    result = run_step("train_phase", spec, Reporter())
    assert (result.facts["best_step"], len(result.notes)) == (0, 1)
    assert "training did not help: chrF++ on a sample of the training rows fell" in result.notes[0]
    scores = lead_scores(spec)
    assert scores["main"] == scores["baseline"]


def test_measuring_a_sample_without_a_dev_set_changes_no_weight(prepared, toy_model, toy_corpus, monkeypatch):
    recipe = toy.recipe(toy_model, toy_corpus, steps=8)
    del recipe["corpora"]["words"]["holdout"]
    measured, unmeasured = prepared(recipe, "measured"), prepared(recipe, "unmeasured")
    assert run_step("train_phase", measured, Reporter()).facts["best_step"] == 8
    monkeypatch.setattr(TrainingLoop, "_measure_sample", lambda _: None)
    run_step("train_phase", unmeasured, Reporter())
    assert faults.same_checkpoints(measured.phase_folder("main"), unmeasured.phase_folder("main"))


@pytest.mark.parametrize(
    ("found", "start_is_best"),
    [
        ({"dev_chrf++": [40, 39, 12], "dev_loss": [2, 1, 1]}, True),
        ({"dev_chrf++": [40, 12, 41], "dev_loss": [2, 3, 3]}, False),
        ({"dev_chrf++": [0, 0, 0], "dev_loss": [6, 30, 55]}, True),
        ({"dev_chrf++": [100, 100, 100], "dev_loss": [2, 1, 0.5]}, False),
        ({"dev_wer": [100, 100], "dev_cer": [60, 100], "dev_loss": [3, 2]}, True),
        ({"dev_chrf++": [3, 7], "dev_loss": [6, 55]}, True),
        ({"dev_chrf++": [20, 35], "dev_loss": [2, 6]}, False),
        ({"sample_loss": [6, 55]}, True),
        ({"loss": [6, 20, 55]}, True),
        ({"loss": [0.5, 2.5, 1.5]}, False),
    ],
)
def test_loss_decides_ties_and_tells_a_wreck_from_a_weak_model(found, start_is_best):
    assert is_start_best({name: dict(enumerate(values)) for name, values in found.items()}) == start_is_best


def test_a_dip_below_the_starting_score_uses_no_patience(prepared, toy_model, toy_corpus, monkeypatch):
    spec = prepared(toy.recipe(toy_model, toy_corpus, steps=4, checkpoint_every=1, patience=1) | QUICK)
    script_dev_scores(monkeypatch, [50, 20, 30, 40, 60])
    result = run_step("train_phase", spec, Reporter())
    assert (result.facts["best_step"], result.notes) == (4, [])


def test_a_damaged_best_gives_way_to_the_starting_model_if_the_rest_are_worse(
    prepared, toy_model, toy_corpus, monkeypatch
):
    spec = prepared(toy.recipe(toy_model, toy_corpus, steps=2, checkpoint_every=1) | QUICK)
    script_dev_scores(monkeypatch, [50, 60, 5])
    run_step("train_phase", spec, Reporter())
    faults.flip_a_byte(best_checkpoint(spec, "main").path / "adapter_model.safetensors")
    assert "is damaged; used step 0" in best_checkpoint(spec, "main").notes[0]


def test_an_older_run_that_went_on_from_a_wrecked_phase_falls_back_to_the_base_model(prepared, toy_model, toy_corpus):
    recipe = toy.recipe(toy_model, toy_corpus)
    recipe["phases"].append({"name": "next", "corpus": "words"})
    spec = prepared(recipe)
    for name, (start, end) in {"main": (50, 2), "next": (2, 9)}.items():
        found = {"dev_chrf++": {0: start, 6: end}, "baseline_dev_chrf++": {0: 50}}
        files.write_json(spec.phase_summary(name), {"best_step": 6, "curves": found})
    assert phase_for(spec, ["main", "next"], models.FORWARD) == "main"


@pytest.mark.parametrize("holdout", [{"dev": 10, "test": 10}, {"test": 10}])
def test_a_wrecked_recogniser_keeps_its_starting_model(prepared, speech_model, toy_clips, holdout):
    recipe = toy_speech.recipe(speech_model("base"), toy_clips, epochs=0.5, learning_rate=0.9)
    recipe["corpora"]["clips"]["holdout"] = holdout
    spec = prepared(recipe)
    result = run_step("train_phase", spec, Reporter())
    assert (result.facts["best_step"], "training did not help" in result.notes[-1]) == (0, True)
    kept = load_file(best_checkpoint(spec, "main").path / "bottleneck.safetensors")
    assert max(tensor.abs().max() for tensor in kept.values()) < 0.01
    assert lead_scores(spec).keys() == {"baseline", "main"}


def test_a_rejected_average_is_never_scored_and_random_weights_are_no_candidate(prepared, toy_corpus, monkeypatch):
    spec = prepared(toy.scratch_recipe(toy_corpus, steps=12, average=2) | QUICK)
    with monkeypatch.context() as patch, pytest.raises(Stopped):
        script_dev_scores(patch, [0.5, 0.3, 0.1])
        run_step("train_phase", spec, Recorder(("measuring on dev", 12)))
    assert scored(spec) == scored(spec, checkpoint="newest") == [("main", "step-000012")]

    with monkeypatch.context() as patch:
        script_dev_scores(patch, [0.1, 0.2])
        result = run_step("train_phase", spec, Reporter())
    assert "did not help enough to beat the baseline" in result.notes[0]
    assert (spec.phase_folder("main") / "step-000013").exists()
    assert scored(spec) == scored(spec, checkpoint="best") == [("main", "step-000004")]
    assert scored(spec, checkpoint="newest") == [("main", "step-000012")]

    shutil.rmtree(spec.phase_folder("main") / "step-000013")
    script_dev_scores(monkeypatch, [0.1, 0.9])
    run_step("train_phase", spec, Reporter())
    assert scored(spec) == scored(spec, checkpoint="newest") == [("main", "step-000013")]


def test_auto_follows_a_phase_in_training_and_then_takes_the_best(prepared, toy_model, toy_corpus, monkeypatch):
    recipe = toy.recipe(toy_model, toy_corpus, steps=2, checkpoint_every=1) | QUICK
    recipe["phases"].append({"name": "next", "corpus": "words", "steps": 3})
    spec = prepared(recipe)
    script_dev_scores(monkeypatch, [10, 30, 20, 10, 30])
    run_step("train_phase", spec, Reporter())
    assert scored(spec) == [("main", "step-000001")]
    with pytest.raises(Stopped):
        run_step("train_phase", replace(spec, phase="next"), Recorder(("training", 2)))
    assert (scored(spec), scored(spec, checkpoint="best")) == ([("next", "step-000002")], [("main", "step-000001")])
