"""Which columns, fields and files make the pairs when the user does not say."""

import gzip
import json
import os
import threading

import pytest

from lrmt import api
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.readers.reading import PairReader
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.recipes.requests import load_request
from lrmt.jobs.recipes.schema import EvaluationRequest
from testbed import formats
from tests.corpus_files import read, write

PAIRS = [
    ("The goat is thirsty.", "Mbuzi ana kiu."),
    ("We sing at night.", "Tunaimba usiku."),
    ("Sit here.", "Keti hapa."),
]


def table(header, row):
    """The pairs as rows of cells. `row` has {s} and {t} for the two sides, and {n} for the row's number."""
    rows = [row.format(n=number, s=source, t=target) for number, (source, target) in enumerate(PAIRS, 1)]
    return [line.split("|") for line in ([header] if header else []) + rows]


def tsv(rows):
    return "".join("\t".join(row) + "\n" for row in rows)


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


SAVED_AS = {
    "a.tsv": tsv,
    "a.csv": lambda rows: tsv(rows).replace("\t", ";"),
    "a.xlsx": lambda rows: formats.workbook({"a": rows}),
    "a.jsonl": lambda rows: lines(*(dict(zip(rows[0], row, strict=True)) for row in rows[1:])),
}


@pytest.mark.parametrize("name", SAVED_AS)
@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("location|context|target|source|explanation", "ui/{n}.py:4|menu|{t}|{s}|Shown as hint {n}."),
        ("ID|English|Swahili", "{n}|{s}|{t}"),
        ("id|en|sw", "row-{n}|{s}|{t}"),
        ("No.|English|Kiswahili|Translator notes", "{n}|{s}|{t}|Ask Amina about {n}."),
        ("src_lang|tgt_lang|src_text|tgt_text", "en|sw|{s}|{t}"),
        ("verse|English|Swahili|source", "MRK 1:{n}|{s}|{t}|Field notes"),
        ("target|source", "{t}|{s}"),
    ],
)
def test_headings_and_content_choose_the_columns(tmp_path, name, header, row):
    assert read(tmp_path, {name: SAVED_AS[name](table(header, row))}) == PAIRS


def test_content_alone_chooses_in_a_table_without_a_header(tmp_path):
    assert read(tmp_path, {"a.tsv": tsv(table("", "{n}|{s}|9{n}|{t}"))}) == PAIRS
    workbook = formats.workbook({"a": table("", "{n}|{s}|{t}")})
    assert read(tmp_path, {"a.xlsx": workbook}, header=False) == PAIRS


@pytest.mark.parametrize(
    ("header", "row", "listed"),
    [
        ("French|English|Swahili", "Phrase {n}.|{s}|{t}", "French, English, Swahili"),
        ("English|Swahili|Kimakonde", "{s}|{t}|Other words {n}.", "English, Swahili, Kimakonde"),
        ("id|en|sw", "Kalimat {n}.|{s}|{t}", "id, en, sw"),
        ("English|Hausa|Swahili", "{s}||{t}", "English, Hausa, Swahili"),
        ("id|English|notes", "{n}|{s}|{t}", "id, English, notes"),
        ("", "{s}|{t}|Other words {n}.", r"1 \('The goat is thirsty.'\), 2 \('Mbuzi"),
    ],
)
def test_where_nothing_decides_the_columns_are_listed(tmp_path, header, row, listed):
    with pytest.raises(InputError, match=f"Set `columns`.*{listed}"):
        read(tmp_path, {"a.tsv": tsv(table(header, row))})


def test_a_stored_request_keeps_the_first_two_columns(tmp_path):
    (path,) = write(tmp_path, {"a.tsv": tsv(table("English|Swahili|source|target", "{s}|{t}|From {n}.|To {n}."))})
    stored = load_request([path], None, "utf-8", "auto").model_dump(mode="json", by_alias=True)

    def first_pair():
        return next(iter(PairReader(EvaluationRequest.model_validate(stored).tests["a"], Fetcher(tmp_path))))

    assert first_pair() == ("From 1.", "To 1.")
    del stored["tests"]["a"]["reader_version"]
    assert first_pair() == PAIRS[0]


@pytest.mark.parametrize("header", ["en|pcm", "bzd|hch", "spa_Latn|quy_Latn", "Spanish|Wixarika"])
def test_the_codes_and_names_of_small_languages_make_a_header(tmp_path, header):
    assert read(tmp_path, {"a.tsv": tsv(table(header, "{s}|{t}"))}) == PAIRS


def test_a_word_list_keeps_a_first_row_that_could_be_codes(tmp_path):
    assert read(tmp_path, {"a.tsv": "dog\tmba\nwater\tmaji\n"}) == [("dog", "mba"), ("water", "maji")]


def test_what_cannot_be_seen_is_no_part_of_a_heading_or_a_side(tmp_path):
    content = "english,\u2067fe\u0301\u2069\u200f\nCome.,بیا.\nGo.,\u200f\nWait.,…\n"
    assert read(tmp_path, {"a.csv": content}, ["Fé", "english"]) == [("بیا.", "Come.")]
    assert read(tmp_path, {"a.csv": content}, role="test") == [("Come.", "بیا."), ("Wait.", "…")]


def test_a_script_that_python_does_not_know_as_letters_is_text(tmp_path):
    sides = ["\U0001e4d0\U0001e4d5", "\uf8d0\uf8d1", "⠍⠁⠚⠊"]  # Nag Mundari, private use and Braille
    assert read(tmp_path, {"a.en": "water\n" * 3, "a.und": "\n".join(sides)}) == [("water", side) for side in sides]


@pytest.mark.parametrize("untranslated", [1, 120])
def test_records_that_lack_a_field_do_not_reverse_the_file(tmp_path, untranslated):
    complete = [{"english": source, "swahili": target} for source, target in PAIRS]
    assert read(tmp_path, {"a.jsonl": lines(*[{"swahili": "Bado."}] * untranslated, *complete)}) == PAIRS


def test_fields_are_found_inside_other_objects(tmp_path):
    nested = [{"meta": {"id": 1}, "data": {"pair": {"eng": source, "swh": target}}} for source, target in PAIRS]
    assert read(tmp_path, {"a.jsonl": lines(*nested)}) == PAIRS
    assert read(tmp_path, {"a.parquet": formats.parquet(nested)}, ["eng", "data.pair.swh"]) == PAIRS
    assert read(tmp_path, {"a.json": json.dumps({"corpus": {"rows": nested}})}, ["eng", "swh"]) == PAIRS
    sides = lines(*({"target": {"text": target}, "source": {"text": source}} for source, target in PAIRS))
    assert read(tmp_path, {"b.jsonl": sides}) == PAIRS
    with pytest.raises(InputError, match=r"no column 'text'.*target\.text, source\.text"):
        read(tmp_path, {"b.jsonl": sides}, ["text", "source.text"])


@pytest.mark.parametrize("code", ["tar", "rar", "zip", "csv", "tmx", "xml", "xls", "srt", "sfm", "pot"])
def test_an_aligned_file_may_end_in_any_language_code(tmp_path, code):
    sources, targets = ("\n".join(side) for side in zip(*PAIRS, strict=True))
    assert read(tmp_path, {"a.en": sources, f"a.{code}": targets}) == PAIRS
    assert read(tmp_path, {"a.en": sources, f"a.{code}.gz": gzip.compress(targets.encode())}) == PAIRS
    assert read(tmp_path, {"both.zip": formats.zipped({"a.en": sources, f"a.{code}": targets})}, ["en", code]) == PAIRS


def test_a_pipe_loses_nothing_to_the_search_for_its_format(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=[tsv(table("", "{s}|{t}"))], daemon=True).start()
    assert list(api.read_pairs([str(pipe)])) == PAIRS


def test_a_range_joins_its_verse_to_the_one_above_on_both_sides(tmp_path):
    verses = [
        ("<range>", "Kwanza."),
        ("One.", "Moja na mbili."),
        ("Two and three.", "<range>"),
        (" <range>", "Tatu."),
        ("Use <range> here.", "Nne."),
        ("Five.", "..."),
        ("Six and seven.", ""),
        ("<range>", "Saba."),
        ("Eight and nine.", "Nane na tisa."),
        ("<range>", "<range>"),
    ]
    expected = [("One. Two and three.", "Moja na mbili. Tatu."), verses[4], verses[8]]
    sources, targets = ("\r\n".join(side) for side in zip(*verses, strict=True))
    assert read(tmp_path, {"a.eng": sources, "a.swh": targets}) == expected
    assert read(tmp_path, {"a.xlsx": formats.workbook({"a": formats.table(verses)})}) == expected


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.txt": 'File type = "ooTextFile"\ntext = "Keti, hapa"\n'.encode("utf-16")}, "Praat TextGrid"),
        ({"a.TextGrid": "a,b\n", "b.TextGrid": "c,d\n"}, "Praat TextGrid"),
        ({"a.sfm": "\\lx mbuzi\n\\ge goat, kid\n"}, "Toolbox"),
        ({"a.xml": '<?xml version="1.0"?>\n<lift version="0.13">a, b</lift>'}, "LIFT"),
        ({"a.xml": "<resources>\n  <string>a, b</string>\n</resources>"}, "XML of a kind"),
        ({"a.doc": "{\\rtf1 a, b}"}, "word processor"),
        ({"a.ass": "[Script Info]\nDialogue: 0,a\n", "b.ass": "[Script Info]\nDialogue: 0,b\n"}, "SubStation"),
        ({"a.en": "a\n", "a.tar": formats.tarred({"a": "b"}, "")}, "is an archive"),
        ({"a.xlsx": formats.workbook({"a": []}), "a.en": "a\n"}, "workbook"),
        ({"en.json": '{\n"a": "b"\n}', "sw.json": '{\n"a": "c"\n}'}, "is JSON"),
        ({"a.tmx": formats.tmx(PAIRS), "b.tmx": formats.tmx(PAIRS)}, "Give it alone"),
    ],
    ids=lambda value: value if isinstance(value, str) else next(iter(value)),
)
def test_a_known_format_without_pairs_is_refused_by_its_name(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, files)
