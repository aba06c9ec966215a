"""What the speech normaliser takes as a letter. The sentences are model-written."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lrmt.jobs.languages.letter_learning import learn_normaliser
from lrmt.jobs.languages.normalising import FixedNormaliser, LanguageNormaliser, normaliser_from_json
from lrmt.jobs.scoring.metrics import measure
from lrmt.jobs.tokenizers.alphabet import Alphabet


def error_rate(output, reference, metric="wer", **options):
    return measure(metric, [output], [reference], normaliser=learn_normaliser([reference], **options)).value


@pytest.mark.parametrize(
    ("text", "letters", "label"),
    [
        ("Be' shka' i' wa.", "'", "be' shka' i' wa"),
        ("‘Yan mata sun ce: ‘mun gode.’", "'", "'yan mata sun ce mun gode"),
        ("Ua ʻike ‘oe i ka ʻāina?", "'", "ua ʻike ʻoe i ka ʻāina"),
        ("Ne p+ta '+x+ri, tsi+.", "'+", "ne p+ta '+x+ri tsi+"),
        ("NE P+TA TSI+", "+", "ne p+ta tsi+"),
        ("Kwé:kon ne: ohné:ka.", ":", "kwé:kon ne: ohné:ka"),
        ("!Khais ge ||îb |gui a!", "!|", "!khais ge ||îb |gui a"),
        ("/gôab ge =khoa //ari", "/=", "/gôab ge =khoa //ari"),
        ("ka?an ti?a ya?", "?", "ka?an ti?a ya?"),
        ("k@ta m@n s@l@ da", "@", "k@ta m@n s@l@ da"),
    ],
)
def test_what_words_are_spelt_with_is_a_letter(text, letters, label):
    normaliser = learn_normaliser([text])
    assert (normaliser.letters, normaliser.label(text)) == (letters, label)


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("She said 'go home', and ‘don’t stop.’", "she said go home and don't stop"),
        ("The girls' bags: wet! Why? ''Rain''", "the girls bags wet why rain"),
        ("R&D and/or Q&A at 10:30, 5 km/h, 2 + 2", "r d and or q a at 10 30 5 km h 2 2"),
        ("It ended.Then what?Nothing!Fine", "it ended then what nothing fine"),
        ("*Very* well-known, e.g. #news, ann@example.org", "very well known e g news ann example org"),
        ("¿Vienes? ¡Sí! «Claro» -dijo- a 30 °C", "vienes sí claro dijo a 30 c"),
        ("वह घर गया| वह सो गया|", "वह घर गया वह सो गया"),
        ("ልጁ:ወደ:ቤት:ሄደ::", "ልጁ ወደ ቤት ሄደ"),
        ("เขาพูดว่า'ไป'แล้ว:ดี:มาก", "เขาพูดว่า ไป แล้ว ดี มาก"),
    ],
)
def test_punctuation_and_quotation_marks_are_not(text, label):
    normaliser = learn_normaliser([text])
    assert (normaliser.letters, normaliser.label(text)) == ("", label)


def test_a_quotation_over_several_lines_and_a_rare_slip_teach_nothing():
    assert learn_normaliser(["'We left early.", "It was dark.'"]).letters == ""
    assert learn_normaliser(["the river rose in the night"] * 300 + ["a+b", "we were goin' home"]).letters == ""


def test_each_end_of_a_word_is_judged_apart():
    normaliser = learn_normaliser(["'yan mata sun zo", "'ya'yansa biyu"])
    assert normaliser.label("Ya ce 'mun gode' ga 'yan mata") == "ya ce mun gode ga 'yan mata"
    assert normaliser.signature == "norm:lrmt-2|letters:'|notlast:'"


def test_given_letters_take_the_place_of_learned_ones():
    text = "p+ta kan-on be'"
    assert learn_normaliser([text], letters="- ʼ a").label(text) == "p ta kan-on be'"
    assert learn_normaliser([text], letters="").label(text) == "p ta kan on be"
    assert learn_normaliser([], letters="]\\^|").signature == "norm:lrmt-2|letters:\\]^U+007C"


@pytest.mark.parametrize(
    ("output", "reference", "wer"),
    [
        ("be shka i' wa", "be' shka' i' wa", 50),
        ("pta tsi", "p+ta tsi+", 100),
        ("khais gui", "!khais |gui", 100),
        ("គាត់\u200bញ៉ាំ\u200bនំ\u200bហើយ", "គាត់\u200bញ៉ាំ\u200bបាយ\u200bហើយ។", 25),
        ("ང་ ཁྲོམ་ལ་ཕྱིན", "ང་ནང་ལ་ཕྱིན།", 25),
        ("ልጁ ወደ ገበያ ሄደ", "ልጁ፡ወደ፡ቤት፡ሄደ።", 25),
        ("他明天要去南京了", "他明天要去北京了。", 12.5),
        ("သူ စာအုပ်", "သူ ၏ စာအုပ်", pytest.approx(100 / 3)),
    ],
)
def test_a_wrong_transcript_is_counted_word_by_word(output, reference, wer):
    assert error_rate(output, reference) == wer


@pytest.mark.parametrize("metric", ["wer", "cer"])
@pytest.mark.parametrize(
    ("output", "reference", "language"),
    [
        ("ilıq su", "İlıq su", None),
        ("ırmak", "IRMAK", "tur_Latn"),
        ("ışıq", "IŞIQ", "azj_Latn"),
        ("i met ışık", "I met ışık", "English"),
        ("ուր ես գնում", "Ո՞ւր ես գնում։", None),
        ("അവ\u0d7e പോയി", "അവള\u0d4d\u200d പോയി", None),
        ("ó ti dé", "[cough] Ó ti <unk> dé{laugh}", None),
        ("kwati", "kw[a]ti", None),
        ("نمیدانم", "\u200fنمی\u200cدانـم", None),
        ("ka'a 'ike", "kaʼa ʻike", None),
        ("!khais ||îb", "ǃkhais ǁîb", None),
        ("他来了我们一起走吧", "他来了，我们一起走吧。", None),
        ("water", "wa\u200bter", None),
    ],
)
def test_a_right_transcript_has_no_errors(output, reference, language, metric):
    assert error_rate(output, reference, metric, language=language) == 0


@pytest.mark.parametrize(
    "text", ["نمی\u200cدانم", "ප්\u200dරශ්නය", "ᠬᠠᠷ\u180eᠠ", "គាត់\u200bញ៉ាំ", "ང་ནང་ལ", "ᏣᎳᎩ", "col·legi", "!a |gui ||ae"]
)
def test_a_model_can_write_what_the_language_writes(text):
    label = learn_normaliser([text]).label(text)
    alphabet = Alphabet.of([label])
    assert alphabet.spell(alphabet.encode(label)) == text


def test_a_bar_that_is_a_letter_does_not_start_from_the_space_of_a_published_head():
    ours, published = Alphabet.of(["|a a"]), Alphabet({"<pad>": 0, "<unk>": 1, "A": 2, "|": 3})
    assert ours.shared_with(published) == {0: 0, 1: 1, ours.ids["a"]: 2, ours.ids[" "]: 3}


def test_a_normaliser_is_stored_whole_and_no_record_means_the_first():
    normaliser = learn_normaliser(["ʻIke !gâi ılık"])
    assert normaliser_from_json(normaliser.as_json()) == normaliser != LanguageNormaliser()
    first = normaliser_from_json(None)
    assert isinstance(first, FixedNormaliser)
    assert (first.signature, first.label("Be' p+ta [noise]")) == ("norm:lrmt-1", "be p ta noise")


WORDS = [
    "be'",
    "'yan",
    "p+ta",
    "Ó:nen",
    "!Gâi",
    "İz",
    "ʻo",
    "می\u200cرود",
    "ទៅ\u200bផ្ទះ",
    "ང་",
    "[noise]",
    "e\u0301",
    "7",
]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(WORDS), st.sampled_from([" ", ", ", ". ", "! ", " “", "” "])), min_size=1))
def test_a_model_that_writes_its_labels_makes_no_error(pieces):
    text = "".join(word + gap for word, gap in pieces)
    normaliser = learn_normaliser([text])
    label = normaliser.label(text)
    assert (normaliser.words(label), normaliser.characters(label)) == (
        normaliser.words(text),
        normaliser.characters(text),
    )
