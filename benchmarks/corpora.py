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
# The other benchmarks set this variable as a worker does for its steps, but a user's shell does not.
_AS_IN_A_SHELL = {"GLIBC_TUNABLES": ""}
_SCRIPTS = {"Latn": "Latin", "Deva": "Devanagari", "Ethi": "Ethiopic", "Khmr": "Khmer"}
_SIZES = [("Twi", 4_000), *((name, 200_000) for name in ("Twi", "Nepali", "Amharic", "Khmer", "Spanish"))]
_FROM_NTREX = {"Amharic": "amh_Ethi", "Khmer": "khm_Khmr"}


def compare_with_opusfilter(bench: Bench) -> None:
    columns = ["corpus", "pairs", "ours, s", "pairs/s", "GiB", "kept", "OpusFilter, s", "kept", "ours is faster by"]
    print_heading("Cleaning aligned files, start-up included", columns)
    for name, count in _SIZES:
        if not bench.selects(name):
            continue
        languages, pairs = _corpus(bench, name)
        files = _write_aligned(bench, _repeated(pairs, count))
        seconds, memory, kept = _data_check(bench, *files, "--languages", ",".join(languages))
        their_seconds, they_kept = _opusfilter(bench, files, languages)
        ours = (f"{seconds:.1f}", f"{count / seconds:,.0f}", gib(memory), f"{kept:,}")
        theirs = (f"{their_seconds:.1f}", f"{they_kept:,}")
        print_row(name, f"{count:,}", *ours, *theirs, f"{their_seconds / seconds:.1f}x")


def at_twenty_million(bench: Bench) -> None:
    """Checks a recipe, so that the rows are also split, which `data check FILE` does not do."""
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
        seconds, memory, _ = _data_check(bench, path)
        print_row(f"{count:,}", f"{seconds:.1f}", f"{count / seconds:,.0f}", gib(memory))
    shutil.rmtree(bench.work / "corpora")


def compare_formats(bench: Bench) -> None:
    from testbed import formats

    languages, pairs = _corpus(bench, "Spanish")
    rows = list(_repeated(pairs, 200_000))
    print_heading("200,000 Spanish pairs in each format", ["file", "seconds", "pairs/s"])
    (bench.work / "corpora").mkdir(exist_ok=True)
    for name in filter(bench.selects, formats.WRITERS):
        path = bench.work / "corpora" / name
        path.write_bytes(formats.WRITERS[name](rows))
        seconds, _, _ = _data_check(bench, path, "--columns", "twi,english", "--languages", ",".join(languages))
        print_row(name, f"{seconds:.1f}", f"{len(rows) / seconds:,.0f}")


def _corpus(bench: Bench, name: str) -> tuple[tuple[str, str], list[Pair]]:
    if name == "Twi":
        return ("twi_Latn", "eng_Latn"), bench.pairs()
    if name == "Spanish":
        return ("eng_Latn", "spa_Latn"), read_pairs(bench.data / "spanish/spa-eng.zip")
    if language := _FROM_NTREX.get(name):
        files = [bench.data / f"ntrex/first-600.{code}" for code in (language[:3], "eng")]
        return (language, "eng_Latn"), read_pairs(*files)
    return ("npi_Deva", "eng_Latn"), read_pairs(
        *(bench.data / f"nepali/wikipedia.test.ne-en.{code}" for code in ("ne", "en"))
    )


def _repeated(pairs: list[Pair], count: int) -> Iterator[Pair]:
    """Yields `count` pairs. Each repeat of the corpus gets its number added, and every twentieth row is a duplicate."""
    for number in range(count):
        row = number - 1 if number % 20 == 19 else number
        repeat, index = divmod(row, len(pairs))
        source, target = pairs[index]
        yield (f"{source} {repeat}", f"{target} {repeat}") if repeat else (source, target)


def _write_aligned(bench: Bench, pairs: Iterator[Pair]) -> list[Path]:
    (folder := bench.work / "corpora").mkdir(exist_ok=True)
    paths = [folder / "pairs.source", folder / "pairs.target"]
    with paths[0].open("w", encoding="utf-8") as sources, paths[1].open("w", encoding="utf-8") as targets:
        while chunk := list(islice(pairs, 10_000)):
            for side, file in enumerate((sources, targets)):
                file.writelines(pair[side] + "\n" for pair in chunk)
    return paths


def _data_check(bench: Bench, *arguments: object) -> tuple[float, int, int]:
    """Runs `lrmt-jobs data check` with nothing cached, and returns its seconds, peak bytes and pairs kept."""
    shutil.rmtree(home := bench.work / "corpora" / "home", ignore_errors=True)
    command = [Path(sys.executable).with_name("lrmt-jobs"), "data", "check", "--json", *map(str, arguments)]
    started = time.perf_counter()
    environment = os.environ | _AS_IN_A_SHELL | {"LRMT_HOME": str(home)}
    process = subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    (report,) = json.load(process.stdout)["corpora"].values()
    memory = os.wait4(process.pid, 0)[2].ru_maxrss << 10
    return time.perf_counter() - started, memory, sum(report["kept"].values())


def _opusfilter(bench: Bench, files: list[Path], languages: tuple[str, str]) -> tuple[float, int]:
    """Returns OpusFilter's seconds with one process or two, whichever is quicker, and the pairs that it kept."""
    program = bench.environment("opusfilter", [_PEER]) / "opusfilter"
    output = bench.work / "corpora" / "peer"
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
    return min(times), (output / "filter.0").read_bytes().count(b"\n")
