"""Reading, cleaning and de-duplicating, by `data check`, against OpusFilter with the same filters.

Large corpora are real pairs repeated with a number added to each side, and every twentieth row a duplicate.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import yaml

from benchmarks.harness import Bench, gib, print_heading, print_row, read_pairs
from lrmt.jobs.data.readers.reading import Pair

_PEER = "opusfilter==3.3.1"
_AS_IN_A_SHELL = {"GLIBC_TUNABLES": ""}  # the other benchmarks set it as a worker does for its steps
_SCRIPTS = {"Latn": "Latin", "Deva": "Devanagari"}


def compare(bench: Bench) -> None:
    columns = ["corpus", "pairs", "ours, s", "pairs/s", "GiB", "kept", "OpusFilter, s", "kept", "ours is faster by"]
    print_heading("Cleaning aligned files, start-up included", columns)
    for name, count in (
        ("Twi", 4_000),
        ("Twi", 200_000),
        ("Nepali", 200_000),
        ("Spanish", 200_000),
        ("Spanish", 2_000_000),
    ):
        languages, pairs = _corpus(bench, name)
        files = _write_aligned(bench, _repeated(pairs, count))
        seconds, memory, kept = _ours(bench, *files, "--languages", ",".join(languages))
        theirs, their_rows = _opusfilter(bench, files, languages) if count <= 200_000 else (None, "")
        peer = (f"{theirs:.1f}", their_rows, f"{theirs / seconds:.1f}x") if theirs else ("", "", "")
        print_row(name, f"{count:,}", f"{seconds:.1f}", f"{count / seconds:,.0f}", gib(memory), kept, *peer)
    _compare_formats(bench)


def at_twenty_million(bench: Bench) -> None:
    """With a split, which `data check FILE` does not make."""
    languages, pairs = _corpus(bench, "Spanish")
    print_heading("Cleaning and splitting", ["pairs", "seconds", "pairs/s", "peak GiB"])
    for count in (200_000, 2_000_000, 20_000_000):
        corpus = {"from": list(map(str, _write_aligned(bench, _repeated(pairs, count))))}
        recipe = {
            "languages": dict(zip(("source", "target"), languages, strict=True)),
            "model": {"base": "./none"},
            "corpora": {"pairs": corpus | {"holdout": {"dev": 2000, "test": 2000}}},
            "phases": [{"name": "main", "corpus": "pairs"}],
        }
        (path := bench.work / "corpora" / "recipe.yaml").write_text(yaml.safe_dump(recipe))
        seconds, memory, _ = _ours(bench, path)
        print_row(f"{count:,}", f"{seconds:.1f}", f"{count / seconds:,.0f}", gib(memory))
    shutil.rmtree(bench.work / "corpora")


def _compare_formats(bench: Bench) -> None:
    from testbed import formats

    languages, pairs = _corpus(bench, "Spanish")
    rows = list(_repeated(pairs, 200_000))
    print_heading("200,000 Spanish pairs in each format", ["file", "seconds", "pairs/s"])
    for name, write in formats.WRITERS.items():
        (path := bench.work / "corpora" / name).write_bytes(write(rows))
        seconds, _, _ = _ours(bench, path, "--columns", "twi,english", "--languages", ",".join(languages))
        print_row(name, f"{seconds:.1f}", f"{len(rows) / seconds:,.0f}")


def _corpus(bench: Bench, name: str) -> tuple[tuple[str, str], list[Pair]]:
    if name == "Twi":
        return ("twi_Latn", "eng_Latn"), bench.pairs()
    if name == "Spanish":
        return ("eng_Latn", "spa_Latn"), read_pairs(bench.data / "spanish/spa-eng.zip")
    return ("npi_Deva", "eng_Latn"), read_pairs(
        *(bench.data / f"nepali/wikipedia.test.ne-en.{code}" for code in ("ne", "en"))
    )


def _repeated(pairs: list[Pair], count: int) -> Iterator[Pair]:
    for number in range(count):
        turn, index = divmod(number - (number % 20 == 19), len(pairs))
        yield (f"{pairs[index][0]} {turn}", f"{pairs[index][1]} {turn}") if turn else pairs[index]


def _write_aligned(bench: Bench, pairs: Iterator[Pair]) -> list[Path]:
    (folder := bench.work / "corpora").mkdir(exist_ok=True)
    paths = [folder / "pairs.source", folder / "pairs.target"]
    with paths[0].open("w", encoding="utf-8") as sources, paths[1].open("w", encoding="utf-8") as targets:
        while chunk := list(islice(pairs, 10_000)):
            for side, file in enumerate((sources, targets)):
                file.writelines(pair[side] + "\n" for pair in chunk)
    return paths


def _ours(bench: Bench, *arguments: object) -> tuple[float, int, str]:
    """(seconds, peak memory, pairs kept), with nothing cached."""
    shutil.rmtree(home := bench.work / "corpora" / "home", ignore_errors=True)
    command = [Path(sys.executable).with_name("lrmt-jobs"), "data", "check", "--json", *map(str, arguments)]
    started = time.perf_counter()
    environment = os.environ | _AS_IN_A_SHELL | {"LRMT_HOME": str(home)}
    process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    (report,) = json.load(process.stdout)["corpora"].values()
    memory = os.wait4(process.pid, 0)[2].ru_maxrss << 10
    return time.perf_counter() - started, memory, f"{sum(report['kept'].values()):,}"


def _opusfilter(bench: Bench, files: list[Path], languages: tuple[str, str]) -> tuple[float, str]:
    """In its own environment, with one process or two, whichever is quicker."""
    environment, output = bench.work / "opusfilter", bench.work / "corpora" / "peer"
    if not (program := environment / "bin/opusfilter").exists():
        subprocess.run([sys.executable, "-m", "venv", environment], check=True)
        subprocess.run([environment / "bin/pip", "install", "--quiet", _PEER], check=True)
    filters = [
        {"LengthFilter": {"unit": "character", "min_length": 1, "max_length": 2000}},
        {"LengthRatioFilter": {"unit": "character", "threshold": 3}},
        {"CharacterScoreFilter": {"scripts": [_SCRIPTS[code[-4:]] for code in languages], "thresholds": [0.33, 0.33]}},
    ]
    stages = {
        "preprocess": {"inputs": list(map(str, files)), "preprocessors": [{"WhitespaceNormalizer": {}}]},
        "remove_duplicates": {"inputs": ["preprocess.0", "preprocess.1"]},
        "filter": {"inputs": ["remove_duplicates.0", "remove_duplicates.1"], "filters": filters},
    }
    steps = [
        {"type": kind, "parameters": given | {"outputs": [f"{kind}.0", f"{kind}.1"]}} for kind, given in stages.items()
    ]
    times = []
    for jobs in (1, 2):
        shutil.rmtree(output, ignore_errors=True)
        common = {"output_directory": str(output), "default_n_jobs": jobs}
        (settings := bench.work / "corpora" / "peer.yaml").write_text(
            yaml.safe_dump({"common": common, "steps": steps})
        )
        started = time.perf_counter()
        subprocess.run(
            [program, settings], check=True, capture_output=True, env=os.environ | _AS_IN_A_SHELL | {"PYTHONPATH": ""}
        )
        times.append(time.perf_counter() - started)
    return min(times), f"{(output / 'filter.0').read_bytes().count(10):,}"
