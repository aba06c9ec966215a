"""The length reward, the ban on repeats, and the mismatched figure that keeps them honest."""

import re
from itertools import pairwise
from pathlib import Path

import pytest
import sacrebleu

from lrmt import api
from lrmt.jobs.core import files
from lrmt.jobs.models.search_options import SearchOptions
from lrmt.jobs.recipes.decoding import Decoding
from lrmt.jobs.tasks.translation import search_tuning
from lrmt.jobs.tasks.translation.search_tuning import tune_search
from testbed import toy
from tests import homes
from tests.models import FORWARD, translator

AUTO = Decoding(length_reward="auto", no_repeat="auto")
REFERENCE = "mother father child house water food dog tree sun moon"


def words_by_reward(counts, padding=""):
    """Stands for a model that writes so many of the reference's words under each whole reward."""

    def translate(options):
        words = (REFERENCE.split() * 2)[: counts[min(int(options.length_reward), len(counts) - 1)]]
        return [" ".join(words) + (padding if options.length_reward and not options.no_repeat else "")]

    return translate


@pytest.mark.parametrize(
    ("translate", "decoding", "chosen"),
    [
        (words_by_reward([10]), AUTO, SearchOptions()),
        (words_by_reward([4, 5, 7, 10, 12]), AUTO, SearchOptions(3, 0)),
        (words_by_reward([4, 5, 7, 10, 12], padding=" la la la la"), AUTO, SearchOptions(3, 3)),
        (words_by_reward([4, 7, 11]), AUTO, SearchOptions(1, 0)),  # Longer than the reference would score higher.
        (words_by_reward([4]), AUTO, SearchOptions()),
        (words_by_reward([4, 5, 7, 10]), Decoding(length_reward=1, no_repeat=4), SearchOptions(1, 4)),
    ],
)
def test_the_reward_makes_outputs_no_longer_than_their_references(translate, decoding, chosen):
    assert tune_search(translate, [REFERENCE], decoding).options == chosen


@pytest.mark.parametrize(("words_gained", "reward"), [(1, 0), (4, 1)])
def test_a_good_model_gets_no_reward_for_a_slight_gain(words_gained, reward):
    words = REFERENCE.split() * 10

    def translate(options):
        return [" ".join(words[: 90 + words_gained * bool(options.length_reward)])]

    assert tune_search(translate, [" ".join(words)], AUTO).options.length_reward == reward


@pytest.mark.parametrize("screened", [False, True])
def test_a_reward_lengthens_outputs_and_a_ban_keeps_them_from_looping(toy_model, screened):
    sources = [source for source, _ in toy.pairs(8, seed=2)]
    model = translator(toy_model, beams=3, screened=screened)

    def tokens(options):
        model.options[FORWARD] = options
        ids = sorted(model.tokenize(sources, FORWARD)[0], key=len, reverse=True)
        return [each.tokens for each in model.search(ids, model.encode(ids), FORWARD)]

    def has_repeats(outputs):
        return any(len(set(pairwise(each))) < len(each) - 1 for each in outputs)

    plain, rewarded, banned = map(tokens, [SearchOptions(), SearchOptions(20, 0), SearchOptions(20, 2)])
    assert sum(map(len, rewarded)) > 1.5 * sum(map(len, plain))
    assert has_repeats(rewarded)
    assert not has_repeats(banned)


@pytest.mark.slow
def test_translate_and_the_exports_decode_as_the_scores_did(inline_steps, toy_corpus, tmp_path):
    recipe = toy.scratch_recipe(toy_corpus, steps=100, checkpoint_every=100, augment=False)
    recipe["training"] = {"precision": "fp32"}  # The exports run in that, and a reward makes many near ties.
    run = homes.train(recipe | {"decoding": {"length_reward": 6, "no_repeat": 2}}, tmp_path)
    score = next(each for each in api.results([run]) if each["model"] == "main")
    assert (score["details"]["length_reward"], score["details"]["no_repeat"]) == (6, 2)
    outputs = Path(score["hypotheses"])
    sources, references, scored = map(
        files.read_lines, (*map(outputs.with_name, ("test.source", "test.reference")), outputs)
    )
    assert len(" ".join(scored)) > 1.1 * len(" ".join(references))
    # So large a reward makes most outputs loop, and `translate` would mend those, so its first tries are compared.
    model = api.translator(run)
    assert model._translator.translate(sources, model.direction).sentences == scored
    for kind in ("merged", "ctranslate2"):
        folder = Path(api.export(run, tmp_path / kind, kind)["path"])
        program = re.search(r"```python\n(.*)```", (folder / "README.md").read_text(), re.DOTALL)[1]
        names = {}
        exec(program.replace('folder = "."', f"folder = {str(folder)!r}"), names)
        assert sum(names["translate"](source) == output for source, output in zip(sources, scored, strict=True)) >= 27


@pytest.mark.slow
def test_a_pretrained_baseline_gets_its_own_reward_where_the_trained_model_has_one(toy_model, tmp_path, monkeypatch):
    monkeypatch.setattr(search_tuning, "_REWARDS", (20.0,))  # The toy model is very sure of its ends.
    # Each reference says everything ten times, which no model knows, so its outputs are all too short.
    rows = [(twi, " ".join([english] * 10)) for twi, english in toy.pairs(120, seed=8, lexicon=toy.STANDARD)]
    recipe = toy.recipe(toy_model, toy.write_csv(tmp_path / "long.csv", rows), steps=1, learning_rate=1e-9)
    recipe["corpora"]["words"] |= {"holdout": {"dev": 8, "test": 8}}
    scores = {each["model"]: each for each in api.results([homes.train(recipe, tmp_path)], metrics=["chrf++"])}
    assert scores["baseline"]["details"]["length_reward"] == scores["main"]["details"]["length_reward"] > 0
    assert scores["baseline"]["value"] == pytest.approx(scores["main"]["value"], abs=0.5)


def test_mismatched_puts_the_second_half_of_the_references_first(tmp_path):
    references = [english for _, english in toy.pairs(7, seed=1)]
    (tmp_path / "text").write_text("\n".join(references))
    chrf, bleu = api.score(tmp_path / "text", [tmp_path / "text"], ["chrf", "bleu"])
    assert chrf["mismatched"] == pytest.approx(
        sacrebleu.corpus_chrf(references, [references[3:] + references[:3]]).score
    )
    assert "mismatched" not in bleu
