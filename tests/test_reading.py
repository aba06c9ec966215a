import csv
import gzip
import io
import json
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lrmt import api
from lrmt.jobs.errors import InputError
from tests.mock_hub import serving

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
    assert list(api.read_pairs([str(path)], ["twi", "english"])) == [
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
        ({"a.xlsx": b"PK"}, "save it as CSV"),
        ({"a.twi": "1\n2\n", "a.eng": "1\n2\n3\n"}, "2 lines but .* has 3"),
    ],
)
def test_what_cannot_be_read_safely_is_refused_with_its_cause(read, files, message):
    with pytest.raises(InputError, match=message):
        read(files)


def test_a_url_is_streamed(tmp_path):
    (tmp_path / "pairs.csv.gz").write_bytes(gzip.compress(CLEAN.encode()))
    with serving(partial(SimpleHTTPRequestHandler, directory=tmp_path)) as url:
        assert list(api.read_pairs([f"{url}/pairs.csv.gz?download=1"])) == PAIRS
        with pytest.raises(InputError, match=r"404.*local copy"):
            list(api.read_pairs([f"{url}/missing.csv"]))


def test_a_download_that_breaks_off_is_not_taken_for_the_whole_corpus():
    class Breaking(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", "9999")
            self.end_headers()
            self.wfile.write(CLEAN.encode())

    with serving(Breaking) as url, pytest.raises(InputError, match="ended early"):
        list(api.read_pairs([f"{url}/pairs.csv"]))
