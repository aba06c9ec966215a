"""`serve --model` on the demo's model: one client against sixteen, and a sentence beside a long document."""

import json
import os
import statistics
import subprocess
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

import httpx

from benchmarks.harness import Bench, print_heading, print_row
from benchmarks.runs import earlier_run, run_recipe
from benchmarks.using import CLI, multi30k_test
from testbed.servers import free_port

_CLIENTS = 16
_SENTENCES = 320
_ROUNDS = 3
_LANGUAGES = {"source": "en", "target": "de"}


def measure(bench: Bench) -> None:
    """Each client sends one sentence a request, and waits for its answer before it sends the next."""
    english = multi30k_test(bench, "en")
    sentences = english[: bench.scaled(_SENTENCES)]
    with _server((earlier_run("demo") or run_recipe("demo"))["run"]) as address:
        _time_clients(address, english[-_CLIENTS:], _CLIENTS)  # This warms the model up.
        # The rounds alternate, so that a change in the machine's speed falls on both alike.
        rounds = [[_time_clients(address, sentences, count) for count in (1, _CLIENTS)] for _ in range(_ROUNDS)]
        beside_document, document_seconds = _time_beside_document(address, english, sentences)

    columns = ["clients", "sentences a second", "against one client", "median wait, s", "longest wait, s"]
    print_heading(f"Serving {len(sentences):,} sentences; the median of {_ROUNDS} rounds", columns)
    alone, together = zip(*rounds, strict=True)
    base = statistics.median(rate for rate, _ in alone)
    for count, timings in ((1, alone), (_CLIENTS, together)):
        rate = statistics.median(rate for rate, _ in timings)
        waits = [wait for _, each in timings for wait in each]
        print_row(count, f"{rate:.1f}", f"{rate / base:.1f}x", *_wait_figures(waits))
    name = f"1, during a document of {len(english):,} lines that took {document_seconds:.0f} s"
    print_row(name, "", "", *_wait_figures(beside_document))


@contextmanager
def _server(run: str) -> Iterator[str]:
    command = [*CLI, "serve", "--model", run, "--port", str(free_port())]
    environment = os.environ | {"GLIBC_TUNABLES": ""}  # A user's shell lacks what the benchmarks set here.
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()


def _time_clients(address: str, sentences: Sequence[str], clients: int) -> tuple[float, list[float]]:
    """Returns the sentences translated in a second, and the seconds that each request took."""

    def client(number: int) -> list[float]:
        with _connect(address) as connection:
            return [_time_request(connection, sentence) for sentence in sentences[number::clients]]

    started = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        waits = [wait for each in pool.map(client, range(clients)) for wait in each]
    return len(sentences) / (time.perf_counter() - started), waits


def _time_beside_document(address: str, lines: Sequence[str], sentences: Sequence[str]) -> tuple[list[float], float]:
    """Returns the seconds that each of one client's requests took during a document, and those of the document."""
    upload = {"data": _LANGUAGES, "files": {"file": ("lines.txt", "\n".join(lines).encode())}}
    waits: list[float] = []
    with ThreadPoolExecutor(1) as pool, _connect(address) as connection:
        document = pool.submit(httpx.post, f"{address}/translate_file", **upload, timeout=None, trust_env=False)
        while not waits or not document.done():
            waits.append(_time_request(connection, sentences[len(waits) % len(sentences)]))
    return waits, document.result().raise_for_status().elapsed.total_seconds()


def _connect(address: str) -> closing[HTTPConnection]:
    """The clients share the server's cores, so they use the library that takes the least time from it."""
    return closing(HTTPConnection(urlsplit(address).netloc))


def _time_request(connection: HTTPConnection, sentence: str) -> float:
    started = time.perf_counter()
    connection.request(
        "POST", "/translate", json.dumps(_LANGUAGES | {"q": sentence}), {"Content-Type": "application/json"}
    )
    answer = json.load(connection.getresponse())
    if "translatedText" not in answer:
        raise SystemExit(f"The server refused a request: {answer}")
    return time.perf_counter() - started


def _wait_figures(waits: Sequence[float]) -> tuple[str, str]:
    return f"{statistics.median(waits):.2f}", f"{max(waits):.2f}"
