"""Cleaning and the leak check in many scripts and spellings. All the sentences are model-written."""

import unicodedata
from collections import Counter
from pathlib import Path

import pytest
import regex
from hypothesis import given
from hypothesis import strategies as st

from lrmt import api
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.languages.characters import JoinedSentences
from lrmt.jobs.languages.codes import require_known_language
from lrmt.jobs.languages.encodings import forms_by_sign, unify_encodings
from lrmt.jobs.languages.orthography import load_rules, rules_for, save_rules
from lrmt.jobs.languages.variants import plain_spelling, plain_spellings
from lrmt.jobs.languages.zawgyi import rows_in_zawgyi
from testbed import toy
from tests.homes import save_recipe
from tests.test_splitting import numbered, split

DOUBLE_ENCODINGS = {
    "chillu": ("അവന്\u200d വന്നു", "അവൻ വന്നു"),
    "khanda ta": ("হঠাত্\u200d বৃষ্টি", "হঠাৎ বৃষ্টি"),
    "vowel in three parts": ("\u0905\u093e\u0948र पानी", "और पानी"),
    "Thai AM": ("น\u0e4d\u0e49\u0e32เย็น", "น\u0e49\u0e33เย็น"),
    "Thai AE": ("\u0e40\u0e40มว", "แมว"),
    "Lao HO MO": ("\u0eab\u0ea1າ", "\u0eddາ"),
    "Khmer vowel before subscript": ("ផ\u17b6\u17d2\u179fរ", "ផ\u17d2\u179f\u17b6រ"),
    "Khmer RO first": ("ស\u17d2\u179a\u17d2\u178fី", "ស\u17d2\u178f\u17d2\u179aី"),
    "Myanmar vowel order": ("က\u102f\u102d", "က\u102d\u102f"),
    "presentation forms": ("\ufe91\ufe8e\ufe8f", "باب"),
}
OTHER_SPELLINGS = {
    "okina": ("He ʻīlio koʻu.", "He 'īlio ko‘u."),
    "saltillo": ("Ma\ua78c nda\ua78ca", "Ma’ nda’a"),
    "acute accent": ("Ba´ax ka wa´alik", "Baʼax ka waʼalik"),
    "clicks": ("ǃGâi tsēs ǀgui ǁgam ǂkhoa", "!Gâi tsēs |gui ||gam #khoa"),
    "tatweel": ("الباب مفتـــوح", "الباب مفتوح"),
    "yeh and kaf": ("\u06cc\u06a9 روز", "\u064a\u0643 روز"),
    "direction marks": ("\u202bדלת פתוחה\u202c \u200f", "דלת פתוחה"),
    "word separators": ("ឆ្មា\u200bដេក", "ឆ្មាដេក"),
    "line below": ("O\u0329mo\u0329 mi", "Ọmọ mi"),
    "typed full stop": ("ውሻው ተኛ፡፡", "ውሻው ተኛ።"),
    "typed danda": ("কুকুর ঘুমায়\u09f7", "কুকুর ঘুমায়।"),
    "comma below": ("Ușa și masa", "Uşa şi masa"),
}
SAME_TEXT = DOUBLE_ENCODINGS | OTHER_SPELLINGS
ANY_SCRIPT = {"clean": {"wrong_script": False, "max_ratio": None}}
ZAWGYI = ["ေခြး ေျပးတယ္။", "စာအုပ္ ဖတ္တယ္။", "ေရ ေသာက္မယ္။"]
# Burmese, Shan, Mon and S'gaw Karen.
MYANMAR_IN_UNICODE = ["ခွေး ပြေးတယ်။", "ကမ္ဘာ ယောက်ျား မင်္ဂလာပါ။", "မႂ်ႇသုင်ၶႃႈ ၵေႃႉ", "မ္ၚဵုရအဴ ဘာသာမန်", "တၢ်ဘျုးဒိၣ်မး"]

OTHER_FORMS = [typed for forms in forms_by_sign().values() for typed in forms]
any_character = st.characters(exclude_categories=["Cs"])
awkward_characters = "".join(sorted(set("".join(typed + usual for typed, usual in SAME_TEXT.values()))))
texts = st.text(any_character | st.sampled_from(awkward_characters + "\u00ad\u2060\ufeff\u0301εέԑↄλ"), max_size=30)


@pytest.fixture
def check(tmp_path):
    def check(rows, language, **options):
        path = toy.write_csv(tmp_path / "pairs.csv", rows, ("source", "target"))
        return api.check_file_data([str(path)], languages=(language, "eng_Latn"), **options)["corpora"]["pairs"]

    return check


def kept_sources(report):
    rows = Path(report["dropped_file"].replace("dropped.txt", "train.tsv")).read_text().splitlines()
    return [row.partition("\t")[0] for row in rows]


def with_english(sentences):
    return [(sentence, f"This is line {number}.") for number, sentence in enumerate(sentences)]


def wording(text):
    """Counts the letters, marks and digits."""
    return Counter(regex.findall(r"[\p{L}\p{M}\p{N}]", unicodedata.normalize("NFD", text)))


@pytest.mark.parametrize("name", DOUBLE_ENCODINGS)
def test_double_encodings_get_one_form(name):
    typed, usual = DOUBLE_ENCODINGS[name]
    assert typed != unify_encodings(typed) == unify_encodings(usual) == usual


def test_unifying_leaves_case_apostrophes_and_other_joiners():
    text = "Koʻu ko’u ǃGâi, می\u200cروم ශ්\u200dරී गर्\u200dयो m² …"
    assert unify_encodings(text) == text


@given(st.lists(texts | st.lists(st.sampled_from(OTHER_FORMS)).map("".join), min_size=1))
def test_plain_spellings_made_in_bulk_are_those_made_one_by_one(typed):
    sentences = [unicodedata.normalize("NFC", " ".join(text.split())) or "a" for text in typed]
    plain = plain_spellings(JoinedSentences(sentences))
    assert plain.texts == list(map(plain_spelling, sentences))
    for row in set(range(len(sentences))) - plain.reworded:
        assert wording(plain.texts[row]) == wording(sentences[row])
    unified = list(map(unify_encodings, sentences))
    assert list(map(unify_encodings, unified)) == unified


@pytest.mark.parametrize("held_out", [0, 1])
def test_a_sentence_leaks_however_it_is_typed(tmp_path, held_out):
    test = [(pair[held_out], f"Held out {name}") for name, pair in SAME_TEXT.items()]
    train = [(pair[1 - held_out], f"Trained on {name}") for name, pair in SAME_TEXT.items()]
    parts = split(tmp_path, c=([*train, *numbered([1])], ANY_SCRIPT), t=(test, {"role": "test"}))
    assert (parts["c", "train"], parts["t", "test"]) == (numbered([1]), test)


@pytest.mark.parametrize(
    ("cell", "sentence"),
    [
        ("Aloha kākou. Ua ʻike au i ka ʻīlio nui.", "Ua 'ike au i ka 'īlio nui."),
        ("ውሻው ተኛ፡፡ ልጆቹ ዛሬ ወደ ትምህርት ቤት ሄዱ፡፡", "ልጆቹ ዛሬ ወደ ትምህርት ቤት ሄዱ።"),
    ],
)
def test_a_sentence_in_another_spelling_leaks_from_inside_a_longer_cell(tmp_path, cell, sentence):
    train = [(cell, "Hello. A big dog."), *numbered([1])]
    parts = split(tmp_path, c=(train, ANY_SCRIPT), t=([(sentence, "I saw it.")], {"role": "test"}))
    assert parts["c", "train"] == numbered([1])


def test_a_row_is_a_duplicate_however_it_is_typed_and_the_first_stays_as_it_was(check):
    rows = [(spelling, name) for name, pair in SAME_TEXT.items() for spelling in pair]
    rows += [("ʻai", "food"), ("ai", "food"), ("ǀam", "end"), ("ǁam", "end")]
    report = check(rows, "qaa", **ANY_SCRIPT)
    assert report["dropped"] == {"duplicate": len(SAME_TEXT)}
    first = [unicodedata.normalize("NFC", typed) for typed, _ in SAME_TEXT.values()]
    assert kept_sources(report) == [*first, "ʻai", "ai", "ǀam", "ǁam"]


def test_a_direction_mark_is_neither_a_difference_nor_a_sentence(check):
    report = check(
        [("دروازہ کھلا ہے۔", "It is open."), ("\u200fدروازہ کھلا ہے۔", "It is open."), ("\u200f", "Go.")], "ur"
    )
    assert (report["kept"], report["dropped"]) == ({"train": 1}, {"empty": 1, "duplicate": 1})


@given(st.lists(texts, min_size=1), st.sampled_from(["eng_Latn", "khm_Khmr", "ell_Grek", "twi", "ewe_Latn", "qaa"]))
def test_cleaning_is_idempotent_and_keeps_every_letter_and_mark(typed, language):
    rules = rules_for(language)
    cleaned = rules.apply(typed)
    assert rules.apply(cleaned) == cleaned
    look_alikes = rules.as_json()["look_alikes"] | rules.as_json()["look_alikes_in_words"]
    as_meant = str.maketrans(look_alikes)
    for before, after in zip(typed, cleaned, strict=True):
        before, after = (unicodedata.normalize("NFD", text).translate(as_meant) for text in (before, after))
        assert wording(after) == wording(before)


@pytest.mark.parametrize(
    ("language", "sentence"),
    [
        ("khm_Khmr", "ឆ្មា\u200bដេក\u200bលើ\u200bកៅអី។"),
        ("lo", "ແມວ\u200bນອນ,\u200b 2\u200b ໂຕ"),
        ("mya_Mymr", "ကြောင်\u200bအိပ်\u2060တယ်။"),
    ],
)
def test_word_separators_stay_in_scripts_without_spaces(check, language, sentence):
    report = check([(sentence, "The cat\u200b sleeps.")], language)
    assert (
        Path(report["dropped_file"].replace("dropped.txt", "train.tsv")).read_text() == f"{sentence}\tThe cat sleeps.\n"
    )


def test_santali_is_kept_under_nllbs_code_in_either_script(check):
    report = check(with_english(["ᱥᱮᱛᱟ ᱫᱟᱹᱲ ᱠᱮᱫᱟ᱾", "ᱫᱟᱨᱮ ᱢᱟᱨᱟᱝ ᱜᱮᱭᱟ᱾", "দারে মারাং গেয়া", "Only Latin"]), "sat_Beng")
    assert (report["kept"], report["dropped"], report["warnings"]) == ({"train": 3}, {"wrong_script": 1}, [])


@pytest.mark.parametrize(
    ("language", "sentence"),
    [("amh_Ethi", "Green Valley School ዛሬ ተዘጋ።"), ("iu", "Air North ᑎᑭᑉᐳᖅ ᐅᓪᓗᒥ"), ("zho_Hans", "我用 Libre Office")],
)
def test_a_syllable_weighs_more_than_a_latin_letter(check, language, sentence):
    assert check(with_english([sentence]), language)["kept"] == {"train": 1}


def test_names_that_both_sides_have_do_not_count_against_a_row(check):
    rows = [
        ("Maria Fernandez र Peter Johnson आए।", "Maria Fernandez and Peter Johnson came."),
        ("पानी चिसो छ।", "The water is cold."),
        ("बत्ती बाल।", "Turn on the light."),
        ("Maria ghar gain.", "Maria went home."),
        ("Maria Fernandez", "Maria Fernandez left."),
    ]
    assert kept_sources(check(rows, "npi_Deva")) == [source for source, _ in rows[:3]]


@pytest.mark.parametrize(
    ("rows", "language", "message", "keeping"),
    [
        (with_english(["Dobar dan", "Laku noć", "Хвала"]), "srp_Cyrl", "Cyrillic script.*in Latin", "wrong_script"),
        ([("One", "one"), ("Two", "two"), ("Tatu", "three")], "swh_Latn", "same on both sides", "untranslated"),
        (with_english([*ZAWGYI[:2], MYANMAR_IN_UNICODE[0]]), "mya_Mymr", "Zawgyi, not Unicode", "wrong_script"),
    ],
)
def test_a_check_that_would_drop_most_rows_stops_until_the_recipe_decides(check, rows, language, message, keeping):
    with pytest.raises(InputError, match=f"2 of its 3 rows, from line 2, .*{message}.*{keeping}: false.*drop_most"):
        check(rows, language)
    assert check(rows, language, clean={keeping: False})["kept"] == {"train": 3}
    assert check(rows, language, clean={"drop_most": True})["kept"] == {"train": 1}


def test_zawgyi_is_told_from_every_language_that_uses_the_script(check):
    assert rows_in_zawgyi(JoinedSentences(ZAWGYI + MYANMAR_IN_UNICODE)) == [0, 1, 2]
    report = check(with_english(MYANMAR_IN_UNICODE + ZAWGYI), "mya_Mymr")
    assert report["dropped"] == {"wrong_script": 3}
    assert report["warnings"][0].startswith("3 rows, from line 7, are Burmese in Zawgyi")


@pytest.mark.parametrize("language", ["ewe_Latn", "ee", "Ewe", "gaa_Latn", "dag_Latn", "bam_Latn", "fon", "lin_Latn"])
def test_open_vowels_are_repaired_in_every_language_that_writes_them(language):
    rules = rules_for(language)
    assert rules.apply(["Ԑ bε kↄ, k\u03ad", "p3 k)"], keyboard=True) == ["Ɛ bɛ kɔ, kɛ\u0301", "pɛ kɔ"]
    greek = "ελπίδα, έχω και άε"
    assert rules.apply([greek, unicodedata.normalize("NFD", greek)]) == [greek, greek]


def test_in_a_language_that_is_not_on_record_only_a_latin_word_is_repaired():
    assert rules_for("qaa_Latn").apply(["bε kↄ, ε = 3, με, моє, ꜫak b3"], True) == ["bɛ kɔ, ε = 3, με, моє, ꜫak b3"]


@pytest.mark.parametrize("language", ["ell_Grek", "el", "ukr", "deu_Latn", "lis_Lisu", "bam_Nkoo"])
def test_other_languages_keep_the_look_alikes(language):
    assert rules_for(language).apply(["ε Ε є ꓛ CD3ε b3"], keyboard=True) == ["ε Ε є ꓛ CD3ε b3"]


def test_saved_rules_keep_their_version(tmp_path):
    save_rules([rules_for("ewe_Latn"), rules_for("khm_Khmr", version=1)], tmp_path)
    assert load_rules(tmp_path, "ewe_Latn").apply(["bε ក\u200bខ"]) == ["bɛ ក\u200bខ"]
    assert load_rules(tmp_path, "khm_Khmr").apply(["bε ក\u200bខ"]) == ["bε កខ"]


def test_real_codes_and_names_are_known():
    codes = "twi_Latn tw ak-GH ne_NP en_XX iw_IL ajp_Arab oto ger twi_Latn_asante hch-norte qaa_Latn qtz x-mine und"
    for code in [*codes.split(), "Twi", "english", "Greek", "swahili", "Wixarika", "Rarámuri"]:
        require_known_language(code)


@pytest.mark.parametrize(
    ("code", "advice"),
    [("twii", "'twi'"), ("twii_Latn", "'twi_Latn'"), ("Englsh", "'eng'"), ("yorba", "'yor'"), ("zzzzz", "qaa to qtz")],
)
def test_a_mistyped_code_is_refused_with_a_suggestion(code, advice):
    with pytest.raises(InputError, match=advice):
        require_known_language(code)


def test_a_recipe_with_a_mistyped_code_is_refused(tmp_path, toy_corpus):
    recipe = toy.scratch_recipe(toy_corpus) | {"languages": {"source": "twii", "target": "eng"}}
    with pytest.raises(InputError, match="Did you mean 'twi'"):
        api.check_recipe_data(save_recipe(recipe, tmp_path))


def test_clean_text_gets_no_warning(check):
    rows = [
        ("¿ke pepeyeika?ne nepeyeika", "Where are you? I am here."),
        ("tita peyurie?m+k+ pukutsu", "What are you doing? He sleeps."),
        ("HÂ’E OHO, Ñ’E MOKÕI, Ã’A", "He has gone."),
        ("«Aquí está…» CAFÉ—NESCAFÉ®", "Here it is."),
        ("Je to váš…", "It is yours."),
    ]
    report = check(rows, "qaa_Latn")
    assert (report["suspect"], report["warnings"]) == ({}, [])


def test_garbled_text_still_gets_its_warning(check):
    garbled = [each.encode().decode("cp1252") for each in ("aƒe", "kɔ", "ɖe", "été", "Öl", "it’s", "«oui»", "ទឹក")]
    report = check([*with_english(garbled), ("Wo ho te s?n?", "How are you?")], "qaa_Latn")
    assert report["suspect"] == {"mojibake": len(garbled), "lost_letters": 1}
