"""Invented words and joined pairs, and the defaults that follow a corpus's size."""

import random
import re
import string
import urllib.parse

import pytest
import yaml

from lrmt import api
from lrmt.api.inputs import reporting_fetcher
from lrmt.api.queueing import checked_recipe
from lrmt.api.views.wording import recipe_text
from lrmt.jobs.core.errors import Stopped
from lrmt.jobs.core.reporting import Reporter
from lrmt.jobs.recipes import new_defaults
from lrmt.jobs.recipes.loading import load_recipe
from lrmt.jobs.recipes.validation import parse_recipe
from lrmt.jobs.steps.contract import run_step
from lrmt.jobs.tasks.translation.phase_data import PhaseData
from lrmt.jobs.training.augmentation import invent_words
from testbed import toy
from tests import homes, models
from tests.steps import Recorder

AUGMENT = {"invented_words": 0.2, "joined_pairs": 0.4}


def phase_data(spec):
    inputs = spec.inputs(Reporter())
    tokenizer = inputs.base.open_tokenizer()
    return PhaseData(spec.recipe, spec.recipe.phases[0], inputs.corpora, tokenizer, inputs.base), tokenizer


def spelled(pieces):
    """Returns the words, with any letter that a vocabulary spells as bytes put together again."""
    return urllib.parse.unquote(re.sub("<0x(..)>", r"%\1", pieces)).split("▁")[1:]


@pytest.mark.parametrize("kind", ["nllb", "joint", "separate"])
def test_an_augmented_pair_is_still_a_translation(prepared, toy_model, toy_corpus, kind):
    recipe = toy.recipe(toy_model, toy_corpus, augment=AUGMENT)
    if kind != "nllb":
        recipe = toy.scratch_recipe(toy_corpus, {"vocabulary": kind}, augment=AUGMENT)
    recipe["model"]["max_tokens"] = 40
    data, tokenizer = phase_data(prepared(recipe))
    template = tokenizer.prompt_template(models.FORWARD)
    invented = real = 0
    for example in [example for step in range(20) for example in data.update(step)]:
        assert example.source[: len(template.before_source)].tolist() == template.before_source
        assert example.target[: len(template.decoder_prompt)].tolist() == template.decoder_prompt
        assert [example.source.tolist().count(tokenizer.end), example.target[1:].tolist().count(tokenizer.end)] == [
            1,
            1,
        ]
        assert max(len(example.source), len(example.target) - 1) <= 40
        assert data.softmax_tokens is None or set(example.target) <= set(data.softmax_tokens)
        source = "".join(tokenizer.pieces(example.source[len(template.before_source) : -1], as_target=False))
        target = "".join(tokenizer.pieces(example.target[len(template.decoder_prompt) : -1]))
        words = spelled(source)
        assert [toy.DIALECT.get(word, word) for word in words] == spelled(target)
        real += sum(word in toy.DIALECT for word in words)
        invented += sum(word not in toy.DIALECT for word in words)
    assert 0.12 < invented / real < 0.25
    assert len(data.update(0)) < 0.9 * len(data.sampler.update(0))


def test_between_two_scripts_only_numbers_are_copied(toy_model):
    tokenizer = models.base(toy_model).open_tokenizer()
    invented = invent_words(["water and money"], ["ውሃ እና ገንዘብ"], tokenizer)
    assert len({tuple(word.source) for word in invented.words}) <= len(
        {tuple(ids) for ids in tokenizer.encode(list(map(str, range(10_000))))}
    )
    assert invented.rate < invent_words(["water and money"], ["nsuo ne sika"], tokenizer).rate


@pytest.mark.slow
def test_an_augmented_phase_resumes_to_the_same_weights(prepared, toy_corpus):
    recipe = toy.scratch_recipe(toy_corpus, augment=AUGMENT, steps=6, checkpoint_every=6)
    unbroken, stopped = prepared(recipe, "unbroken"), prepared(recipe, "stopped")
    with pytest.raises(Stopped):
        run_step("train_phase", stopped, Recorder(stop_at=("training", 3)))
    for spec in (unbroken, stopped):
        run_step("train_phase", spec, Reporter())
    first, second = (each.phase_folder("main") / "step-000006/model.safetensors" for each in (unbroken, stopped))
    assert first.read_bytes() == second.read_bytes()


def submitted(recipe, folder, *overrides):
    return checked_recipe(homes.save_recipe(recipe, folder), overrides, reporting_fetcher())[1]


def plain_recipe(folder, rows):
    generator = random.Random(0)
    text = [["".join(generator.choices(string.ascii_lowercase + "  ", k=50)) for _ in range(2)] for _ in range(rows)]
    recipe = toy.scratch_recipe(toy.write_csv(folder / "pairs.csv", text))
    return recipe | {"model": {"scratch": True}, "phases": [{"name": "main", "corpus": "words"}]}


def test_a_smaller_corpus_gets_a_smaller_model_more_epochs_and_augmentation(tmp_path):
    small, medium, large = (submitted(plain_recipe(tmp_path, rows), tmp_path) for rows in (2000, 10_000, 19_000))
    assert small.phases[0].epochs > medium.phases[0].epochs
    assert small.model.scratch.pieces < medium.model.scratch.pieces < large.model.scratch.pieces
    assert small.model.scratch.width < large.model.scratch.width
    assert small.phases[0].augment.is_on
    unsized = load_recipe(tmp_path / "toy.yaml")
    assert (large.model, large.phases) == (unsized.model, unsized.phases)
    assert {each.decoding.length_reward for each in (small, large)} == {"auto"}


def test_what_a_recipe_sets_is_kept(tmp_path):
    recipe = plain_recipe(tmp_path, 2000)
    usual = submitted(recipe, tmp_path)
    changes = ["model.scratch.pieces=777", "phases.main.steps=5", "phases.main.augment.joined_pairs=0"]
    changed = submitted(recipe, tmp_path, *changes, "decoding.length_reward=1.5")
    assert changed.model.scratch == usual.model.scratch.model_copy(update={"pieces": 777})
    (phase,) = changed.phases
    assert (phase.steps, phase.epochs, changed.decoding.length_reward) == (5, None, 1.5)
    assert phase.augment == usual.phases[0].augment.model_copy(update={"joined_pairs": 0})


def test_a_new_lora_recipe_adapts_every_layer_and_an_older_one_stays_as_it_was(toy_model, toy_corpus, tmp_path):
    recipe = toy.recipe(toy_model, toy_corpus) | {"model": {"base": str(toy_model)}}
    del recipe["phases"][0]["learning_rate"]

    def settings(checked):
        return checked.model.lora and checked.model.lora.targets, checked.phases[0].learning_rate

    assert settings(submitted(recipe, tmp_path)) == (["all-linear"], 1e-3)
    assert settings(submitted(recipe, tmp_path, "model.adapter=none")) == (None, 2e-4)
    older = parse_recipe(recipe)
    assert settings(older) == (None, 2e-4)
    assert settings(submitted(yaml.safe_load(recipe_text(older.as_json())), tmp_path)) == (None, 2e-4)


def test_a_stored_run_keeps_its_settings_when_the_rule_changes(tmp_path, monkeypatch):
    stored = api.show(homes.queue_only(plain_recipe(tmp_path, 2000), tmp_path))["recipe"]
    monkeypatch.setattr(new_defaults, "LARGE_CORPUS_BYTES", 0)
    assert parse_recipe(stored).as_json() == stored
    # A run from before these keys has none of them.
    del stored["phases"][0]["augment"], stored["decoding"]["length_reward"], stored["decoding"]["no_repeat"]
    older = parse_recipe(stored)
    assert (older.phases[0].augment.is_on, older.decoding.length_reward, older.decoding.no_repeat) == (False, 0, 0)
