"""Speech: scores on real recordings, throughput beside transformers' Trainer, and XLS-R's shape under the limit."""

import csv
import wave
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from benchmarks import harness
from benchmarks.harness import Bench, gib, isolated, print_heading, print_row
from lrmt.jobs.recipes.loading import find_recipe, load_recipe
from lrmt.jobs.steps.contract import StepSpec, run_step

_STAND_IN = "facebook/wav2vec2-base-960h"
_DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


def kinyarwanda(bench: Bench) -> None:
    """Trains with lrmt-jobs and then with `Trainer`. Early stopping is off, so that both train every epoch."""
    epochs = bench.scaled(10)
    corpus = f"{{from: {bench.data}/speech-kinyarwanda}}"
    run = _run(bench, corpus, f"phases.main.epochs={epochs}", "phases.main.patience=null")
    _print_scores("Kinyarwanda", run)

    step = run["steps"][1]
    sound_seconds = step["facts"]["audio_seconds"] * epochs
    cer = next(each["value"] for each in run["results"] if (each["model"], each["metric"]) == ("main", "cer"))
    columns = ["system", "seconds", "seconds of sound a second", "peak GiB", "test CER"]
    print_heading(f"Training throughput, epochs: {epochs}", columns)

    def print_throughput(system: str, seconds: float, memory: int, cer: float) -> None:
        print_row(system, round(seconds), f"{sound_seconds / seconds:.1f}", gib(memory), f"{cer:.2f}")

    print_throughput("lrmt-jobs, the whole step", step["seconds"], step["facts"]["peak_memory_bytes"], cer)
    parts = run["steps"][0]["facts"]["corpora"]["fellowship"]
    paths = {part: parts[part]["path"] for part in ("train", "dev", "test")}
    print_throughput("Trainer, without loading", **isolated(_train_peer, run["recipe"], paths, bench.work))


def other_corpora(bench: Bench) -> None:
    digits = bench.work / "digits"
    digits.mkdir(exist_ok=True)
    clips = [(path, *path.stem.split("_")) for path in sorted((bench.data / "speech-digits/recordings").iterdir())]
    for side in ("train", "test"):
        rows = [(path, _DIGITS[int(digit)]) for path, digit, _, index in clips if (int(index) < 5) == (side == "test")]
        _write_manifest(digits / f"{side}.csv", rows)
    twi = f"{{from: {bench.data}/speech-twi, holdout: {{dev: 20}}}}"
    spoken = f"{{from: {digits}, holdout: {{dev: 60}}}}"
    runs = {
        "Digits": [spoken, "languages=eng_Latn"],
        "Twi, wav2vec2": [twi, "languages=twi_Latn"],
        "Twi, whisper-tiny": [twi, "languages=twi_Latn", "model.base=openai/whisper-tiny"],
    }
    for name in filter(bench.selects, runs):
        _print_scores(name, _run(bench, *runs[name], "phases.main.epochs=3"))


def xls_r_memory(bench: Bench) -> None:
    """Trains random weights on clips of noise, some of them as long as the recipe allows."""
    model = bench.work / "xls-r-300m"
    generator = np.random.default_rng(0)
    if not (model / "config.json").exists():
        isolated(_save_xls_r, model)
    lengths = [30] * 4 + list(generator.uniform(2, 30, 36 if bench.on_gpu else 0))
    for index, seconds in enumerate(lengths):
        with wave.open(str(bench.work / f"noise-{index}.wav"), "wb") as clip:
            clip.setparams((1, 2, 16_000, 0, "NONE", ""))
            clip.writeframes(generator.integers(-9000, 9000, int(16_000 * seconds), "<i2").tobytes())
    rows = [(f"noise-{index}.wav", "muraho " * int(2 * seconds)) for index, seconds in enumerate(lengths)]
    corpora = yaml.safe_dump({"fellowship": {"from": str(_write_manifest(bench.work / "noise.csv", rows))}})
    changes = [f"model.base={model}", f"corpora={corpora}", f"phases.main.steps={30 if bench.on_gpu else 1}"]
    recipe = load_recipe(find_recipe("kinyarwanda-asr"), [*bench.device_overrides, *changes, "memory.limit=6GiB"])
    facts, card = harness.watching_card(*harness.spare_processes(1), _train, harness.fresh_run(bench, recipe))
    shown = ["device", "precision", "trainable_parameters", "frames_per_pass", "activation_checkpointing"]
    print_heading("XLS-R 300M's shape", [*shown, "seconds of sound a second", "peak GiB", "whole card GiB"])
    print_row(*map(facts.get, shown), facts["audio_seconds_per_second"], gib(facts["peak_memory_bytes"]), gib(card))


def _run(bench: Bench, corpus: str, *changes: str) -> dict[str, Any]:
    from benchmarks.runs import run_recipe  # This needs the queue's libraries, which `xls-r` does without.

    own = [f"model.base={_STAND_IN}", f"corpora={{fellowship: {corpus}}}"]
    return run_recipe("kinyarwanda-asr", *bench.device_overrides, *own, *changes)


def _print_scores(name: str, run: dict[str, Any]) -> None:
    step = run["steps"][1]
    trained = [f"{step['facts'][key]} {key}" for key in ("clips", "audio_seconds", "updates", "best_step")]
    title = f"{name} ({run['run']}): {', '.join(trained)}, {step['seconds']:.0f} s"
    print_heading(title, ["model", "clips", "metric", "value", "95% interval"])
    for each in run["results"]:
        interval = "" if each["low"] is None else f"{each['low']:.1f} to {each['high']:.1f}"
        print_row(each["model"], each["sentences"], each["metric"], f"{each['value']:.2f}", interval)


def _write_manifest(path: Path, rows: list[tuple[Any, str]]) -> Path:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("path", "sentence"), *rows])
    return path


def _save_xls_r(folder: Path) -> None:
    from testbed import miniature

    miniature.save_xls_r(folder)


def _train(spec: StepSpec) -> dict[str, Any]:
    return run_step("train_phase", spec, harness.Quiet()).facts


def _train_peer(*arguments: Any) -> dict[str, float]:
    from benchmarks.speech_peer import fine_tune

    return fine_tune(*arguments)
