"""Language codes and scripts."""

import pytest

from lrmt.jobs.languages import codes, scripts
from lrmt.jobs.languages.characters import JoinedSentences
from lrmt.jobs.languages.sentence_splitting import split_sentences


@pytest.mark.parametrize(
    ("code", "subtag", "script", "two_letters", "three_letters", "name"),
    [
        ("twi_Latn", "twi", "Latn", "tw", "twi", "Twi"),
        ("npi_Deva", "npi", "Deva", "ne", "npi", "Nepali"),
        ("ak-GH", "ak", None, "ak", "aka", "Akan"),
        ("DE_de", "de", None, "de", "deu", "German"),
        ("gaa_Abcd", "gaa", None, "gaa", "gaa", "Ga"),
        ("Spanish", "spanish", None, "spanish", "spa", None),
        ("source", "source", None, "source", None, None),
    ],
)
def test_codes_are_read_however_they_are_written(code, subtag, script, two_letters, three_letters, name):
    assert codes.language_subtag(code) == subtag
    assert scripts.declared_script(code) == script
    assert codes.two_letter_code(code) == two_letters
    assert codes.three_letter_code(code) == three_letters
    assert codes.english_name(code) == name


def test_a_macrolanguage_and_its_members_are_related():
    assert {"ak", "aka", "tw", "twi", "fat"} <= codes.related_subtags("aka_GH")
    assert "aka" in codes.related_subtags("Twi")


def test_only_larger_languages_count_as_headings():
    assert [codes.is_major_language_name(word) for word in ("twi", "english", "one")] == [True, True, False]
    assert [codes.is_major_language_code(word) for word in ("tw", "ger", "hch")] == [True, True, False]
    assert codes.normalised_tag(" en_US") == codes.normalised_tag("EN-us")


@pytest.mark.parametrize("code", ["eng_Latn", "en", "en-GB", "EN"])
def test_english_abbreviations_end_no_sentence_under_any_code(code):
    paragraph = "It rains, esp. Tuesdays."
    assert split_sentences(paragraph, code) == [paragraph]
    assert len(split_sentences(paragraph, "twi_Latn")) == 2


@pytest.mark.parametrize(
    ("text", "script"),
    [("Ɛyɛ me dɛ.", "Latn"), ("म Accra जान्छु भनेर", "Deva"), ("東京のホテル", "Hani"), ("12 ...", None)],
)
def test_the_main_script_is_that_of_most_letters(text, script):
    assert scripts.main_script(text) == script


def test_a_script_is_detected_only_if_nearly_every_sentence_is_in_it():
    nepali, english = "म घर जान्छु।", "I go."
    assert scripts.detect_script([nepali] * 9 + [english]) == "Deva"
    assert scripts.detect_script([nepali] * 8 + [english] * 2) is None
    assert scripts.detect_script(["123"]) is None
    sentences = JoinedSentences([nepali, english, "123", "म Accra जान्छु।"])
    assert scripts.mostly_outside(sentences, "Deva").tolist() == [False, True, False, False]


def test_letters_of_extended_latin_are_not_foreign():
    assert not scripts.has_non_latin_letter("ɛɔŋ ẹ ʼ ᵐ “3”")
    assert scripts.has_non_latin_letter("yλ")
