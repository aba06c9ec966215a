import pytest
from hypothesis import given
from hypothesis import strategies as st

from lrmt.jobs.languages.builtin import Orthography, built_in
from lrmt.jobs.languages.orthography import rules_for

TWI = rules_for("twi_Latn")
LOOK_ALIKES = built_in()["twi"]["orthography"]["look_alikes"]
WORDS = ["yɛ", "kɔ", "ɛna", "ɔba", "sɛɛ", "wɔn", "adwuma", "n'anim", "bɛkɔ", "Accra", "2023", "3", "33", "(GES)", "3pm"]
sentences = st.lists(st.sampled_from(WORDS), min_size=1).map(lambda words: f"Me {' '.join(words)}.")


@given(sentences, st.randoms())
def test_any_mix_of_look_alikes_is_undone(sentence, random):
    spelled = [random.choice([each, *(key for key in LOOK_ALIKES if LOOK_ALIKES[key] == each)]) for each in sentence]
    assert TWI.apply(["".join(spelled)]) == [sentence]


@given(sentences)
def test_typing_with_digits_and_brackets_is_undone(sentence):
    assert TWI.apply([sentence.replace("ɛ", "3").replace("ɔ", ")")], keyboard=True) == [sentence]


@given(st.lists(st.text("aAkɛ3)( .ελԑ\u0301\u200b\n"), min_size=1), st.booleans())
def test_repairs_keep_one_line_a_sentence_whatever_the_batch(texts, keyboard):
    together = TWI.apply(texts, keyboard)
    assert together == [TWI.apply([text], keyboard)[0] for text in texts]
    assert "\n" not in "".join(together)


@pytest.mark.parametrize(
    ("typed", "right"),
    [
        ("3y3 me d3. )k) fie.", "Ɛyɛ me dɛ. Ɔkɔ fie."),
        ("S3 wok) a (k) Kumasi) ka", "Sɛ wokɔ a (kɔ Kumasi) ka"),
        ("(me w) h)) y3", "(me wɔ hɔ) yɛ"),
        ("a) y3 b) k) 1) :)", "a) yɛ b) kɔ 1) :)"),
        ("GHS33, A3, H3N2, 3.3, kofi3@example.org", "GHS33, A3, H3N2, 3.3, kofi3@example.org"),
    ],
)
def test_keyboard_repair_knows_words_from_numbers_and_brackets(typed, right):
    assert TWI.apply([typed], keyboard=True) == [right]


def test_real_greek_and_other_languages_are_left_alone():
    assert TWI.apply(["ελπίδα, Ελλάδα, y3"]) == ["ελπίδα, Ελλάδα, y3"]
    assert [rules_for(*given).apply(["yε"])[0] for given in (["eng_Latn"], ["twi", "none"], ["hau", "twi"])] == [
        "yε",
        "yε",
        "yɛ",
    ]


def test_a_recipe_can_bring_its_own_rules():
    own = rules_for("dag_Latn", Orthography(look_alikes={"η": "ŋ"}, keyboard={"3": "ʒ"}))
    assert own.apply(["ηuni n-3i"], keyboard=True) == ["ŋuni n-ʒi"]
