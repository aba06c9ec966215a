"""`translate`, `compare` and `report` as users call them, on the demo's model."""

import gzip
import os
import subprocess
import sys
import time
from typing import Any

from benchmarks.exports import export_afresh
from benchmarks.harness import Bench, print_heading, print_row
from benchmarks.runs import run_recipe
from lrmt.jobs.scoring.metrics import measure

CLI = [sys.executable, "-c", "from lrmt.ui.cli import console_main; console_main()"]
# This uses the tokenizer's own library, since importing transformers would cost it seconds.
_CTRANSLATE2_PROGRAM = """
import sys
sys.modules["torch"] = sys.modules["transformers"] = None
import ctranslate2, tokenizers
folder, path, kind = sys.argv[1:]
tokenizer = tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json")
sources = [tokenizer.encode(f"translate English to German: {line.strip()}").tokens for line in open(path)]
model = ctranslate2.Translator(folder, compute_type=kind, intra_threads=0)
for result in model.translate_batch(sources, beam_size=4, max_batch_size=32):
    print(tokenizer.decode([tokenizer.token_to_id(piece) for piece in result.hypotheses[0]]))
"""


def time_commands(bench: Bench) -> None:
    run = run_recipe("demo")
    name = run["run"]
    print_heading("Commands", ["what", "seconds", "chrF++"])
    print_row("all steps of the demo", *_demo_figures(run))
    for call in ("first", "second", "third", "fourth"):
        _print_time(f"translate a sentence, {call} call", [*CLI, "translate", name, "See you soon!"])

    english = multi30k_test(bench, "en")
    german = multi30k_test(bench, "de")
    path = bench.work / "english.txt"
    path.write_text("".join(f"{line}\n" for line in english), encoding="utf-8")
    _print_time(f"translate: {len(english):,} lines", [*CLI, "translate", name, "--file", path], german)
    exported = export_afresh(bench, name, "ctranslate2")["path"]
    for precision in ("float32", "int8"):
        command = [sys.executable, "-c", _CTRANSLATE2_PROGRAM, exported, path, precision]
        _print_time(f"CTranslate2, {precision}: {len(english):,} lines", command, german)

    _print_time("compare", [*CLI, "compare", f"{name}:baseline", name])
    _print_time("report", [*CLI, "report", name])
    _print_time("report --pdf", [*CLI, "report", name, "--pdf"])


def _chrf_results(run: dict[str, Any]) -> list[dict[str, Any]]:
    """Returns the run's chrF++ results. The baseline's is first, and the last phase's is last."""
    return [each for each in run["results"] if each["metric"] == "chrf++"]


def _demo_figures(run: dict[str, Any]) -> tuple[str, str]:
    seconds = sum(step["seconds"] for step in run["steps"])
    results = _chrf_results(run)
    return f"{seconds:.0f}", f"{results[0]['value']:.2f} to {results[-1]['value']:.2f}"


def multi30k_test(bench: Bench, language: str) -> list[str]:
    packed = (bench.data / f"multi30k/test_2016_flickr.{language}.gz").read_bytes()
    return gzip.decompress(packed).decode().splitlines()[: bench.scaled(1000)]


def _print_time(name: str, command: list, references: list[str] | None = None) -> None:
    """Runs the command, and prints its seconds. Given references, it also prints the chrF++ of the command's lines."""
    # The benchmarks set this variable as a worker does for its steps, but a user's shell does not.
    environment = os.environ | {"GLIBC_TUNABLES": ""}
    started = time.perf_counter()
    output = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=True, env=environment).stdout
    seconds = time.perf_counter() - started
    score = ""
    if references:
        score = f"{measure('chrf++', output.splitlines(), references).value:.2f}"
    print_row(name, f"{seconds:.2f}", score)
