"""`translate`, `score` and `report` as users call them, and the exported formats, on the demo's model."""

import gzip
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.harness import Bench, print_heading, print_row
from benchmarks.runs import run_recipe
from lrmt import api
from lrmt.jobs.core import files
from lrmt.jobs.scoring.metrics import measure

_CLI = [sys.executable, "-c", "from lrmt.ui.cli import main; main()"]
# With the tokenizer's own library, since importing transformers would cost it seconds.
_BARE = """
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
    name, recorded = run["run"], [each for each in run["results"] if each["metric"] == "chrf++"][-1]
    sources, references = (
        files.read_lines(Path(recorded["hypotheses"]).with_name(f"test.{each}")) for each in ("source", "reference")
    )
    print_heading(f"Exports; recorded chrF++ {recorded['value']:.2f}", ["format", "chrF++"])
    for kind in ("adapter", "merged", "ctranslate2"):
        shutil.rmtree(folder := bench.work / f"export-{kind}", ignore_errors=True)
        api.export(name, folder, kind)
        program, names = re.search(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.S)[1], {}
        exec(program.replace('folder = "."', f"folder = {str(folder)!r}"), names)
        print_row(kind, f"{measure('chrf++', list(map(names['translate'], sources)), references).value:.2f}")

    print_heading("Commands", ["what", "seconds", "chrF++"])
    for call in ("first", "second", "third", "fourth"):
        print_row(f"translate a sentence, {call} call", _timed([*_CLI, "translate", name, "See you soon!"])[0], "")
    english, german = (
        gzip.decompress((bench.data / f"multi30k/test_2016_flickr.{each}.gz").read_bytes()) for each in ("en", "de")
    )
    (path := bench.work / "english.txt").write_bytes(english)
    ways = {"translate": [*_CLI, "translate", name, "--file", path]}
    ways |= {f"CTranslate2, {kind}": [sys.executable, "-c", _BARE, folder, path, kind] for kind in ("default", "int8")}
    for way, command in ways.items():
        seconds, outputs = _timed(command)
        print_row(
            f"{way}: 1,000 lines", seconds, f"{measure('chrf++', outputs, german.decode().splitlines()).value:.2f}"
        )
    print_row("compare", _timed([*_CLI, "compare", f"{name}:baseline", name])[0], "")
    print_row("report", _timed([*_CLI, "report", name])[0], "")
    print_row("report --pdf", _timed([*_CLI, "report", name, "--pdf"])[0], "")


def _timed(command: list) -> tuple[str, list[str]]:
    plain = os.environ | {"GLIBC_TUNABLES": ""}  # the benchmarks set it as for a step, but a user's shell does not
    started = time.perf_counter()
    output = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=True, env=plain).stdout
    return f"{time.perf_counter() - started:.2f}", output.split("\n")[:-1]
