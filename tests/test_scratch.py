"""Models that start from random weights."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

from lrmt import api
from lrmt.jobs.core.errors import InputError, Stopped
from lrmt.jobs.core.reporting import Reporter
from lrmt.jobs.data.prepared import Part
from lrmt.jobs.documents.translated import Translating
from lrmt.jobs.exporting.formats import export_model
from lrmt.jobs.models.loading import TrainableModel
from lrmt.jobs.models.trained_model import TrainedModel
from lrmt.jobs.recipes.loading import find_recipe, load_recipe
from lrmt.jobs.recipes.validation import parse_recipe
from lrmt.jobs.steps.checkpoint_choice import best_checkpoint
from lrmt.jobs.steps.contract import StepSpec, run_step
from lrmt.jobs.tasks import TRANSLATION
from testbed import toy
from tests import models
from tests.cards import from_card
from tests.models import first_tries
from tests.steps import Recorder, curves, script_dev_scores

pytestmark = pytest.mark.filterwarnings("ignore:Recommended")

FP32 = {"training": {"precision": "fp32"}}  # For models this small, it is quicker than bf16.
SHAPES = [
    (norm, vocabulary, tied)
    for norm in ("pre", "post")
    for vocabulary in ("joint", "separate")
    for tied in (True, False)
    if (norm, vocabulary, tied) != ("pre", "separate", True)
]
# Between them, these two have each value of each setting.
SHAPES_TRAINED_FULLY = [("post", "joint", True), ("pre", "separate", False)]


def lines(path):
    return Path(path).read_text().splitlines()


@pytest.mark.slow
@pytest.mark.parametrize(("norm", "vocabulary", "tied"), SHAPES)
def test_each_shape_learns_and_exports_to_plain_transformers(prepared, toy_corpus, tmp_path, norm, vocabulary, tied):
    is_trained_fully = (norm, vocabulary, tied) in SHAPES_TRAINED_FULLY
    steps = 140 if is_trained_fully else 60
    shape = {"norm": norm, "vocabulary": vocabulary, "tied": tied}
    recipe = toy.scratch_recipe(toy_corpus, shape, steps=steps, checkpoint_every=steps // 2, learning_rate=6e-3)
    spec = prepared(recipe | FP32 | {"decoding": {"beams": 1}})
    facts = run_step("train_phase", spec, Reporter()).facts
    scores = {(each.model, each.metric): each for each in run_step("evaluate", spec, Reporter()).scores}
    if is_trained_fully:
        assert scores["main", "chrf++"].value > 80
    # There are twelve words, so a model that ignored its source would have a loss of about 2.4.
    assert curves(spec)["dev_loss"][str(steps)] < 2
    assert facts["base_parameters"] >= facts["trainable_parameters"]
    # The shape's count leaves out biases and norms.
    assert facts["trainable_parameters"] == pytest.approx(spec.base().shape.weights, rel=0.03)

    def comparable(outputs):
        """A barely trained model may loop until its output is cut, and each engine cuts at its own length."""
        return [output if is_trained_fully else output.split()[:8] for output in outputs]

    hypotheses = Path(scores["main", "bleu"].hypotheses)
    sources, expected = lines(hypotheses.with_name("test.source")), comparable(lines(hypotheses))
    # Agreement between the engines would prove little if the model always wrote the same thing.
    assert len(set(lines(hypotheses))) >= 10
    trained = TrainedModel("run", spec.recipe, spec.base(), best_checkpoint(spec, "main").path)
    export_model(trained, "merged", [], tmp_path / "out")
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "out")
    model, loading = AutoModelForSeq2SeqLM.from_pretrained(tmp_path / "out", output_loading_info=True)
    assert not loading["missing_keys"]
    # transformers counts the token that starts the decoder, and would cut at 20 if the export set no limit.
    assert model.generation_config.max_length == spec.recipe.decoding.max_tokens + 1 == 257
    limit = {} if is_trained_fully else {"max_length": 16}
    written = model.generate(**tokenizer(sources, padding=True, return_tensors="pt"), **limit)
    assert comparable(tokenizer.batch_decode(written, skip_special_tokens=True)) == expected
    translated = TRANSLATION.open_translator(trained, Translating(), tmp_path).with_sentences(sources)
    assert comparable(first_tries(translated, lines(hypotheses))) == expected
    export_model(trained, "ctranslate2", [], tmp_path / "converted")
    assert comparable(map(from_card(tmp_path / "converted")["translate"], sources)) == expected


@pytest.fixture(scope="module")
def tokenizer(toy_corpus, tmp_path_factory):
    recipe, folder = toy.scratch_recipe(toy_corpus, directions="both"), tmp_path_factory.mktemp("tokenizer")
    run_step("prepare", spec := StepSpec(parse_recipe(recipe), folder / "run", folder / "cache"), Reporter())
    return spec.base().open_tokenizer()


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="▁")))
@example("नेपाली\u200d। ｆｕｌｌ ½ “ɛ” 🙂")
@example(">>eng_Latn<< </s> <pad> <unk> <0x41>")
def test_any_text_survives_the_tokenizer(tokenizer, text):
    sentence = " ".join(text.split())
    (ids,) = tokenizer.encode([sentence])
    assert tokenizer.decode([ids]) == [sentence]
    assert not {*tokenizer.tokenizer.all_special_ids, *tokenizer.prompt_template(models.FORWARD).before_source} & set(
        ids
    )


def test_the_tokenizer_learns_from_training_rows_alone(prepared, toy_corpus, tmp_path):
    recipe = toy.scratch_recipe(toy_corpus)
    for role, word in (("dev", "ŋŋŋ"), ("test", "ʃʃʃ"), ("train", "ʒʒʒ")):  # the last is in no phase
        rows = [(f"{word} {source}", f"{word} {target}") for source, target in toy.pairs(99, 5)]
        recipe["corpora"][role] = {"from": str(toy.write_csv(tmp_path / f"{role}.csv", rows)), "role": role}
    pieces = json.loads((prepared(recipe).text_folder / "vocab.json").read_text())
    assert "▁ɔkraman" in pieces
    assert not set("".join(pieces)) & set("ŋʃʒ")


def test_separate_vocabularies_serve_one_direction_only(prepared, toy_corpus):
    base = prepared(toy.scratch_recipe(toy_corpus, {"vocabulary": "separate"})).base()
    assert "▁ɔkraman" in base.read_json("vocab.json").keys() - base.read_json("target_vocab.json").keys()
    base.text_family.prompts.check_languages([models.FORWARD])
    with pytest.raises(InputError, match="cannot learn eng_Latn-twi_Latn"):
        base.text_family.prompts.check_languages([models.FORWARD, models.BACKWARD])


def test_too_few_pieces_for_the_alphabet_is_explained(prepared, tmp_path):
    rows = [(f"{chr(0x4E00 + index)} a", f"word {index}") for index in range(200)]
    recipe = toy.scratch_recipe(toy.write_csv(tmp_path / "wide.csv", rows), {"pieces": 300})
    recipe["corpora"]["words"]["clean"] = {"wrong_script": False, "max_ratio": None}
    with pytest.raises(InputError, match=r"pieces: .* need 4\d\d"):
        prepared(recipe)


@pytest.mark.slow
def test_a_stopped_run_resumes_to_the_same_average(prepared, toy_corpus):
    recipe = toy.scratch_recipe(toy_corpus, steps=14, average=3, directions="both")
    unbroken, broken = prepared(recipe, "unbroken"), prepared(recipe, "broken")
    facts = run_step("train_phase", unbroken, Reporter()).facts
    for stop_at in [("training", 3), ("measuring on dev", 8), ("measuring on dev", 14)]:
        with pytest.raises(Stopped):
            run_step("train_phase", broken, Recorder(stop_at))
    for _ in range(2):  # the second time, as if it had died before recording its end
        assert run_step("train_phase", broken, Reporter()).facts["averaged_steps"] == facts["averaged_steps"]

    first, second = (spec.phase_folder("main") / "step-000015/model.safetensors" for spec in (unbroken, broken))
    torch.testing.assert_close(load_file(first), load_file(second), rtol=0, atol=0)
    for name in ("loss", "dev_loss", "dev_chrf++"):
        assert curves(broken)[name] == curves(unbroken)[name]


@pytest.mark.parametrize(("score_of_average", "best_step"), [(60, 21), (45, 8)])
@pytest.mark.slow
def test_patience_stops_training_and_the_best_checkpoints_are_averaged(
    prepared, toy_corpus, monkeypatch, score_of_average, best_step
):
    spec = prepared(toy.scratch_recipe(toy_corpus, steps=400, patience=3, average=2))
    script_dev_scores(monkeypatch, [10, 50, 20, 30, 50 - 1e-9, score_of_average])
    result = run_step("train_phase", spec, Reporter())
    assert [result.facts[key] for key in ("updates", "averaged_steps", "best_step")] == [20, [8, 20], best_step]
    assert "stopped early, at step 20 of 400" in result.notes[0]
    if best_step == 8:
        one, other, mean = (
            load_file(spec.phase_folder("main") / f"step-{n:06}/model.safetensors") for n in (8, 20, 21)
        )
        torch.testing.assert_close(mean, {name: (one[name] + other[name]) / 2 for name in mean})


@pytest.mark.slow
def test_the_seed_governs_the_first_weights_and_a_second_phase_carries_on(prepared, toy_corpus):
    recipe = toy.scratch_recipe(toy_corpus, steps=4)
    recipe["phases"].append({"name": "next", "corpus": "words", "steps": 1})
    spec, starts = prepared(recipe), []
    for seed in (1, 1, 2):
        torch.manual_seed(seed)
        starts.append(models.flat(TrainableModel(spec.base(), spec.recipe.model, models.CPU).parameters))
    assert [torch.equal(starts[0], other) for other in starts[1:]] == [True, False]
    for phase in ("main", "next"):
        run_step("train_phase", replace(spec, phase=phase), Reporter())
    assert curves(replace(spec, phase="next"))["dev_loss"]["0"] == curves(spec)["dev_loss"]["4"]


@pytest.mark.slow
@pytest.mark.usefixtures("inline_steps")
def test_a_run_learns_both_directions_and_serves_as_the_base_of_a_lora_run(cli, toy_corpus, tmp_path, home):
    standard = toy.write_csv(tmp_path / "standard.csv", toy.pairs(900, 7, toy.STANDARD))
    recipe = toy.scratch_recipe(standard, steps=210, checkpoint_every=70, directions="both", learning_rate=6e-3)
    recipe["phases"][0]["augment"] = False
    path = cli.save(recipe | FP32 | {"probes": ["εna agya fie"]})
    assert cli.json("submit", path, "--dry-run")["forecast"]["download_bytes"] == 0
    first = cli.json("submit", path, "--wait")
    scores = {(each["model"], each["direction"][:3]): each for each in first["results"] if each["metric"] == "chrf++"}
    assert min(scores["main", source]["value"] for source in ("twi", "eng")) > 85
    copied = Path(scores["baseline", "twi"]["hypotheses"])
    assert lines(copied) == lines(copied.with_name("test.source"))
    assert len(first["artifacts"]) == 8

    shown = cli.json("show", first["run"])
    own = [(each["step"], each["output"]) for each in shown["probes"] if each["source"] == "ɛna agya fie"]
    assert [step for step, _ in own] == [70, 140, 210, 211]
    assert own[2][1] == "mother father house"
    assert "main 210  mother father house" in cli.run("show", first["run"], "--verbose").stdout
    dev = {target for _, target in Part(**shown["steps"][0]["facts"]["corpora"]["words"]["dev"]).read()}
    assert len({each["source"] for each in shown["probes"]} & dev) == 3
    assert api.translator(first["run"], backward=True)(["dog tree sun"]) == ["ɔkraman dua owia"]

    cli.run("export", first["run"], "--output", "both")
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "both")
    assert tokenizer.tokenize(">>twi_Latn<< dog tree") == [">>twi_Latn<<", "▁dog", "▁tree"]

    adapted = toy.recipe(f"run:{first['run']}", toy_corpus, steps=70, learning_rate=5e-3)
    second = cli.json("submit", cli.save(adapted | FP32), "--wait")
    baseline, trained = (each["value"] for each in second["results"] if each["metric"] == "chrf++")
    assert 20 < baseline < trained - 20
    assert "builds on" in cli.run("delete", first["run"], status=2).stderr
    cli.run("prune")
    assert api.translator(second["run"])(["ɛna agya fie"]) == ["father child water"]
    assert "use --format merged" in cli.run("export", second["run"], "--format", "adapter", status=2).stderr
    cli.run("delete", second["run"])
    assert {path.stem for path in (home / "cache/models").iterdir()} == {first["run"]}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["model.base=google-t5/t5-small"], "either `base`"),
        (["model.scratch=false"], "either `base`"),
        (["model.adapter=lora"], "need a base"),
        (["model.scratch.heads=7"], "among 7 heads"),
        (["model.scratch.layers=3"], "Did you mean"),
        (["model.scratch={norm: pre, vocabulary: separate, tied: true}"], "set tied to false"),
        (["model.scratch.vocabulary=separate", "phases.main.directions=both"], "needs a joint vocabulary"),
        (["phases.main.batch_tokens=64"], "at least 256"),
        (["phases.main.warmup=1.5"], "whole number, or a share"),
        (["probes=[A dog.]", "phases.main.directions=backward"], "no phase translates from 'eng_Latn'"),
    ],
)
def test_a_shape_or_setting_that_cannot_work_is_refused(overrides, message):
    with pytest.raises(InputError, match=message):
        load_recipe(find_recipe("multi30k"), overrides)


def test_patience_without_dev_rows_is_refused(cli, toy_corpus):
    recipe = toy.scratch_recipe(toy_corpus, patience=2)
    recipe["corpora"]["words"]["holdout"] = {"test": 30}
    assert "needs dev rows" in cli.run("submit", cli.save(recipe), status=2).stderr
