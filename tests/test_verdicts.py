"""The plain sentences with which a run ends."""

import pytest

from lrmt import api
from lrmt.api.verdicts import verdict_on
from lrmt.jobs.languages.names import direction_in_words
from lrmt.jobs.recipes.loading import find_recipe
from lrmt.jobs.scoring.output_checks import language_fit
from lrmt.jobs.scoring.trend import Trend, trend_of
from testbed import toy
from tests import homes


def judge(value, baseline, scratch=False, state="succeeded", **details):
    def score(model, value, details):
        place = {"test_set": "pairs", "test_set_hash": "1", "direction": "eng_Latn-twi_Latn", "sentences": 120}
        return place | {"model": model, "metric": "chrf++", "value": value, "details": details}

    model = {"scratch": {"width": 64}} if scratch else {"base": "a/model"}
    run = {"run": "r", "state": state, "evaluates": None, "steps": [], "metrics": {}}
    run["recipe"] = {"task": "translation", "model": model, "phases": [{"name": "main"}]}
    usual = {"chosen": True, "p_against_baseline": 0.001, "mismatched": min(value, 10.0)}
    verdict = verdict_on(run, [score("baseline", baseline, {}), score("main", value, usual | details)])
    return " ".join(verdict.sentences), verdict.outlook


@pytest.mark.parametrize(
    ("judged", "words", "outlook"),
    [
        (judge(45, 30), "is better than the base model, at 45.0 chrF++ against 30.0, and by more than chance", "good"),
        (judge(45, 44, p_against_baseline=0.3), "may be chance", "doubtful"),
        (judge(45, 30, p_against_baseline=None), "`lrmt-jobs compare r:baseline r` tells", "doubtful"),
        (judge(8.5, 19, scratch=True), "is worse than copying the source, at 8.5 chrF++ against 19.0", "poor"),
        (judge(0, 0, empty_outputs=120), "120 of its 120 outputs are empty", "poor"),
        (judge(45, 30, looping_outputs=20), "20 of its 120 outputs repeat themselves", "doubtful"),
        (judge(12, 9, language_fit=0.2), "in the wrong language", "poor"),
        (judge(16, 9, copying=19), "copying the source scores higher, at 19.0", "poor"),
        (judge(13, 9), "barely above the 10.0", "poor"),
        (judge(22, 9), "expect most of its translations to be wrong", "doubtful"),
        (judge(45, 30, state="paused"), "`lrmt-jobs resume r`", "doubtful"),
        (judge(45, 30, state="cancelled"), "`lrmt-jobs retry r`", "doubtful"),
        (judge(45, 30, state="failed"), "`lrmt-jobs retry r`", "poor"),
    ],
)
def test_the_verdict_names_what_is_wrong_and_what_to_do(judged, words, outlook):
    assert words in judged[0]
    assert judged[1] == outlook
    assert "`lrmt-jobs " in judged[0]


@pytest.mark.parametrize(
    ("scores", "dev_losses", "trend"),
    [
        ([10, 14, 17, 19, 21, 22], [5, 4, 3.5, 3.3, 3.2, 3.1], Trend.IMPROVING),
        ([10, 20, 22, 22.2, 22.1, 22.3], [5, 4, 3.5, 3.4, 3.4, 3.4], Trend.LEVEL),
        ([10, 20, 22, 22, 21, 20], [5, 4, 3.5, 3.6, 3.9, 4.2], Trend.OVERFITTED),
        ([10, 20], [5, 4], None),
    ],
)
def test_the_curves_tell_still_improving_from_overfitted(scores, dev_losses, trend):
    losses = dict(enumerate(dev_losses, 1))
    common = {"dev_loss": losses, "loss": {step: 5 / step for step in losses}}
    average = {len(scores) + 1: 99}
    assert trend_of(common | {"dev_chrf++": dict(enumerate(scores, 1)) | average}, len(scores), False) is trend
    errors = {step: 50 - score for step, score in enumerate(scores, 1)}
    assert trend_of(common | {"dev_wer": errors}, len(scores), True) is trend


def test_text_in_another_language_fits_its_references_badly():
    english, german = zip(*api.read_pairs([str(find_recipe("demo").with_name("demo-messages.csv"))]), strict=True)
    assert language_fit(english[::-1], english) > 0.9
    assert language_fit(german, english) < 0.4
    assert language_fit([""] * len(english), english) is None


@pytest.mark.parametrize(
    ("direction", "words"),
    [
        ("eng_Latn-twi_Latn", "English to Twi"),
        ("pt-BR-en", "Portuguese to English"),
        ("kin_Latn-kin_Latn", "Kinyarwanda"),
        ("qaa-Wixarika", "qaa to Wixarika"),
        ("srp_Latn-srp_Cyrl", "Serbian (srp_Latn) to Serbian (srp_Cyrl)"),
    ],
)
def test_directions_are_named(direction, words):
    assert direction_in_words(direction) == words


def test_the_verdict_comes_first_wherever_a_run_is_shown(studied, tmp_path):
    good, weak = (studied.json("show", name) for name in ("long", "short"))
    assert (good["outlook"], weak["outlook"]) == ("good", "doubtful")
    assert "is better than the base model" in good["verdict"][0]
    assert "by more than chance" not in " ".join(weak["verdict"])
    first = good["verdict"][0]
    for command in ("show", "wait"):
        assert studied.prose(command, "long").startswith(f"Verdict on {good['run']}: {first}")
    studied.run("export", "long", "--output", tmp_path / "model")
    card = (tmp_path / "model/README.md").read_text()
    assert card.index(first) < card.index("## Scores")
    studied.run("report", "long", "--output", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert page.index(first) < page.index("<h2>Scores")


def test_a_model_that_has_learned_nothing_is_not_called_a_success(toy_corpus, tmp_path):
    shown = api.show(homes.train(toy.scratch_recipe(toy_corpus, steps=1), tmp_path))
    assert (shown["state"], shown["outlook"]) == ("succeeded", "poor")
    assert "copying the source" in shown["verdict"][0]


@pytest.mark.parametrize(
    "command",
    [
        "show long",
        "wait long",
        "results",
        "runs",
        "status",
        "recipes",
        "compare short long",
        "compare long:baseline long --verbose",
        "data check words.csv",
    ],
)
def test_every_screen_fits_80_columns(studied, command):
    lines = studied.run(*command.split()).stdout.splitlines()
    assert 0 < max(map(len, lines)) <= 80
    assert "--verbose" in command or not any("nrefs:" in line or "sha256" in line for line in lines)
