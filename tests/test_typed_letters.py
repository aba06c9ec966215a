"""Letters that are typed as other characters, and codes that name a wrong script. The sentences are model-written."""

import pytest

from lrmt import api
from lrmt.api.views.data_words import letter_lines
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.languages.codes import require_known_language
from lrmt.jobs.languages.letter_learning import learn_normaliser
from testbed import toy
from tests.test_letters import error_rate
from tests.test_spellings import ANY_SCRIPT, with_english
from tests.test_splitting import numbered, split

AMHARIC = with_english(["ውሻው ተኛ።", "ልጁ ወደ ቤት ሄደ።", "ውሃው ቀዝቃዛ ነው።"])


def check(folder, rows, *languages):
    path = toy.write_csv(folder / "pairs.csv", rows, ("source", "target"))
    return api.check_file_data([str(path)], languages=languages)


@pytest.mark.parametrize("sign", ":@#*~")
def test_a_letter_that_only_ends_words_is_learned(sign):
    lines = [line.replace(":", sign) for line in ("wa: ki", "na: ta:", "ko: ma")]
    normaliser = learn_normaliser(lines)
    assert (normaliser.letters, list(map(normaliser.words, lines))) == (sign, lines)


def test_a_slash_inside_many_words_is_a_letter():
    assert learn_normaliser(["ka/a ti/o", "ma ne/e"]).letters == "/"


@pytest.mark.parametrize(
    "lines",
    [
        ["Ann: hello there", "Bob: good day", "Eve: come in"],
        ["he said: Go", "she asked: Why", "we cried: Stop"],
        ["it is *very* wet, *so very* cold and *quite* dark"],
        ["one thing: rain", "a rule: wait", "my plan: go", "he/she and/or km/h", *["the river rose at night"] * 80],
    ],
)
def test_ordinary_punctuation_after_words_is_not_learned(lines):
    assert learn_normaliser(lines).letters == ""


@pytest.mark.parametrize(
    ("one", "other"), [("\u06cc\u06a9 روز", "\u064a\u0643 روز"), ("#nû |gui", "ǂnû ǀgui"), ("haˀa", "haʻa")]
)
def test_scores_forgive_the_keyboard(one, other):
    assert error_rate(one, other) == error_rate(other, one) == 0


def test_a_missing_click_and_pashtos_other_yeh_are_errors():
    assert error_rate("nû ge", "ǂnû ge") == error_rate("ښه سړ\u064a", "ښه سړ\u06cc") == 50


@pytest.mark.parametrize("held_out", [0, 1])
def test_a_sentence_leaks_in_these_spellings(tmp_path, held_out):
    pairs = [
        ("M+k+ t+ri", "Mɨkɨ tɨri"),
        ("Ц1е", "Цӏе"),
        ("1уьйре дика", "Ӏуьйре дика"),
        ("haˀa", "haʻa"),
        ("စ\u1025်", "စ\u1009်"),
        ("ذَهَبَ الوَلَدُ", "ذهب الولد"),
        ("דֶּלֶת פְּתוּחָה", "דלת פתוחה"),
    ]
    test = [(pair[held_out], f"Held out {number}") for number, pair in enumerate(pairs)]
    train = [(pair[1 - held_out], f"Trained on {number}") for number, pair in enumerate(pairs)]
    parts = split(tmp_path, c=([*train, *numbered([1])], ANY_SCRIPT), t=(test, {"role": "test"}))
    assert parts["c", "train"] == numbered([1])


def test_minimal_pairs_are_neither_leaks_nor_duplicates(tmp_path):
    train = [("كُتُب", "books"), ("أَنْتَ هنا", "You are here"), ("أَنْتِ هنا", "You are here"), ("kɨa", "one")]
    test = [("كَتَبَ", "wrote"), ("ka", "two")]
    assert sorted(split(tmp_path, c=(train, ANY_SCRIPT), t=(test, {"role": "test"}))["c", "train"]) == sorted(train)


@pytest.mark.parametrize("english", ["eng_Latn", "en"])
def test_a_wrong_script_in_a_code_is_not_taken_for_swapped_columns(tmp_path, english):
    with pytest.raises(InputError, match="not in the Latin script, which amh_Latn stands for"):
        check(tmp_path, AMHARIC, "amh_Latn", english)
    assert "look swapped" in check(tmp_path, AMHARIC, english, "amh_Ethi")["corpora"]["pairs"]["warnings"][0]


def test_a_question_mark_in_words_gets_one_message_with_both_readings(tmp_path):
    report = check(tmp_path, with_english(["ne?ke ?ani", "ta?a p+ta", "?ima ke?e"]), "qaa_Latn", "eng_Latn")
    (warning,) = report["corpora"]["pairs"]["warnings"]
    assert "spells with ?" in warning and "encoding" in warning
    assert letter_lines(report) == ["Used as letters in qaa_Latn: +"]


@pytest.mark.parametrize(
    ("code", "meant"), [("twi_Latm", "twi_Latn"), ("ewe_Ltan", "ewe_Latn"), ("km-Khmx", "km-Khmr")]
)
def test_a_mistyped_script_is_refused(code, meant):
    with pytest.raises(InputError, match=f"not a script's code. Did you mean '{meant}'"):
        require_known_language(code)


def test_scripts_of_iso_15924_are_known():
    for code in ["zho_Hant", "jpn_Jpan", "kor_Hang", "ur-Aran-PK", "qaa_Qaab", "sat_Olck", "twi_Latn_Akua", "hch_west"]:
        require_known_language(code)
