"""Corpora at a URL, from a server on loopback."""

import gzip
from http.server import BaseHTTPRequestHandler

import pytest

from lrmt import api
from lrmt.jobs.core.downloads import download
from lrmt.jobs.core.errors import Stopped
from testbed import formats, toy
from testbed.mock_hub import STALLS, hub_handler, serving

PAIRS = toy.pairs(300, seed=1)


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        body, breaks_after, resumes, answers = formats.delimited(PAIRS, ","), None, True, []

        def do_GET(self):
            tag, start = f'"{hash(self.body)}"', 0
            if self.resumes and self.headers["If-Range"] == tag:
                start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
            status = 404 if "missing" in self.path else 304 if self.headers["If-None-Match"] == tag else 200
            self.answers.append(206 if start else status)
            self.send_response(self.answers[-1])
            self.send_header("ETag", tag)
            self.send_header("Content-Length", str(len(self.body) - start))
            self.end_headers()
            if status == 200:
                self.wfile.write(self.body[start:][: self.breaks_after])

        def log_message(self, *_):
            pass

    with serving(Handler) as Handler.url:
        yield Handler


def read(server, name="pairs.csv", **options):
    return list(api.read_pairs([f"{server.url}/{name}"], **options))


def test_a_download_is_kept_until_the_file_changes(server):
    assert read(server) == read(server) == PAIRS
    server.body = formats.delimited(PAIRS[:5], ",")
    assert read(server) == PAIRS[:5]
    assert server.answers == [200, 304, 200]


def test_a_download_that_breaks_off_continues(server):
    server.breaks_after = len(server.body) // 3 + 1
    assert read(server) == PAIRS
    assert server.answers == [200, 206, 206]


@pytest.mark.parametrize("options", [{}, {"limit": 1000}])
def test_a_download_that_never_ends_is_not_taken_for_the_whole_corpus(server, options, monkeypatch):
    monkeypatch.setattr("lrmt.jobs.core.waiting.time.sleep", lambda _: None)
    server.breaks_after, server.resumes = 500, False
    with pytest.raises(api.InputError, match="ended early"):
        read(server, **options)


def test_the_start_of_a_file_is_streamed_and_an_archive_is_fetched_once(server, home):
    server.body = gzip.compress(server.body)
    assert read(server, "pairs.csv.gz?download=1", limit=3) == PAIRS[:3]
    assert not (home / "cache/downloads").exists()
    server.body = formats.zipped({"a.twi": "a\n", "a.eng": "b\n"})
    assert list(api.read_pairs([f"{server.url}/a.zip#a.{code}" for code in ("twi", "eng")])) == [("a", "b")]
    assert server.answers == [200, 200]


def test_a_missing_file_points_to_a_local_copy(server):
    with pytest.raises(api.InputError, match=r"404.*local copy"):
        read(server, "missing.csv")


def test_a_stalled_download_can_be_stopped_and_then_continues(tmp_path):
    (tmp_path / "pairs.csv").write_bytes(body := formats.delimited(PAIRS, ","))
    handler, cache = hub_handler({"team/data": tmp_path}, {"pairs.csv": [STALLS]}), tmp_path / "cache"

    def stop_at_half(_):
        if any(path.stat().st_size == len(body) // 2 for path in cache.glob("*/partial")):
            raise Stopped

    with serving(handler) as address:
        url = f"{address}/team/data/resolve/main/pairs.csv"
        with pytest.raises(Stopped):
            download(url, cache, stop_at_half)
        assert download(url, cache, lambda _: None).read_bytes() == body
    assert handler.downloads == [("pairs.csv", 0), ("pairs.csv", len(body) // 2)]
