"""Models from scratch, through the queue: Multi30k against JoeyNMT and Eole, and the other recipes on real text."""

import gzip
from pathlib import Path
from typing import Any

from benchmarks.harness import Bench, print_heading, print_row
from benchmarks.runs import run_recipe
from benchmarks.toolkits import TOOLKITS, Course

_GOAL = 30
_PEER_SECONDS = 900
_MULTI30K = {"train": "train", "dev": "val", "test": "test_2016_flickr"}
# These were chosen on dev, as the peers' were. Like theirs, our time is that of the first model to reach the goal.
_SPRINT = ["model.scratch.dropout=0", "phases=[{name: main, corpus: train, batch_tokens: 2600, learning_rate: 0.0045}]"]
_SPRINT_DECODING = "decoding={beams: 4, dev_beams: 4, length_reward: 0}"  # The peers have no length reward either.
_SPRINT_EPOCHS = (0.9, 1.0, 1.1)


def multi30k(bench: Bench) -> None:
    _print_runs("Multi30k", [run_recipe("multi30k", *_multi30k_files(bench))])


def race(bench: Bench) -> None:
    """Trains the same shape with each toolkit, and prints how long each took to reach the goal on the test set."""
    print_heading(f"To {_GOAL} BLEU", ["system", "parameters", "updates", "seconds", "test BLEU", "times our seconds"])
    for epochs in _SPRINT_EPOCHS:
        changes = [f"phases.main.epochs={epochs}", _SPRINT_DECODING]
        ours = run_recipe("multi30k", *_multi30k_files(bench), *_SPRINT, *changes)
        step = ours["steps"][1]
        facts = step["facts"]
        bleu = _scores(ours, "main")["bleu"]
        name = f"lrmt-jobs, {epochs} epochs, {facts['precision']}; whole step {step['seconds']:.0f} s"
        print_row(name, facts["trainable_parameters"], facts["updates"], facts["training_seconds"], f"{bleu:.2f}", "")
        if bleu >= _GOAL:
            break
    course = Course(
        shape=ours["recipe"]["model"]["scratch"],
        train=_unpack(bench, "train"),
        test=_unpack(bench, "test"),
        precision="bf16" if facts["precision"] == "bf16" else "fp32",
        goal=_GOAL,
        limit_seconds=_PEER_SECONDS,
    )
    for name in filter(bench.selects, TOOLKITS):
        theirs = TOOLKITS[name](bench, course)
        for each in theirs.checkpoints:
            ratio = each.seconds / facts["training_seconds"]
            figures = (f"{each.seconds:.0f}", f"{each.test_bleu:.2f}", f"{ratio:.2f}")
            print_row(f"{name} {theirs.version}", theirs.parameters, each.step, *figures)


def _unpack(bench: Bench, part: str) -> tuple[Path, Path]:
    """Writes one part of Multi30k as plain text, and returns its English and German files."""
    folder = bench.work / "race"
    folder.mkdir(exist_ok=True)
    for language in ("en", "de"):
        packed = bench.data / f"multi30k/{_MULTI30K[part]}.{language}.gz"
        (folder / f"{part}.{language}").write_bytes(gzip.decompress(packed.read_bytes()))
    return folder / f"{part}.en", folder / f"{part}.de"


def other_recipes(bench: Bench) -> None:
    """Runs each of the other recipes on the text there is for its language, cut to a few minutes."""
    data = bench.data
    flores = data / "flores200"
    italian = data / "italian/tatoeba-test-v2021-08-07"
    nepali = data / "nepali"
    changes = {
        "spanish-subtitles": [
            f"corpora.subtitles.from={data}/spanish/spa-eng.zip",
            "corpora.subtitles.columns=[2, 1]",
            "phases.main.epochs=1",
            "phases.main.warmup=200",
            "phases.main.checkpoint_every=200",
        ],
        "nepali-scratch": [
            f"corpora.train={{from: {nepali}/all.en-ne.tmx.zip, columns: [en, ne]}}",
            f"corpora.dev.from=[{flores}/dev/eng_Latn.dev, {flores}/dev/npi_Deva.dev]",
            f"corpora.test.from=[{flores}/devtest/eng_Latn.devtest, {flores}/devtest/npi_Deva.devtest]",
            "corpora.dev.limit=100",
            "phases.main.epochs=2",
            "phases.main.warmup=30",
            "scoring.tokenizer=13a",
        ],
        "italian-books": [
            f"corpora.books={{from: [{italian}.eng, {italian}.ita], holdout: {{dev: 100, test: 300}}}}",
            "phases.main.steps=400",
        ],
    }
    _print_runs("The other recipes", [run_recipe(name, *changes[name]) for name in filter(bench.selects, changes)])


def _multi30k_files(bench: Bench) -> list[str]:
    folder = bench.data / "multi30k"
    return [f"corpora.{part}.from=[{folder}/{name}.en.gz, {folder}/{name}.de.gz]" for part, name in _MULTI30K.items()]


def _scores(run: dict[str, Any], model: str) -> dict[str, float]:
    return {each["metric"]: each["value"] for each in run["results"] if each["model"] == model}


def _print_runs(title: str, runs: list[dict[str, Any]]) -> None:
    sizes = ["trainable_parameters", "pairs", "updates", "best_step", "tokens_per_second"]
    print_heading(
        title, ["run", *sizes, "step's seconds", "test rows", "chrF++", "BLEU", "chrF", "TER", "copy's chrF++"]
    )
    for run in runs:
        step = run["steps"][1]
        scores = [*_scores(run, "main").values(), _scores(run, "baseline")["chrf++"]]
        figures = [round(step["seconds"]), run["results"][0]["sentences"], *(f"{each:.2f}" for each in scores)]
        print_row(run["run"], *(step["facts"][name] for name in sizes), *figures)
