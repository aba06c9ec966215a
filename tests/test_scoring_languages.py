"""Letters, tokenizers and language codes, as commands and runs use them. The sentences are model-written."""

import json
import unicodedata
from pathlib import Path

import pytest

from lrmt import api
from lrmt.api.context import find_run, transaction
from lrmt.jobs.recipes.validation import parse_recipe
from lrmt.jobs.scoring.metrics import measure
from lrmt.jobs.steps.language_check import require_known_languages
from testbed import toy, toy_speech
from tests.homes import finish, queue_only


@pytest.fixture
def texts(tmp_path):
    def write(output, reference):
        for name, text in (("output.txt", output), ("reference.txt", reference)):
            (tmp_path / name).write_text(text + "\n", encoding="utf-8")
        return "output.txt", "reference.txt"

    return write


def test_score_says_which_letters_it_took_and_can_be_told_others(cli, texts):
    command = ["score", *texts("ne p ta be", "Ne p+ta be'."), "--metric", "wer"]
    assert "taken as letters: ' (but not before a word)  +" in cli.run(*command).stdout
    (learned,), (told,) = cli.json(*command), cli.json(*command, "--letters", "")
    assert (learned["value"], learned["letters"], told["value"], told["letters"]) == (100, "'+", 0, "")
    assert "|norm:lrmt-2|letters:'+|notfirst:'|" in learned["signature"]


def test_score_follows_the_language_that_it_is_given(cli, texts):
    command = ["score", *texts("ırmak", "IRMAK"), "--metric", "wer"]
    assert [cli.json(*command, *more)[0]["value"] for more in ([], ["--language", "tr"])] == [100, 0]
    (twi,) = cli.json("score", *texts("ɛyɛ", "\u03b5y\u03b5"), "--metric", "wer", "--language", "twi")
    assert (twi["value"], twi["signature"].endswith("|orthography:twi")) == (0, True)
    assert "Did you mean 'twi'" in cli.run(*command, "--language", "twii", status=2).stderr


@pytest.mark.parametrize(
    ("line", "tokenizer"),
    [
        ("គាត់ទិញត្រីនៅផ្សារ។", "char"),
        ("เขาซื้อปลาที่ตลาด Makro", "char"),
        ("ང་ནང་ལ་ཕྱིན།", "char"),
        ("彼は市場で魚を買った。", "char"),
        ("他在市场买了鱼。", "zh"),
        ("ऊ बजार गयो।", "intl"),
        ("ልጁ፡ወደ፡ቤት፡ሄደ።", "intl"),
        ("Ɔkɔ dwam nnɛ anɔpa.", "13a"),
        ("Он купил рыбу вчера.", "13a"),
    ],
)
def test_bleus_default_tokenizer_suits_the_script(texts, tmp_path, line, tokenizer):
    output, reference = (tmp_path / name for name in texts(line, line))
    (found,) = api.score(output, [reference], ["bleu"])
    assert (found["value"], f"|tok:{tokenizer}|" in found["signature"]) == (pytest.approx(100), True)
    assert "|tok:13a|" in api.score(output, [reference], ["bleu"], "13a")[0]["signature"]


def test_a_run_scores_each_direction_in_its_own_script_and_in_nfc(inline_steps, toy_model, toy_corpus, tmp_path):
    rows = [("ទៅផ្សារថ្ងៃនេះ", unicodedata.normalize("NFD", "a café today")), ("ញ៉ាំបាយហើយ", "we have eaten")]
    recipe = toy.recipe(toy_model, toy_corpus, steps=1) | {"decoding": {"beams": 1, "max_tokens": 8}}
    recipe["phases"][0]["directions"] = "both"
    recipe["corpora"]["words"]["holdout"] = {}
    recipe["corpora"]["given"] = {"from": str(toy.write_csv(tmp_path / "given.csv", rows)), "role": "test"}
    recipe["corpora"]["given"]["clean"] = {"check_columns": False}
    run = finish(queue_only(recipe, tmp_path))
    stored = {each["direction"][-8:]: each["signature"] for each in api.results([run], metrics=["bleu"])}
    assert ("tok:13a" in stored["eng_Latn"], "tok:char" in stored["twi_Latn"]) == (True, True)
    assert [each.endswith("unicode:NFC") for each in stored.values()] == [True, False]
    compared = api.compare(f"{run}:baseline", f"{run}:main")["tests"]
    assert {each["signature"] for test in compared for each in test["metrics"]} >= set(stored.values())
    assert measure("chrf", ["a café today"], [rows[0][1]], compose=True).value == 100


def test_a_mistyped_code_is_refused_in_a_new_recipe_but_not_in_a_stored_one(cli, toy_corpus):
    recipe = toy.recipe("unused", toy_corpus) | {"model": {"scratch": True}}
    recipe["languages"] = {"source": "twii", "target": "eng_Latn"}
    path = cli.save(recipe)
    for command in (["submit", path], ["data", "check", path], ["data", "check", toy_corpus, "--languages", "twii,en"]):
        assert "Did you mean 'twi'" in cli.run(*command, status=2).stderr
    assert parse_recipe(parse_recipe(recipe).as_json()).languages.source == "twii"


@pytest.mark.parametrize("code", ["ne_NP", "German", "qaa_Latn", "twi-asante", "zzzz_Latn"])
def test_a_models_own_codes_and_private_ones_are_allowed(tmp_path, code):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "marian"}))
    (tmp_path / "vocab.json").write_text(json.dumps({">>zzzz_Latn<<": 0}))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": "MarianTokenizer"}))
    for name in ("model.safetensors", "source.spm", "target.spm"):
        (tmp_path / name).touch()
    require_known_languages(
        parse_recipe(toy.recipe(tmp_path, "pairs.csv") | {"languages": {"source": "en", "target": code}})
    )


def test_data_check_names_the_letters_of_a_text_corpus(cli, tmp_path):
    corpus = toy.write_csv(tmp_path / "p.csv", [("Él dijo: 'ven'.", "M+k+ p+ta."), ("¿Dónde está?", "¿Hakewa p+ka?")])
    command = ["data", "check", corpus, "--languages", "spa_Latn,hch_Latn"]
    assert cli.json(*command)["letters"] == {"spa_Latn": "", "hch_Latn": "+"}
    assert "Used as letters in hch_Latn: +" in cli.run(*command).stdout


@pytest.fixture
def recipe_with_a_plus(tmp_path, speech_model):
    """The toy language's ɛ is written +, and its test clips alone also have a colon inside words."""
    rows = [(name, text.lower().replace("ɛ", "+"), speaker) for name, text, speaker in toy_speech.record(tmp_path, 20)]
    tests = [(name, f"[noise] m:a {text} n:a", speaker + "b") for name, text, speaker in rows[16:]]
    corpora = {
        "clips": {"from": str(toy_speech.write_manifest(tmp_path / "clips.csv", rows[:16]))},
        "given": {"from": str(toy_speech.write_manifest(tmp_path / "given.csv", tests)), "role": "test"},
    }
    return toy_speech.recipe(speech_model("base"), "", epochs=1) | {"corpora": corpora}


def written_by(run):
    checkpoint = Path(api.show(run)["checkpoints"][-1]["path"])
    return set(json.loads((checkpoint / "vocab.json").read_text())), checkpoint


def test_a_recipe_can_name_the_letters(cli, recipe_with_a_plus):
    path = cli.save(recipe_with_a_plus)
    assert "taken as letters: +\n" in cli.run("data", "check", path).stdout
    assert cli.json("data", "check", path, "--set", "letters=':'")["letters"] == {"twi_Latn": ":"}


def test_new_and_stored_runs_each_keep_their_normaliser(inline_steps, recipe_with_a_plus, tmp_path):
    new = finish(queue_only(recipe_with_a_plus, tmp_path, "new"))
    old = queue_only(recipe_with_a_plus | {"scoring": {"normaliser": "lrmt-1"}}, tmp_path, "old")
    with transaction() as session:  # This is how a recipe was stored before the keys existed.
        stored = find_run(session, old)
        stored.recipe = {key: value for key, value in stored.recipe.items() if key != "letters"}
        stored.recipe = stored.recipe | {"scoring": {"tokenizer": "13a"}}
        assert parse_recipe(stored.recipe).scoring.normaliser == "lrmt-1"
    finish(old)
    api.evaluate(old)

    (new_alphabet, checkpoint), (old_alphabet, _) = written_by(new), written_by(old)
    assert new_alphabet - old_alphabet == {"+"}
    assert json.loads((checkpoint / "normaliser.json").read_text())["letters"] == "+"
    for run, signature in ((new, "|norm:lrmt-2|letters:+|jiwer"), (old, "|norm:lrmt-1|jiwer")):
        scores = api.results([run], metrics=["wer"])
        assert {signature in each["signature"] for each in scores} == {True}
        measured_again = api.compare(f"{run}:baseline", run)["tests"][0]["metrics"][0]
        assert (measured_again["signature"], measured_again["first"]["value"]) == (
            scores[0]["signature"],
            scores[0]["value"],
        )
    across = api.compare(old, new)
    assert across["tests"] == []
    assert "lrmt-jobs score" in across["not_comparable"][0]["reason"]
