import csv
import datetime
import gzip
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lrmt import api
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.core.locations import Location
from lrmt.jobs.data.readers import registry
from lrmt.jobs.data.readers.reading import needs_whole_file
from testbed import formats

PAIRS = [("Ɛte sɛn?", "How are you?"), ("NA", "007"), ("Ɔkɔ fie.", "None")]
CLEAN = "twi,english\n" + "".join(f"{twi},{english}\n" for twi, english in PAIRS)


@pytest.fixture
def read(tmp_path):
    def read(files, columns=("twi", "english"), **options):
        for name, content in files.items():
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return list(api.read_pairs([str(tmp_path / name) for name in files], columns, **options))

    return read


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("clean.csv", CLEAN),
        ("marked.csv", CLEAN.encode("utf-8-sig")),
        ("unicode-text.txt", CLEAN.replace(",", "\t").encode("utf-16")),
        ("windows.csv", CLEAN.replace("\n", "\r\n")),
        ("old-mac.csv", CLEAN.replace("\n", "\r")),
        ("semicolons.csv", "sep=;\n" + CLEAN.replace(",", ";")),
        ("title.csv", "Phrases, week 2\n\n" + CLEAN.replace("twi,english", " TWI , English")),
        ("gaps.csv", CLEAN.replace("\n", ",\n,,\n\n").rstrip()),
        ("half-row.csv", CLEAN + "Maakye\n,Good morning\n"),
        ("no-break.csv", CLEAN.replace(" ", "\xa0")),
        ("packed.CSV.gz", gzip.compress(CLEAN.encode())),
        ("flat.jsonl", "\n".join(json.dumps({"English": e, "twi": t}) for t, e in PAIRS)),
        ("nested.json", "\n\n".join(json.dumps({"translation": {"english": e, "twi": t}}) for t, e in PAIRS)),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value and "\r" not in value else "",
)
def test_files_as_people_save_them_give_the_same_pairs(read, name, content):
    assert read({name: content}) == PAIRS


sentences = st.text('aɛ ,;\t"\n\u2028', min_size=1, max_size=8).map(str.strip).filter(bool)


@given(st.lists(st.tuples(sentences, sentences), min_size=1, max_size=6), st.sampled_from(",;"))
def test_whatever_a_spreadsheet_writes_is_read_back(tmp_path_factory, pairs, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("twi", "english"), *pairs])
    path = tmp_path_factory.mktemp("sheet") / "pairs.csv"
    path.write_bytes(text.getvalue().encode())
    # Only a test set keeps a side that is all punctuation.
    assert list(api.read_pairs([str(path)], ["twi", "english"], role="test")) == [
        tuple(" ".join(side.split()) for side in pair) for pair in pairs
    ]


def test_quotes_in_a_tsv_are_syntax_only_if_a_spreadsheet_could_have_written_them(read):
    assert read({"a.tsv": 'twi\tenglish\n"""Bra"", ɔse."\t"Two\nlines"\n'}) == [('"Bra", ɔse.', "Two lines")]
    assert read({"b.tsv": 'twi\tenglish\n"Bra ha\tCome\nKɔ"\tGo\n'}) == [('"Bra ha', "Come"), ('Kɔ"', "Go")]
    assert read({"c.tsv": 'twi\tenglish\n"Bra", ɔse.\tCome\n'}) == [('"Bra", ɔse.', "Come")]


def test_aligned_files_stay_aligned(read):
    files = {"a.twi": "one\u2028more\n\nthree\n\n\n", "a.eng.gz": gzip.compress(b"1\r\n2\r\n3")}
    assert read(files, columns=None) == [("one more", "1"), ("three", "3")]


def test_a_named_encoding_is_used(read):
    assert read({"a.csv": "twi,english\nmañana,x".encode("cp1252")}, encoding="cp1252") == [("mañana", "x")]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.csv": "text,label\na,b\n"}, "no column 'twi'.*text, label"),
        ({"a.csv": "twi,english,Twi\na,b,c\n"}, "2 columns named 'twi'"),
        ({"a.csv": CLEAN + "Aane,Yes, please\n"}, "line 5: 3 cells"),
        ({"a.csv": CLEAN + '"Bra,Come\nKɔ,Go\n'}, "line 5: unbalanced"),
        ({"a.csv": b"twi,english\n" + b"a,b\n" * 30000 + b"\xf1,c\n"}, "line 30002.*encoding"),
        ({"a.csv": CLEAN.encode("utf-16-le")[:24]}, "encoding"),
        ({"a.csv": "twi,english\n"}, "no pair"),
        ({"a.csv": ""}, "no header"),
        ({"a.csv": "x" * 2_000_000}, "line 1: over"),
        ({"a.csv.gz": gzip.compress(CLEAN.encode())[:-12]}, "cannot read"),
        ({"a.jsonl": '{"twi": "a", "english": "b"}\n{"twi": '}, "line 2"),
        ({"a.jsonl": '{"twi": "a", "english": "b"}\n{"twi": "\\ud83d", "english": "b"}'}, "line 2: half of"),
        ({"a.json": '[{"twi": "a", "english": "b"}, {"twi": '}, "not valid JSON"),
        ({"a.json": '{"train": [],\n "test": []}'}, "several lists, 'train' and 'test'"),
        ({"a.xlsx": b"PK"}, "cannot read .*a.xlsx"),
        (
            {"a.xlsx": formats.workbook({"a": formats.table(PAIRS), "b": formats.table(PAIRS)})},
            "`sheet` to one of: a, b",
        ),
        ({"a.xlsx": formats.workbook({"a": formats.table([("a", datetime.date(2027, 1, 2))])})}, "row 2: B2 .* a date"),
        ({"a.numbers": b""}, "Save it as .xlsx"),
        ({"a.parquet": b"PAR1"}, "cannot read .*a.parquet"),
        ({"a.tmx": formats.tmx(PAIRS)[:-30]}, "line .*not valid XML"),
        ({"a.tmx": formats.tmx(PAIRS).replace(b"twi", b"ewe")}, "no language 'twi'.*english-gb, ewe"),
        ({"a.tmx": b'<!DOCTYPE tmx [<!ENTITY a "aa">]><tmx>&a;</tmx>'}, "entities are never expanded"),
        ({"a.tmx": b'<!DOCTYPE tmx SYSTEM "tmx14.dtd"><tmx>&nbsp;</tmx>'}, "entity 'nbsp'"),
        ({"a.zip": formats.zipped({"a.csv": CLEAN, "b.csv": CLEAN})}, "2 data files: a.csv, b.csv.*a.zip#a.csv"),
        ({"a.zip": formats.zipped({"a.csv": bytes(70 << 20)})}, "unpacks to over 300 times"),
        ({"a.csv.gz": gzip.compress(b"a,b\n" * (20 << 20))}, "unpacks to over 300 times"),
        ({"a.twi": "1\n2\n", "a.eng": "1\n2\n3\n"}, "2 lines but .* has 3"),
    ],
    ids=lambda value: value if isinstance(value, str) else next(iter(value)),
)
def test_what_cannot_be_read_safely_is_refused_with_its_cause(read, files, message):
    with pytest.raises(InputError, match=message):
        read(files)


@pytest.mark.parametrize("name", formats.WRITERS)
@given(
    pairs=st.lists(st.tuples(*[st.text('aɛ0 ,;|<&#"\\\t\n', min_size=1, max_size=8).filter(str.strip)] * 2), min_size=1)
)
def test_every_format_gives_back_what_was_written(tmp_path_factory, name, pairs):
    if name == "a.tsv":  # a cell with a line break and a tab cannot be told from two rows with stray quotes
        pairs = [tuple(side.replace("\t", " ") if "\n" in side else side for side in pair) for pair in pairs]
    path = tmp_path_factory.mktemp("format") / name
    path.write_bytes(formats.WRITERS[name](pairs))
    expected = [(" ".join(english.split()), " ".join(twi.split())) for twi, english in pairs]
    assert list(api.read_pairs([str(path)], ["English", "Twi"], role="test")) == expected


@pytest.mark.parametrize("name", formats.WRITERS)
@pytest.mark.parametrize("packing", formats.PACKINGS)
def test_every_format_can_be_packed(read, name, packing):
    assert read({packing.format(name): formats.PACKINGS[packing](name, formats.WRITERS[name](PAIRS))}) == PAIRS


def test_members_are_found_by_name_or_by_ending_and_nothing_is_unpacked(read, tmp_path, monkeypatch):
    # From the archive, the working folder or the cache, "../.." is still inside the test's folder.
    (folder := tmp_path / "one/two").mkdir(parents=True)
    monkeypatch.chdir(folder)
    members = {"../../x.twi": "a\nb\n", "/deep/x.english": "1\n2\n", "x.other": "3\n4\n", "README": "Notes"}
    assert read({"one/two/a.tgz": formats.tarred(members)}) == [("a", "1"), ("b", "2")]
    archive = folder / "a.tgz"
    assert list(api.read_pairs([f"{archive}#x.other", f"{archive}#x.twi"])) == [("3", "a"), ("4", "b")]
    assert not list(tmp_path.rglob("x.twi"))
    with pytest.raises(InputError, match=r"Did you mean 'x.other'"):
        list(api.read_pairs([f"{archive}#x.othr"]))


def test_a_workbook_reads_as_it_looks(read, caplog):
    rows = [
        ["Week 2"],
        [],
        ["id", "English", "TWI"],
        [1, 7, 2.5],
        [2, True, "nokware"],
        [3, "#NAME?", "a"],
        [4, 7, "b"],
    ]
    content = formats.workbook({"empty": [], "pairs": rows, "notes": [["who", "when"]]}, {"B7": "000"})
    assert read({"a.xlsx": content}) == [("2.5", "7"), ("nokware", "TRUE"), ("b", "007")]
    assert "Skipped 1 rows with an empty side, such as line 6" in caplog.text


def test_tmx_formatting_codes_are_not_text(read):
    marked = "<bpt i='1'>&lt;b&gt;</bpt>Ɛte<ept i='1'>&lt;/b&gt;</ept> <hi>sɛn</hi>?"
    document = formats.tmx(PAIRS).decode().replace(PAIRS[0][0], marked).replace("UTF-8", "UTF-16")
    assert read({"a.tmx": document.encode("utf-16")}, columns=None) == PAIRS


@pytest.mark.parametrize(
    "content",
    [
        "".join(f"{twi}\t{english}\tCC-BY 2.0 Attribution: #{number}\n" for number, (twi, english) in enumerate(PAIRS)),
        "Twi\tEng\tOth\n" + "".join(f"{twi}\t{english}\t\n" for twi, english in PAIRS),
        "#separator:tab\n#html:true\n#guid column:1\n#tags column:4\n"
        + "".join(f'id\t"<b class=""a"">{t.replace(" ", "<br>")}</b>[sound:a.mp3]"\t{e}&nbsp;\t\n' for t, e in PAIRS),
    ],
    ids=["bare", "headed", "exported"],
)
def test_anki_files_lose_no_first_row_and_gain_no_header(read, content):
    assert read({"deck.txt": content}, columns=None) == PAIRS


def test_a_doubtful_first_row_is_pointed_out_and_can_be_settled(read, caplog):
    files = {"a.csv": "baako,one\nmmienu,two\n"}
    assert read(files, columns=None) == [("mmienu", "two")]
    assert "line 1 (baako | one) was read as the header" in caplog.text
    assert read(files, columns=["2", "1"], header=False) == [("one", "baako"), ("two", "mmienu")]


@pytest.mark.parametrize(
    ("content", "pairs"),
    [
        ("It is good\tMe ho yɛ\nMy mother\tMe maame\n", [("It is good", "Me ho yɛ"), ("My mother", "Me maame")]),
        ("twi\tenglish\tnotes\nAane, bra\tYes\nDaabi, kɔ\tNo\n", [("Aane, bra", "Yes"), ("Daabi, kɔ", "No")]),
        ('twi\tenglish\tfrom\n"Bra.\tCome."\tbook\n', [('"Bra.', 'Come."')]),
        ('twi\tenglish\n"Bra."\t"Come."\nKɔ\tGo\n', [('"Bra."', '"Come."'), ("Kɔ", "Go")]),
        ('"twi"\t"english"\n"Bra."\t"Come."\n"Kɔ"\t"Go"\n', [("Bra.", "Come."), ("Kɔ", "Go")]),
        ("Twi corpus, English translations\ntwi,english\nKɔ,Go\n", [("Kɔ", "Go")]),
        ("twi,english\nKɔ\rfie,Go home\nBra,Come,\n", [("Kɔ fie", "Go home"), ("Bra", "Come")]),
    ],
)
def test_a_table_without_named_columns_is_not_misread(read, content, pairs):
    assert read({"a.txt": content}, columns=None) == pairs


@pytest.mark.parametrize(
    "content",
    ["twi,english,notes\nKɔ,Go,\nAane, mɛba,Yes,\nBra,Come,\n", "Go.\tKɔ.\nCome.\tBra.\nYes,\tI will.\tAane.\n"],
)
def test_a_stray_separator_never_shifts_a_row_silently(read, content):
    with pytest.raises(InputError, match=r"line 3: \d cells"):
        read({"a.txt": content}, columns=None)


GLOSSARY = "%glossary twi english\n" + "".join(f"{twi} = {english}\n" for twi, english in PAIRS)


@pytest.fixture
def glossary_format(monkeypatch):
    """Registers a toy format for one test. Its first line names the columns, and its cells are joined by ` = `."""
    monkeypatch.setattr(registry, "READERS", list(registry.READERS))

    @registry.register_reader(".gloss", ".numbers", signatures=(b"%glossary",), needs_whole_file=True)
    def read_glossary(file, spec):
        lines = file.lines()
        positions = spec.positions(next(lines).split()[1:], file)
        for number, line in enumerate(lines, 2):
            cells = line.split(" = ")
            yield number, *(cells[position] for position in positions)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("by-suffix.GLOSS", GLOSSARY.replace("%glossary", "columns")),
        ("by-signature.txt", GLOSSARY),
        ("refused-without-a-reader.numbers", GLOSSARY),
        ("packed.txt.gz", gzip.compress(GLOSSARY.encode())),
        ("archive.zip", formats.zipped({"a.gloss": GLOSSARY})),
        ("another-format.txt", CLEAN),
        ("suffix-comes-first.csv", "%glossary\n" + CLEAN),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_new_format_needs_only_a_registered_reader(read, glossary_format, name, content):
    assert read({name: content}, columns=["english", "twi"]) == [(english, twi) for twi, english in PAIRS]


def test_a_corpus_in_a_new_format_is_cleaned_like_any_other(glossary_format, tmp_path):
    (tmp_path / "words.gloss").write_text(GLOSSARY + "NA = 007\n")
    report = api.check_file_data([str(tmp_path / "words.gloss")])["corpora"]["words"]
    assert (report["kept"], report["dropped"]) == ({"train": 3}, {"duplicate": 1})
    assert report["examples"]["duplicate"][0]["line"] == 5


def test_a_reader_says_whether_it_can_work_on_the_start_of_a_download(glossary_format):
    names = ["a.csv.gz", "a.txt", "a.gloss", "a.xlsx", "a.parquet", "a.zip#a.csv"]
    assert [name for name in names if needs_whole_file(Location.parse(name), is_alone=True)] == names[2:]
    assert not needs_whole_file(Location.parse("train.tar"), is_alone=False)  # This is Rarámuri.


def test_two_readers_cannot_take_the_same_suffix():
    with pytest.raises(ValueError, match=r"\.tmx files already have a reader"):
        registry.register_reader(".tmx")(lambda file, spec: iter(()))
