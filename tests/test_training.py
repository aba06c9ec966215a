"""The steps, called directly."""

import shutil
from collections import Counter
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file

from lrmt.jobs.core.errors import LrmtError, Stopped
from lrmt.jobs.core.reporting import Reporter
from lrmt.jobs.recipes.phases import Phase
from lrmt.jobs.steps.contract import run_step
from lrmt.jobs.training import loop
from lrmt.jobs.training.optimizer import Optimizer, learning_rate
from lrmt.jobs.training.sampler import BatchSampler, Source
from testbed import toy
from tests import models
from tests.steps import Recorder, curves, script_dev_scores


@pytest.mark.parametrize("model", [{"quantization": "nf4"}, {"adapter": "none"}])
def test_a_stopped_run_resumes_to_the_same_weights_and_curves(prepared, toy_model, toy_corpus, model):
    recipe = toy.recipe(toy_model, toy_corpus, steps=14, checkpoint_every=5, directions="both")
    recipe["model"] |= model
    unbroken, broken = prepared(recipe, "unbroken"), prepared(recipe, "broken")
    run_step("train_phase", unbroken, Reporter())
    for stop_at in [("training", 3), ("measuring on dev", 5), ("training", 10), ("measuring on dev", 14)]:
        with pytest.raises(Stopped):
            run_step("train_phase", broken, Recorder(stop_at))
    run_step("train_phase", broken, Reporter())

    first, second = (next(spec.phase_folder("main").glob("step-000014/*.safetensors")) for spec in (unbroken, broken))
    torch.testing.assert_close(load_file(first), load_file(second), rtol=0, atol=0)
    for name in ("loss", "gradient_norm", "learning_rate", "dev_loss", "dev_chrf++"):
        assert curves(broken)[name] == curves(unbroken)[name]


def test_the_best_and_last_two_are_kept_and_the_next_phase_starts_from_the_best(
    prepared, toy_model, toy_corpus, monkeypatch
):
    recipe = toy.recipe(toy_model, toy_corpus, steps=10, checkpoint_every=2)
    recipe["phases"].append({"name": "next", "corpus": "words", "steps": 1})
    spec, recorder = prepared(recipe), Recorder()
    with monkeypatch.context() as patch:
        script_dev_scores(patch, [5, 10, 50, 40, 30, 20])
        run_step("train_phase", spec, recorder)
    assert [(each.step, each.best) for each in recorder.kept] == [(4, True), (8, False), (10, False)]
    assert sorted(map(str, spec.phase_folder("main").glob("step-*"))) == [each.path for each in recorder.kept]

    following = replace(spec, phase="next")
    run_step("train_phase", following, Reporter())
    assert curves(following)["dev_loss"]["0"] == curves(spec)["dev_loss"]["4"]
    assert curves(following)["baseline_dev_loss"] == curves(spec)["baseline_dev_loss"]


def test_a_slow_run_also_checkpoints_by_time(prepared, toy_model, toy_corpus, monkeypatch):
    monkeypatch.setattr(loop, "SECONDS_BETWEEN_CHECKPOINTS", (0, 0))
    script_dev_scores(monkeypatch, [10, 20])
    recorder = Recorder()
    run_step("train_phase", prepared(toy.recipe(toy_model, toy_corpus, steps=4)), recorder)
    assert [(each.step, each.dev_score is not None) for each in recorder.kept] == [(3, False), (4, True)]


def test_a_dev_corpus_chooses_when_the_phase_has_no_dev_rows(prepared, toy_model, toy_corpus, tmp_path):
    recipe = toy.recipe(toy_model, toy_corpus, steps=2)
    recipe["corpora"]["extra"] = {"from": str(toy.write_csv(tmp_path / "dev.csv", toy.pairs(9, 3))), "role": "dev"}
    assert run_step("train_phase", prepared(recipe, "own"), Reporter()).facts["dev_set"] == "words"
    recipe["corpora"]["words"]["holdout"] = {"test": 30}
    assert run_step("train_phase", prepared(recipe, "other"), Reporter()).facts["dev_set"] == "extra"


def test_a_run_without_dev_or_test_rows_finishes_and_says_so(prepared, toy_model, toy_corpus):
    recipe = toy.recipe(toy_model, toy_corpus, steps=4, checkpoint_every=1)
    del recipe["corpora"]["words"]["holdout"]
    spec = prepared(recipe)
    trained, evaluated, plotted = (run_step(kind, spec, Reporter()) for kind in ("train_phase", "evaluate", "plot"))
    assert trained.facts["best_step"] == 4
    assert "no dev set" in trained.notes[0]
    assert (evaluated.scores, len(plotted.artifacts)) == ([], 2)
    assert "no test set" in evaluated.notes[0]


def test_the_baseline_does_not_depend_on_quantisation(prepared, toy_model, toy_corpus, tmp_path):
    baselines = []
    for quantization in ("none", "nf4"):
        recipe = toy.recipe(toy_model, toy_corpus, steps=1, learning_rate=1e-12)
        recipe["model"]["quantization"] = quantization
        spec = prepared(recipe, quantization)
        run_step("train_phase", spec, Reporter())
        scores = run_step("evaluate", replace(spec, cache=tmp_path / quantization / "cache"), Reporter()).scores
        baselines.append([score.value for score in scores if score.model == "baseline"])
        assert [score.value for score in scores if score.model == "main"] == baselines[-1]
    assert baselines[0] == baselines[1]


def test_a_streak_of_non_finite_gradients_fails_the_step(prepared, toy_model, toy_corpus):
    spec = prepared(toy.recipe(toy_model, toy_corpus, steps=40, learning_rate=1e30))
    with pytest.raises(LrmtError, match="not finite for 20 updates"):
        run_step("train_phase", spec, Reporter())


def test_an_overflow_changes_no_weight_and_lowers_the_loss_scale():
    weight = torch.nn.Parameter(torch.ones(2, 2))
    optimizer = Optimizer([weight], Phase(name="p", corpus="c"), replace(models.CPU, precision="fp16"))
    scale = optimizer.loss_scale
    weight.grad = torch.full((2, 2), torch.inf)
    optimizer.step(0.1)
    assert (weight.tolist(), optimizer.loss_scale) == ([[1, 1], [1, 1]], scale / 2)
    weight.grad = torch.full((2, 2), 3 * optimizer.loss_scale)
    assert optimizer.step(0.1) == pytest.approx(6)
    assert weight.grad.norm().item() == pytest.approx(1)
    weight.grad.fill_(torch.nan)
    for _ in range(30):
        optimizer.step(0.1)
    assert optimizer.loss_scale == 1


@pytest.mark.parametrize("bits", [32, 8])
def test_allocating_the_optimizer_early_changes_no_update(bits):
    weights = [torch.nn.Parameter(torch.ones(100, 100)) for _ in range(2)]
    for weight, early in zip(weights, (False, True), strict=True):
        optimizer, weight.grad = (
            Optimizer([weight], Phase(name="p", corpus="c"), models.CPU, bits),
            torch.zeros(100, 100),
        )
        if early:
            optimizer.allocate()
        weight.grad += torch.linspace(-1, 1, 100)
        optimizer.step(0.1)
    assert torch.equal(*weights)


def test_the_rate_warms_up_then_follows_a_cosine():
    phase = Phase(name="p", corpus="c", learning_rate=1, warmup=0.2)
    rates = [learning_rate(phase, step, 10) for step in range(10)]
    assert rates[:3] == [0.5, 1, 1]
    assert rates[6] == pytest.approx(0.5)
    assert 0 < rates[9] < 0.05


def test_both_directions_cover_every_pair_before_repeating_one():
    order = BatchSampler([Source(64, 2)], Phase(name="p", corpus="c", epochs=1), seed=0)
    seen = [example[1:] for step in range(order.steps) for example in order.update(step)]
    assert sorted(row for row, _ in seen[:64]) == list(range(64))
    assert Counter(seen) == {(row, direction): 1 for row in range(64) for direction in (0, 1)}
    assert {direction for _, direction in seen[:16]} == {0, 1}


def test_a_mix_gives_each_corpus_its_share_of_every_stretch_and_repeats_no_row_early():
    order = BatchSampler([Source(96, 1, 3), Source(500, 2, 1)], Phase(name="p", corpus="c", epochs=1), seed=0)
    updates = [order.update(step) for step in range(order.steps)]
    assert [sum(source for source, _, _ in update) for update in updates] == [4] * 8
    assert len({example[:2] for update in updates for example in update}) == 128


def test_replaying_the_first_phase_keeps_the_other_direction(prepared, toy_model, toy_corpus, tmp_path):
    later = toy.write_csv(tmp_path / "later.csv", toy.pairs(300, seed=9, lexicon=toy.DIALECT))
    scores, first_phase = [], None
    for corpus in ("later", {"later": 3, "words": {"weight": 1, "directions": "backward"}}):
        recipe = toy.recipe(toy_model, toy_corpus, steps=80, directions="backward", learning_rate=5e-3)
        recipe["corpora"]["later"] = {"from": str(later)}
        recipe["phases"].append({"name": "next", "corpus": corpus, "steps": 80, "learning_rate": 1e-2})
        spec = prepared(recipe | {"training": {"precision": "fp32"}}, f"run{len(scores)}")
        if first_phase is None:
            run_step("train_phase", spec, Reporter())
            first_phase = spec.phase_folder("main")
        else:  # The two runs differ only in their second phase.
            shutil.copytree(first_phase, spec.phase_folder("main"))
        run_step("train_phase", replace(spec, phase="next"), Reporter())
        found = run_step("evaluate", spec, Reporter()).scores
        scores.append({s.direction[:3]: s.value for s in found if (s.model, s.metric) == ("next", "chrf++")})
    assert scores[1]["eng"] > scores[0]["eng"] + 10
    assert scores[1]["twi"] > 80
