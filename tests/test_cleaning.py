"""What is repaired, dropped and warned of, as `data check` reports it."""

from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from lrmt import api
from lrmt.jobs.data.readers.reading import with_single_spaces
from testbed import formats, toy

GOOD = [(f"Ɔkɔ sukuu no mu da {number}.", f"She goes to the school on day {number}.") for number in range(30)]
FAULTY = {
    ("repaired", "white_space"): ("Me\u00a0ho  yɛ.", "I am fine."),
    ("repaired", "invisible_characters"): ("Bra\u200b ha.", "Come here."),
    ("repaired", "look_alikes"): ("Ɛte s\u03b5n?", "How are you?"),
    ("repaired", "unicode_form"): ("Kɔfe no.", "The cafe\u0301."),
    ("dropped", "empty"): ("Maakye.", " "),
    ("dropped", "duplicate"): GOOD[0],
    ("dropped", "untranslated"): ("Good morning!", "good morning"),
    ("dropped", "wrong_script"): ("नमस्ते", "Hello"),
    ("dropped", "too_long"): ("dua " * 600 + "no", "tree " * 500 + "it"),
    ("dropped", "length_ratio"): ("Aane.", "Yes, and then they all went down to the river to wash their clothes."),
    ("suspect", "mojibake"): ("Ɔyɛ den.".encode().decode("cp1252"), "He is strong."),
    ("suspect", "lost_letters"): ("Nsuo no y?n dea.", "The water is ours."),
}


@pytest.fixture
def check(tmp_path):
    def check(rows, languages=("twi_Latn", "eng_Latn"), header=("twi", "english"), **options):
        path = toy.write_csv(tmp_path / "pairs.csv", rows, header)
        return api.check_file_data([str(path)], languages=languages, **options)["corpora"]["pairs"]

    return check


def kept(report):
    return Path(report["dropped_file"].replace("dropped.txt", "train.tsv")).read_text().splitlines()


@given(st.lists(st.text("a \t\n\x1c\x85\xa0\u2009\u3000ɛ😀"), min_size=1))
def test_white_space_is_collapsed_in_bulk_as_it_is_one_by_one(texts):
    assert with_single_spaces(texts) == [" ".join(text.split()) for text in texts]


def test_every_repair_and_drop_is_counted_with_its_line(check):
    report = check([*GOOD, *FAULTY.values()])
    assert {(kind, reason): count for kind, _ in FAULTY for reason, count in report[kind].items()} == dict.fromkeys(
        FAULTY, 1
    )
    assert [report["examples"][reason][0]["line"] for _, reason in FAULTY] == list(range(32, 32 + len(FAULTY)))
    assert report["rows"] == report["kept"]["train"] + sum(report["dropped"].values())
    assert {"Me ho yɛ.\tI am fine.", "Ɛte sɛn?\tHow are you?", "Bra ha.\tCome here."} < set(kept(report))
    assert "line 38, untranslated: Good morning!" in Path(report["dropped_file"]).read_text()


def test_a_published_test_set_loses_nothing_but_half_empty_rows(tmp_path):
    recipe = toy.recipe("./absent", toy.write_csv(tmp_path / "train.csv", toy.pairs(100, 1)))
    recipe["corpora"]["test"] = {"from": str(toy.write_csv(tmp_path / "test.csv", FAULTY.values())), "role": "test"}
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(recipe))
    report = api.check_recipe_data(tmp_path / "recipe.yaml")
    assert (report["corpora"]["test"]["dropped"], report["corpora"]["test"]["kept"]) == ({"empty": 1}, {"test": 11})
    assert "the tokenizer was not checked" in report["warnings"][-1]


def test_ordinary_text_in_other_scripts_is_left_alone(check):
    nepali = [
        (f"उनी COVID-19 पछि {number} पटक गर्\u200dयो।", f"He did it {number} times after COVID.") for number in range(9)
    ]
    chinese = [(f"他昨天去了学校{n}次" * 5, f"Yesterday he went to the school {n} times." * 5) for n in range(9)]
    french = [(f"« ÉTÉ », déjà… À {n} h ? CAFÉ”", f"See x.org/a?b=1 at {n}? Why?") for n in range(9)]
    for rows, language in ((nepali, "npi_Deva"), (chinese, "zho_Hans"), (french, "fra_Latn")):
        report = check(rows, (language, "eng_Latn"))
        assert [report[kind] for kind in ("repaired", "dropped", "suspect", "warnings")] == [{}, {}, {}, []]


@pytest.mark.parametrize(
    ("rows", "languages", "warning"),
    [
        (GOOD, ("eng_Latn", "twi_Latn"), "look swapped"),
        ([(f"Go {n}", f"जाऊ {n}") for n in range(9)], ("npi_Deva", "deu_Latn"), "look swapped"),
        ([(number, twi) for number, (twi, _) in enumerate(GOOD)], ("twi_Latn", "kin_Latn"), "holds numbers"),
    ],
)
def test_wrong_columns_are_warned_of(check, rows, languages, warning):
    assert warning in check(rows, languages)["warnings"][0]


def test_a_code_that_names_no_script_takes_its_columns_usual_one(check):
    rows = [(f"जाऊ {number}", f"Go {number}") for number in range(20)]
    assert check([*rows, ("Come here", "Come")], ("ne_NP", "en_XX"))["dropped"] == {"wrong_script": 1}


def test_the_top_pairs_by_score_are_distinct_fit_and_independent_of_order(check):
    rows = [(*pair, number // 2) for number, pair in enumerate(GOOD)] + [(*GOOD[29], 0), ("Same", "same", 99)]
    reports = [check(each, header=("twi", "english", "laser"), score="laser", top=5) for each in (rows, rows[::-1])]
    assert set(map("\t".join, GOOD[26:])) < set(kept(reports[0])) == set(kept(reports[1]))
    assert (reports[0]["kept"], reports[0]["dropped"]["low_score"]) == ({"train": 5}, 25)
    with pytest.raises(api.InputError, match="line 3: the score 'high' is not a number"):
        check([rows[0], (*GOOD[1], "high")], header=("twi", "english", "laser"), score="laser", top=5)


def test_scores_come_from_a_third_aligned_file_as_opus_packs_them(tmp_path):
    members = {
        "x.en-tw.en": "one\ntwo\n",
        "x.en-tw.tw": "baako\nmmienu\n",
        "x.en-tw.scores": "1.1\n1.2\n",
        "README": "",
    }
    (tmp_path / "x.zip").write_bytes(formats.zipped(members))
    report = api.check_file_data([str(tmp_path / "x.zip")], ["tw", "en"], score="scores", top=1)
    assert kept(report["corpora"]["x"]) == ["mmienu\ttwo"]


def test_keyboard_repair_is_off_for_corpora_unless_asked_for(check):
    rows = [("Me ho y3.", "I am fine.")]
    assert [kept(check(rows, clean={"keyboard": on}))[0][:9] for on in (False, True)] == ["Me ho y3.", "Me ho yɛ."]


def test_the_command_recognises_twi_and_prints_examples_safely(cli, tmp_path):
    toy.write_csv(tmp_path / "pairs.csv", [*GOOD, ("Ɛte s\u03b5n?\x1b[2J", "How are you?")])
    printed = cli.run("data", "check", "pairs.csv").stdout
    assert printed.split("  repaired 1: look-alike letters\n")[1].splitlines()[:3] == [
        "    line 32: greek small letter epsilon became latin small letter open e",
        "      before  Ɛte s\u03b5n?\\x1b[2J",
        "      after   Ɛte sɛn?\\x1b[2J",
    ]
