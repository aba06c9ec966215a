"""`translate --glossary`. The sentences are model-written."""

import json

import pytest
from openpyxl import Workbook

from lrmt import api
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.decoding.term_search import Terms
from lrmt.jobs.documents import glossary_file
from lrmt.jobs.documents.glossary import Glossary, Term
from lrmt.jobs.documents.glossary_file import read_glossary
from lrmt.jobs.languages.builtin import Orthography
from lrmt.jobs.languages.orthography import InputRules
from testbed import toy
from tests.models import BACKWARD, FORWARD, translator


def read(path, direction=FORWARD, languages=FORWARD):
    return read_glossary(path, direction, list(languages), [InputRules(each, Orthography()) for each in direction])


def targets(found, sentence):
    return [each.translations[0] for each in found.terms_in(sentence)]


def test_terms_are_whole_words_in_any_case_and_the_longest_wins():
    terms = Glossary(
        [("ice", "Eis"), ("ice cream", "Speiseeis"), ("n'agya", "Vater"), ("น้ำ", "Wasser"), ("घर", "Haus")]
    )
    assert targets(terms, "Ice cream, rice and N’agya") == ["Speiseeis", "Vater"]
    assert targets(terms, "ICE on ice") == ["Eis"]
    assert targets(terms, "ฉันดื่มน้ำเย็น") == ["Wasser"]
    assert (targets(terms, "मेरो घर"), targets(terms, "घरेलु")) == (["Haus"], [])


@pytest.mark.parametrize(
    ("translation", "has_it"),
    [("Ein hund.", True), ("Zwei Hunde", True), ("der Köter", True), ("Hundehütte", True), ("Seehund", False)],
)
def test_a_translation_may_inflect_a_term_or_use_another_that_is_listed(translation, has_it):
    assert Term(["Hund", "Köter"]).is_in(translation) == has_it
    assert not Term(["Ast"]).is_in("Astronaut")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("headed.csv", "Twi,English\nfie,home\ndua,plant\n"),
        ("bare.csv", "fie,home\ndua,plant\n"),
        ("bare.tsv", "fie\thome\ndua\tplant\n"),
        ("sides.tsv", "Term\tTranslation\nfie\thome\ndua\tplant\n"),
        ("reversed.csv", "English;Twi\r\nhome;fie\r\nplant;dua\r\n"),
        ("codes.csv", "eng_Latn,twi_Latn\nhome,fie\nplant,dua\n"),
        ("sides.csv", "\ufeffterm,translation,notes\nfie,home,a\ndua , plant ,b\n,,\n"),
        ("wide.csv", "id,German,English,Twi\n1,Heim,home,fie\n2,Pflanze,plant,dua\n"),
    ],
)
def test_a_glossary_is_read_as_people_save_it(tmp_path, name, text):
    (tmp_path / name).write_text(text, newline="")
    assert targets(read(tmp_path / name), "1 term Twi English fie dua") == ["home", "plant"]


@pytest.mark.parametrize("name", ["terms.csv", "terms.tsv"])
@pytest.mark.parametrize("first", [("online", "en ligne"), ("French fries", "frites"), ("sentence", "phrase dite")])
@pytest.mark.parametrize("rest", [[], [("dog", "chien")]])
def test_a_first_term_that_looks_a_little_like_a_heading_is_a_term(tmp_path, name, first, rest):
    separator = "," if name.endswith("csv") else "\t"
    (tmp_path / name).write_text("".join(f"{separator.join(row)}\n" for row in [first, *rest]))
    to_french = BACKWARD._replace(target="fra_Latn")
    found = targets(read(tmp_path / name, to_french, to_french), f"1 {first[0]} dog")
    assert found == [target for _, target in [first, *rest]]


def test_an_acronym_keeps_its_case_and_is_found_inside_chinese():
    terms = Glossary([("WHO", "OMS"), ("COVID", "covid")])
    assert (targets(terms, "Who told us?"), targets(terms, "WHO说COVID疫苗")) == ([], ["OMS", "covid"])
    assert Term(["COVID"]).is_in("这是COVID疫苗")


def test_headings_turn_a_glossary_round_and_refuse_another_language(tmp_path):
    workbook = Workbook()
    for row in [("Twi", "English"), ("fie", "home")]:
        workbook.active.append(row)
    workbook.save(tmp_path / "terms.xlsx")
    assert targets(read(tmp_path / "terms.xlsx", BACKWARD), "at home") == ["fie"]
    with pytest.raises(InputError, match="headed Twi and English, so is not for twi_Latn-deu_Latn"):
        read(tmp_path / "terms.xlsx", FORWARD._replace(target="deu_Latn"))


def test_a_glossary_past_its_limits_is_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="not a file"):
        read(tmp_path / "none.csv")
    with pytest.raises(InputError, match="over 200 characters"):
        read(toy.write_csv(tmp_path / "long.csv", [("fie", "home " * 50)]))
    monkeypatch.setattr(glossary_file, "MOST_TERMS", 2)
    with pytest.raises(InputError, match="over 2 terms"):
        read(toy.write_csv(tmp_path / "many.csv", toy.pairs(3, seed=0)))


@pytest.mark.parametrize("screened", [False, True])
def test_the_search_writes_every_term_and_changes_nothing_where_the_model_wanted_them(toy_model, screened):
    sources, references = zip(*toy.pairs(12, seed=5, lexicon=toy.STANDARD), strict=True)
    model = translator(toy_model, beams=4, screened=screened)
    plain = model.translations(sources, FORWARD)

    def with_terms(words):
        terms = [Terms(model.tokenizer.encode(each), first.tokens) for each, first in zip(words, plain, strict=True)]
        return model.translations(sources, FORWARD, terms=terms)

    same = with_terms([each.text.split()[:0:-2] for each in plain])
    assert [each.text for each in same] == [each.text for each in plain]
    assert [each.confidence for each in same] == pytest.approx([each.confidence for each in plain], abs=0.02)

    foreign = [sorted(set(toy.ENGLISH) - set(each.split()))[:2] for each in references]
    for output, terms in zip(with_terms(foreign), foreign, strict=True):
        assert set(terms) <= set(output.text.split())


def test_translate_uses_the_terms_and_leaves_other_sentences_alone(studied, tmp_path):
    terms = toy.write_csv(tmp_path / "terms.csv", [("owia", "moon"), ("sika", "日本")])
    lines = ["dua owia kwan", "kwan dua fie", "dua sika kwan"]
    printed = studied.run("translate", "long", "--glossary", terms, "--json", input="\n".join(lines)).stdout
    with_term, without, unspellable = json.loads(printed)
    with studied.in_its_home():
        plain = api.translator("long")(lines)
    assert "moon" in with_term["translation"].split() and "moon" not in plain[0]
    assert "term_missing" not in with_term["flags"]
    assert without["translation"] == plain[1]
    assert (unspellable["translation"], "term_missing" in unspellable["flags"]) == (plain[2], True)
