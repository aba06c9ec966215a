"""A student of t5-small that is given only Multi30k's English sentences: its score, speed and size."""

import gzip
import shutil
import time
from typing import Any

from benchmarks.harness import Bench, print_heading, print_row
from benchmarks.runs import earlier_run, finished, run_document
from lrmt import api
from lrmt.jobs.core import disk
from lrmt.jobs.core.names import TEACHER

_TEACHER = "multi30k-teacher"
_STUDENT = "multi30k-teacher-small"
_HELD_OUT = {"dev": "val", "test": "test_2016_flickr"}
_ROUNDS = 3
# The default of 15 would take an hour on one core. Every other setting is the default.
_EPOCHS = 6


def measure(bench: Bench) -> None:
    """Distils, unless --work has those runs already, and then times and exports afresh."""
    folder = bench.data / "multi30k"
    teacher = earlier_run(_TEACHER) or run_document(bench, _TEACHER, _teacher_recipe(bench))
    student = earlier_run(_STUDENT)
    if not student:
        overrides = [f"phases.main.epochs={_EPOCHS}"]
        student = finished(api.distil(teacher["run"], [folder / "train.en.gz"], _STUDENT, overrides=overrides)["run"])

    print_heading("Steps of the student", ["step", "seconds"])
    for step in student["steps"]:
        print_row(step["kind"], f"{step['seconds']:.0f}")

    sources = gzip.decompress((folder / f"{_HELD_OUT['test']}.en.gz").read_bytes()).decode().splitlines()
    seconds = _best_seconds([teacher["run"], student["run"]], sources[: bench.scaled(len(sources))])
    print_heading("Multi30k, test 2016", ["model", "beams", "chrF++", "BLEU", "seconds", "speed, as a multiple"])
    for title, model, taken in zip(("t5-small", "its student"), (TEACHER, "main"), seconds, strict=True):
        scores = {each["metric"]: each for each in student["results"] if each["model"] == model}
        figures = [f"{scores[metric]['value']:.2f}" for metric in ("chrf++", "bleu")]
        print_row(title, scores["bleu"]["details"]["beams"], *figures, f"{taken:.2f}", f"{seconds[0] / taken:.1f}")

    exported = bench.work / "student-int8"
    shutil.rmtree(exported, ignore_errors=True)
    api.export(student["run"], exported, format="ctranslate2", int8=True)
    parameters = next(step["facts"] for step in student["steps"] if step["kind"] == "train_phase")[
        "trainable_parameters"
    ]
    print_heading("The student for CTranslate2, in int8", ["parameters", "MB, all files"])
    print_row(f"{parameters:,}", f"{disk.size_of(exported) / 1e6:.2f}")


def _teacher_recipe(bench: Bench) -> dict[str, Any]:
    folder = bench.data / "multi30k"
    corpora = {
        role: {"from": [str(folder / f"{name}.{language}.gz") for language in ("en", "de")], "role": role}
        for role, name in _HELD_OUT.items()
    }
    languages = {"source": "eng_Latn", "target": "deu_Latn"}
    return {"languages": languages, "model": {"base": "google-t5/t5-small"}, "corpora": corpora, "phases": []}


def _best_seconds(runs: list[str], sources: list[str]) -> list[float]:
    """Returns each run's shortest time for the sentences. The runs take turns, so a slow spell touches them alike."""
    translators = [api.translator(run) for run in runs]
    best = [float("inf")] * len(runs)
    for _ in range(_ROUNDS):
        for index, translate in enumerate(translators):
            started = time.perf_counter()
            translate(sources)
            best[index] = min(best[index], time.perf_counter() - started)
    return best
