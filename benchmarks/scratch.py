"""Models from scratch, through the queue: Multi30k against JoeyNMT and Eole, and the other recipes on real text."""

import gzip
from typing import Any

from benchmarks.harness import Bench, print_heading, print_row
from benchmarks.runs import run_recipe
from benchmarks.toolkits import TOOLKITS

_GOAL = 30
_PEER_SECONDS = 900
_MULTI30K = {"train": "train", "dev": "val", "test": "test_2016_flickr"}
# Chosen on dev, as the peers' settings were. Like theirs, our time is that of the first model to reach the goal.
_SPRINT = ["model.scratch.dropout=0", "phases=[{name: main, corpus: train, batch_tokens: 2600, learning_rate: 0.0045}]"]
_SPRINT_EPOCHS = (0.7, 0.8, 0.9, 1.0)


def multi30k(bench: Bench) -> None:
    _print_runs("Multi30k", {"multi30k": run_recipe("multi30k", *_multi30k_files(bench))})


def race(bench: Bench) -> None:
    columns = ["system", "parameters", "updates", "seconds", "dev BLEU", "test BLEU", "times our seconds"]
    print_heading(f"To {_GOAL} BLEU", columns)
    for epochs in _SPRINT_EPOCHS:
        length = [f"phases.main.epochs={epochs}", "decoding={beams: 4, dev_beams: 4}"]
        ours = run_recipe("multi30k", *_multi30k_files(bench), *_SPRINT, *length)
        facts, bleu = ours["steps"][1]["facts"], _scores(ours, "main")["bleu"]
        dev, seconds = dict(ours["metrics"]["main"]["dev_bleu"])[facts["best_step"]], facts["training_seconds"]
        name = f"lrmt-jobs; whole step {ours['steps'][1]['seconds']:.0f} s"
        print_row(name, facts["trainable_parameters"], facts["updates"], seconds, f"{dev:.2f}", f"{bleu:.2f}", "")
        if bleu >= _GOAL:
            break
    (folder := bench.work / "race").mkdir(exist_ok=True)
    data = {part: (folder / f"{part}.en", folder / f"{part}.de") for part in _MULTI30K}
    for part, paths in data.items():
        for path in paths:
            path.write_bytes(gzip.decompress((bench.data / f"multi30k/{_MULTI30K[part]}{path.suffix}.gz").read_bytes()))
    for name, toolkit in TOOLKITS.items():
        found = toolkit(ours["recipe"]["model"]["scratch"], data, folder, _PEER_SECONDS, _GOAL)
        for each in found.checkpoints:
            figures = (f"{each.dev_bleu:.2f}", f"{each.test_bleu:.2f}", f"{each.seconds / seconds:.2f}")
            print_row(f"{name} {found.version}", found.parameters, each.step, f"{each.seconds:.0f}", *figures)


def other_recipes(bench: Bench) -> None:
    """Each on the text there is for its language, and cut to a few minutes."""
    data, flores = bench.data, f"{bench.data}/flores200"
    italian, nepali = data / "italian/tatoeba-test-v2021-08-07", data / "nepali"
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
    _print_runs("The other recipes", {name: run_recipe(name, *each) for name, each in changes.items()})


def _multi30k_files(bench: Bench) -> list[str]:
    folder = bench.data / "multi30k"
    return [f"corpora.{part}.from=[{folder}/{name}.en.gz, {folder}/{name}.de.gz]" for part, name in _MULTI30K.items()]


def _scores(run: dict[str, Any], model: str) -> dict[str, float]:
    return {each["metric"]: each["value"] for each in run["results"] if each["model"] == model}


def _print_runs(title: str, runs: dict[str, dict[str, Any]]) -> None:
    sizes = ["trainable_parameters", "pairs", "updates", "best_step", "tokens_per_second"]
    print_heading(
        title, ["run", *sizes, "step's seconds", "test rows", "chrF++", "BLEU", "chrF", "TER", "copy's chrF++"]
    )
    for run in runs.values():
        step, scores = run["steps"][1], [*_scores(run, "main").values(), _scores(run, "baseline")["chrf++"]]
        figures = [round(step["seconds"]), run["results"][0]["sentences"], *(f"{each:.2f}" for each in scores)]
        print_row(run["run"], *(step["facts"][name] for name in sizes), *figures)
