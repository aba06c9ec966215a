"""From a spreadsheet to a recipe, and naming runs."""

import os
import pty
import subprocess
from pathlib import Path

import openpyxl
import pytest
import yaml

from lrmt import api
from lrmt.jobs.data.column_languages import label_of_file, languages_of_columns
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.data.survey import survey_file
from lrmt.jobs.recipes.loading import find_recipe, load_recipe
from lrmt.jobs.steps import starting_point
from testbed import toy
from tests import homes

ENGLISH, GERMAN = zip(*api.read_pairs([str(find_recipe("demo").with_name("demo-messages.csv"))]), strict=True)
PAIRS = toy.pairs(200, seed=3)


@pytest.fixture
def unforecast(monkeypatch):
    """The recipe is still checked, but the device is not measured."""
    monkeypatch.setattr("lrmt.api.queueing.call_isolated", lambda *_: None)


def nobody(question, option):
    raise AssertionError(f"it asked: {question}")


@pytest.mark.parametrize(
    ("headings", "second", "codes"),
    [
        (["English", "German"], GERMAN, ["eng_Latn", "deu_Latn"]),
        (["German", "English"], GERMAN, ["eng_Latn", "deu_Latn"]),  # The text outweighs swapped headings.
        (["en-us", "de"], GERMAN, ["eng_Latn", "deu_Latn"]),
        (["Source (English)", "Tok Pisin text"], GERMAN, ["eng_Latn", "tpi_Latn"]),
        (["eng_Latn", "hch_Latn"], GERMAN, ["eng_Latn", "hch_Latn"]),
        (["English", "Nepali"], ["म घर जान्छु"], ["eng_Latn", "nep_Deva"]),
        (["English", "Ga"], GERMAN, ["eng_Latn", "gaa_Latn"]),
        (["english", "ga"], GERMAN, ["eng_Latn", None]),  # It is also the code of Irish.
        (["text", "label"], GERMAN, ["eng_Latn", None]),  # Label is also the name of a language.
        (["src", "tgt"], GERMAN, ["eng_Latn", None]),
        (["1", "2"], ["Mi yɛ shia, wɔ baaya."] * 9, ["eng_Latn", None]),  # Ga shares letters with Twi.
    ],
)
def test_languages_are_found_but_never_guessed(headings, second, codes):
    assert languages_of_columns(headings, [ENGLISH, second]) == codes


def test_aligned_files_are_known_by_their_names():
    assert list(map(label_of_file, ["a/train.es", "train.hch.txt", "Twi.txt"])) == ["es", "hch", "Twi"]


def test_named_languages_choose_the_direction_whatever_the_order_of_the_columns(tmp_path):
    path = toy.write_csv(tmp_path / "pairs.csv", PAIRS)
    found = survey_file({"from": [str(path)]}, ["English", "tw"], nobody, Fetcher(tmp_path))
    assert (found.languages, found.settings["columns"]) == (["eng_Latn", "twi_Latn"], ["english", "twi"])
    assert found.example[::-1] in PAIRS


def test_named_languages_choose_among_the_columns_of_a_wide_table(tmp_path):
    path = toy.write_csv(tmp_path / "wide.csv", [(*pair, pair[0][::-1]) for pair in PAIRS], ("Twi", "English", "Ewe"))
    found = survey_file({"from": [str(path)]}, ["eng", "Ewe"], nobody, Fetcher(tmp_path))
    assert (found.languages, found.settings["columns"]) == (["eng_Latn", "ewe_Latn"], ["English", "Ewe"])


def test_a_messy_workbook_gives_a_short_recipe_that_works_from_anywhere(cli, tmp_path, unforecast):
    workbook = openpyxl.Workbook()
    rows = [[number, twi.replace("ɛ", "3"), english, "ok"] for number, (twi, english) in enumerate(PAIRS)]
    for row in [["Our corpus, 2026"], [], ["No.", "Twi: #1", "English", "Notes"], *rows]:
        workbook.active.append(row)
    workbook.save(tmp_path / "our pairs #1.xlsx")
    printed = cli.run("init", "our pairs #1.xlsx", "--scratch").stdout
    assert "From Twi (twi_Latn)" in printed
    assert "lrmt-jobs submit our-pairs-1.yaml --wait" in printed
    text = (tmp_path / "our-pairs-1.yaml").read_text()
    assert len(text.splitlines()) < 30
    assert str(tmp_path) not in text
    (corpus,) = load_recipe(tmp_path / "our-pairs-1.yaml").corpora.values()
    assert (corpus.columns, corpus.clean.keyboard, corpus.holdout.sizes) == (["Twi: #1", "English"], True, (10, 20))
    assert "already exists" in cli.run("init", "our pairs #1.xlsx", "--scratch", status=2).stderr


def test_it_asks_only_what_it_cannot_tell_and_fails_if_nobody_can_answer(cli, tmp_path, unforecast):
    rows = [(*pair, pair[0][::-1]) for pair in PAIRS]
    path = toy.write_csv(tmp_path / "wide.csv", rows, header=("ours", "English", "theirs"))
    assert "nobody to ask, so give --columns" in cli.run("init", path, "--scratch", status=2).stderr
    assert "give --languages" in cli.run("init", path, "--scratch", "--columns", "ours,English", status=2).stderr
    assert list(tmp_path.glob("*.yaml")) == []

    questions, answers = [], iter(["English, ours", "twii", "Twi"])
    written = api.init(
        [path], scratch=True, output=tmp_path / "a.yaml", ask=lambda it: questions.append(it) or next(answers)
    )
    assert written["languages"] == ["eng_Latn", "twi_Latn"]
    assert [question.split()[:2] for question in questions] == [
        ["Which", "two"],
        ["Which", "language"],
        ["'twii'", "is"],
    ]


@pytest.mark.slow
def test_a_person_at_a_terminal_is_asked(cli, tmp_path):
    toy.write_csv(tmp_path / "few.csv", PAIRS[:20], header=("ours", "English"))
    ours, theirs = pty.openpty()
    process = cli.start("init", "few.csv", "--scratch", stdin=theirs, stderr=subprocess.PIPE)
    os.write(ours, b"Twi\n")
    said = process.communicate()[1]
    assert "Which language is 'ours' in" in said
    assert "there are only 20 different pairs" in said


@pytest.mark.parametrize(
    ("heading", "hours", "reason"),
    [("Twi", 10, "small adapter"), ("Bribri", 10, "does not know Bribri"), ("Twi", 0, "would take over 0 hours")],
)
def test_the_usual_base_is_chosen_if_it_knows_the_languages_and_the_machine_can_bear_it(
    tmp_path, toy_model, inline_steps, monkeypatch, heading, hours, reason
):
    monkeypatch.setattr(starting_point, "USUAL_BASE", str(toy_model))
    monkeypatch.setattr("lrmt.api.starting._HOURS_OF_A_NIGHT", hours)
    path = toy.write_csv(tmp_path / "pairs.csv", PAIRS, header=(heading, "English"))
    written = api.init([path], output=tmp_path / "pairs.yaml")
    text = Path(written["recipe"]).read_text()
    assert reason in written["reason"]
    assert ("base" in yaml.safe_load(text)["model"]) == (reason == "small adapter")
    assert written["forecast"]["seconds"] > 0
    assert "should take roughly" in text


@pytest.mark.parametrize(
    ("language", "tag"),
    [
        ("nep_Deva", "npi_Deva"),
        ("swa_Latn", "swh_Latn"),
        ("ara_Arab", "arb_Arab"),
        ("fat_Latn", None),
        ("npi_Latn", None),
    ],
)
def test_a_language_gets_the_code_that_the_model_has_for_it(language, tag):
    assert starting_point._tag_for(language, ["npi_Deva", "swh_Latn", "arb_Arab", "arz_Arab", "twi_Latn"]) == tag


@pytest.mark.parametrize("name", ["pairs.csv", "pairs.xlsx"])
def test_submitting_a_spreadsheet_points_to_init(cli, tmp_path, name):
    toy.write_csv(tmp_path / name, [("a: b", "[c")])
    assert f"`lrmt-jobs init {name}`" in cli.run("submit", name, status=2).stderr


@pytest.mark.parametrize(
    "override",
    [
        *(f"phases.main.corpus={value}" for value in ("[]", "{}", "[[1]]")),
        *(f"phases.main.{key}" for key in ("betas=1", "betas=[0.9]", "optimizer=sgd", "steps=1.5", "average=99")),
        *("corpora.words.from=[]", "corpora.words.header=perhaps", "corpora.words.speaker=[1]", "corpora=[]"),
        *("model.scratch.width=63", "memory.limit=lots", "phases=main", "description=[a]", "seed=[unclosed"),
    ],
)
def test_no_validator_or_parser_speaks_to_the_user(tmp_path, override):
    with pytest.raises(api.InputError) as refusal:
        load_recipe(homes.save_recipe(toy.scratch_recipe("words.csv"), tmp_path), [override])
    for jargon in ("should", "validation", "Input", "while parsing", "<unicode", "will not do", "literal["):
        assert jargon not in str(refusal.value)


def test_a_name_means_its_newest_run_except_to_commands_that_stop_or_delete(cli, tmp_path):
    recipe = cli.save(toy.scratch_recipe(toy.write_csv(tmp_path / "words.csv", PAIRS)))
    with homes.no_worker():
        first, second = (cli.json("submit", recipe, "--name", "Mɛ kasá")["run"] for _ in range(2))
        other = cli.json("submit", recipe)["run"]
        assert "has no : or /" in cli.run("submit", recipe, "--name", "a:b", status=2).stderr
        assert cli.json("show", "Mɛ kasa\u0301")["run"] == second
        for command in ("delete", "cancel", "pause"):
            assert f"{first}, {second}" in cli.run(command, "Mɛ kasá", status=2).stderr
        assert cli.json("cancel", "toy") == {"run": other, "state": "cancelled"}
