"""How much of its speed the CPU keeps beside one busy program for each core, and whether the weights stay the same."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks import harness
from benchmarks.harness import Bench, Quiet, isolated, print_heading, print_row
from lrmt.jobs.core import files
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.recipes.validation import parse_recipe
from lrmt.jobs.steps.checkpoint_choice import best_checkpoint
from lrmt.jobs.steps.contract import StepSpec, run_step

_TRANSLATED_SENTENCES = 24


class _Outcome(NamedTuple):
    training_seconds: float
    translating_seconds: float
    weights: list[str]


def measure(bench: Bench) -> None:
    if bench.on_gpu:
        print("\nThe benchmark of a busy machine needs a machine without a card.")
        return
    columns = ["model", "work", "seconds alone", "seconds beside busy programs", "speed kept", "same weights"]
    print_heading("Beside one busy program for each core", columns)
    for name, recipe in _recipes(bench).items():
        alone = isolated(_train_and_translate, harness.fresh_run(bench, recipe), [])
        spec = harness.fresh_run(bench, recipe)
        with _stopped_busy_programs() as programs:
            beside = isolated(_train_and_translate, spec, programs)
        for work, fast, slow, same in (
            ("training", alone.training_seconds, beside.training_seconds, alone.weights == beside.weights),
            ("translating", alone.translating_seconds, beside.translating_seconds, ""),
        ):
            print_row(name, work, f"{fast:.2f}", f"{slow:.2f}", f"{fast / slow:.2f}", same)


def _recipes(bench: Bench) -> dict[str, Recipe]:
    pairs = bench.pairs()
    corpus = harness.write_pairs(bench.work / "busy.csv", pairs)
    base = bench.work / f"nllb-small-{'real' if bench.shared else 'made-up'}-text"
    if not (base / "tokenizer.json").exists():
        isolated(_save_small_nllb, base, pairs)
    models = {
        "scratch, width 64": ({"scratch": {"width": 64, "feed_forward": 128}}, {"steps": 80, "batch_tokens": 500}),
        "scratch, width 256": ({"scratch": True}, {"steps": 12, "batch_tokens": 1000}),
        "QLoRA, width 512": ({"base": str(base), "quantization": "nf4"}, {"steps": 10, "batch_size": 16}),
    }
    common = {
        "languages": {"source": "twi_Latn", "target": "eng_Latn"},
        "corpora": {"pairs": {"from": str(corpus), "holdout": {"test": 10}}},
        "decoding": {"max_tokens": 32},
    }
    phase = {"name": "main", "corpus": "pairs", "checkpoint_every": 1000}
    return {
        name: parse_recipe(common | {"model": model, "phases": [phase | length]})
        for name, (model, length) in models.items()
    }


def _save_small_nllb(folder: Path, pairs: list[tuple[str, str]]) -> None:
    from testbed import miniature

    tokenizer = miniature.train_tokenizer((side for pair in pairs for side in pair), pieces=6000)
    miniature.save_random_model(folder, tokenizer, **miniature.shape(512, 3, 8, 2048))


@contextmanager
def _stopped_busy_programs() -> Iterator[list[int]]:
    command = [sys.executable, "-c", "while True: pass"]
    programs = [subprocess.Popen(command) for _ in range(os.cpu_count() or 1)]
    try:
        _send(pids := [program.pid for program in programs], signal.SIGSTOP)
        yield pids
    finally:
        for program in programs:
            program.kill()
            program.wait()


def _send(pids: list[int], number: signal.Signals) -> None:
    for pid in pids:
        os.kill(pid, number)


class _Stopwatch(Quiet):
    """Wakes the busy programs after the first update, and times the other updates."""

    def __init__(self, busy_programs: list[int]) -> None:
        self.times: dict[float, float] = {}
        self._busy_programs = busy_programs

    def progress(self, fraction: float, activity: str, **detail: float) -> None:
        if activity == "training":
            if not self.times:
                _send(self._busy_programs, signal.SIGCONT)
            self.times.setdefault(detail["step"], time.perf_counter())


def _train_and_translate(spec: StepSpec, busy_programs: list[int]) -> _Outcome:
    from lrmt.jobs.tasks.translation.predictor import TranslationPredictor

    os.setsid()  # Steps have a session of their own, and Linux may share the CPU among sessions.
    run_step("train_phase", spec, stopwatch := _Stopwatch(busy_programs))
    _send(busy_programs, signal.SIGSTOP)
    checkpoint = best_checkpoint(spec, "main").path
    translator = TranslationPredictor(spec.recipe, spec.base()).translator(checkpoint)
    pairs = harness.read_pairs(spec.folder.parent / "busy.csv")[:_TRANSLATED_SENTENCES]
    _send(busy_programs, signal.SIGCONT)
    started = time.perf_counter()
    for _ in range(3):
        translator.translate([source for source, _ in pairs], spec.recipe.trained_directions[0])
    return _Outcome(
        max(stopwatch.times.values()) - min(stopwatch.times.values()),
        time.perf_counter() - started,
        [files.file_hash(path) for path in sorted(checkpoint.glob("*.safetensors"))],
    )
