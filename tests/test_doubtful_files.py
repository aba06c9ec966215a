"""Files that could be read as something that they are not. The sentences are model-written."""

import json

import pytest

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.readers.reading import PairReader
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.recipes.corpora import Corpus
from tests.corpus_files import read, write

SENTENCES = "Sit here.\tKeti hapa.\nWe sing at night.\tTunaimba usiku.\n"


def table(header, row):
    """`row` has {n} for the row's number, {w} for a word that varies, and {late} for text that starts at row 61."""
    rows = [row.format(n=n, w="ktsn"[n % 4] + "aeiou"[n % 5], late=f"Yɛlim {n}." * (n > 60)) for n in range(1, 101)]
    return "\n".join([header, *rows])


def reader(tmp_path, files, languages=(), **settings):
    return PairReader(Corpus.model_validate({"from": write(tmp_path, files)} | settings), Fetcher(tmp_path), languages)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("English,Chatino,Example", "word {n},s{w}4kwa1,An example {n}."),
        ("English,Dagbani,Remarques", "Say {n}.,{late},À revoir {n}."),
        ("id,english_audio,hausa", "{n},clips/{n}.wav,Ka ce {n}."),
        ("ID,English,English notes", "{n},Say {n}.,Check line {n}."),
        ("ID,English,English definition", "{n},Say {n}.,To utter {n}."),
        ("ID,Hausa,Notes in English", "{n},Ka ce {n}.,Check line {n}."),
        ("English ID,English,Notes", "{n},Say {n}.,Check line {n}."),
        ("ID,Text", "{n},Say {n}."),
        ("Nº,Texto", "fila-{n},Di {n}."),
    ],
)
def test_columns_that_may_not_be_the_pair_are_listed(tmp_path, header, row):
    files = {"a.csv": table(header, row)}
    with pytest.raises(InputError, match=f"Set `columns`.*{header.replace(',', ', ')}"):
        read(tmp_path, files)
    assert read(tmp_path, files, reader_version=1) == read(tmp_path, files, header.split(",")[:2])


@pytest.mark.parametrize(
    ("header", "row", "first"),
    [
        ("French ID,French,Fon", "{n},Dis {n}.,Ɖɔ {n}.", ("Dis 1.", "Ɖɔ 1.")),
        ("Ligne,French,Fon,Notes,Unnamed: 4", "row-{n},Dis {n}.,Ɖɔ {n}.,,", ("Dis 1.", "Ɖɔ 1.")),
        ("English,Chatino", "word {n},s{w}4kwa1", ("word 1", "ste4kwa1")),
        ("en,id", "Say {n}.,Katakan {n}.", ("Say 1.", "Katakan 1.")),
    ],
)
def test_columns_that_leave_no_doubt_are_read(tmp_path, header, row, first):
    assert read(tmp_path, {"a.csv": table(header, row)})[0] == first


def test_a_field_of_lists_is_no_untranslated_language(tmp_path):
    record = json.dumps({"english": "Sit here.", "tokens": ["Sit", "here"], "swahili": "Keti hapa."})
    assert read(tmp_path, {"a.jsonl": record}) == [("Sit here.", "Keti hapa.")]


@pytest.mark.parametrize(
    ("first_row", "languages", "pairs", "warning"),
    [
        ("to\tsi", (), 2, "was read as the header"),
        ("no\tno", (), 3, "was read as a pair"),
        ("en\tpcm", (), 2, ""),
        ("spa_Latn\tquy_Latn", (), 2, ""),
        ("es\thch", ("spa_Latn", "hch_Latn"), 2, ""),
    ],
)
def test_a_first_row_of_possible_codes_is_not_dropped_in_silence(tmp_path, first_row, languages, pairs, warning):
    reading = reader(tmp_path, {"a.tsv": f"{first_row}\n{SENTENCES}"}, languages)
    assert len(list(reading)) == pairs
    assert [warning in each for each in reading.findings.warnings] == ([True] if warning else [])


def test_a_typed_click_in_usfm_is_kept(tmp_path):
    book = "\\id MRK\n\\c 1\n\\p\n\\v 1 {}\n"
    files = {"a.usfm": book.format("Water // is here."), "b.usfm": book.format("//Gam ge a//kha //'a |gui.")}
    assert read(tmp_path, files) == [("Water is here.", "//Gam ge a//kha //'a |gui.")]


@pytest.mark.parametrize(
    "text",
    ["<unk>\n<unk> is here", "<b><i>Sit</i></b>\n<b>Go</b>", "<unk> <b>is</b> here\nGo", "<unk>\n" * 2000 + "Go"],
)
def test_sentences_that_start_with_tags_are_not_xml(tmp_path, text):
    lines = text.split("\n")
    assert read(tmp_path, {"a.en": text, "a.sw": text}) == list(zip(lines, lines, strict=True))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.md", "Well, sit here.\nYes, we sing.\n", "Markdown"),
        ("a.xml", "<corpus><pair><en>Well, sit.</en><sw>Keti.</sw></pair></corpus>", "XML of a kind"),
        ("a.xml", "<corpus>" + "<pair><en>Well, sit.</en><sw>Keti.</sw></pair>" * 500 + "</corpus>", "XML of a kind"),
        ("a.txt", "<corpus>\n" + '<pair en="Well, sit." sw="Keti."/>\n' * 500 + "</corpus>", "XML of a kind"),
    ],
    ids=["markdown", "short", "long", "attributes"],
)
def test_documents_are_not_cut_at_commas(tmp_path, name, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, {name: text})


def test_version_1_refuses_no_text_for_its_format(tmp_path):
    assert len(read(tmp_path, {"a.md": SENTENCES}, reader_version=1)) == 2
    for line in ["<?xml is how it starts", "@Begin", "\\v 1 Sit here."]:
        assert read(tmp_path, {"a.en": line, "a.sw": "Keti."}, reader_version=1) == [(line, "Keti.")]


@pytest.mark.parametrize(
    ("charset", "saved_as", "word"),
    [("ISO-8859-1", "latin-1", "Été"), ("KOI8-R", "koi8-r", "Лето"), ("ISO-8859-1", "utf-8", "Été")],
)
def test_a_catalogue_is_read_in_the_charset_of_its_header(tmp_path, charset, saved_as, word):
    text = f'msgid ""\nmsgstr ""\n"Content-Type: text/plain; charset={charset}\\n"\n\nmsgid "Summer"\nmsgstr "{word}"\n'
    assert read(tmp_path, {"a.po": text.encode(saved_as)}) == [("Summer", word)]
