"""What the sampled softmax costs: t5-small with NF4 on Multi30k, three seeds each way, by the queue."""

from pathlib import Path
from statistics import fmean

import yaml

from benchmarks.harness import Bench, print_heading, print_row
from lrmt.jobs.recipes.loading import load_recipe
from lrmt.jobs.recipes.schema import Recipe

_FIGURES = [("multi30k", "chrf++"), ("multi30k", "bleu"), ("flores", "chrf++"), ("flores", "bleu")]


def multi30k_files(bench: Bench, part: str) -> list[Path]:
    return [bench.data / "multi30k" / f"{part}.{language}.gz" for language in ("en", "de")]


def multi30k_recipe(bench: Bench) -> Recipe:
    return load_recipe(_recipe_file(bench))


def compare_losses(bench: Bench) -> None:
    from benchmarks.runs import run_recipe

    print_heading("Sampled against exact softmax", ["model", "seed", *(" ".join(figure) for figure in _FIGURES)])
    for softmax in ("sampled", "exact"):
        rows = []
        for seed in (1, 2, 3):
            run = run_recipe(_recipe_file(bench), f"seed={seed}", f"training.softmax={softmax}")
            scores = {(each["model"], each["test_set"], each["metric"]): each["value"] for each in run["results"]}
            if (softmax, seed) == ("sampled", 1):
                print_row("baseline", "", *(f"{scores['baseline', *figure]:.2f}" for figure in _FIGURES))
            rows.append([scores["main", *figure] for figure in _FIGURES])
            label = f"{softmax}, {run['steps'][1]['facts']['softmax_rows']:,} rows"
            print_row(label, seed, *(f"{value:.2f}" for value in rows[-1]))
        print_row(softmax, "mean", *(f"{fmean(column):.2f}" for column in zip(*rows, strict=True)))


def _recipe_file(bench: Bench) -> Path:
    flores = [bench.data / "flores200/devtest" / f"{code}_Latn.devtest" for code in ("eng", "deu")]
    recipe = {
        "languages": {"source": "eng_Latn", "target": "deu_Latn"},
        "model": {"base": "google-t5/t5-small", "quantization": "nf4", "adapter": {"targets": "all-linear"}},
        "corpora": {
            "train": {"from": list(map(str, multi30k_files(bench, "train")))},
            "multi30k": {"from": list(map(str, multi30k_files(bench, "test_2016_flickr"))), "role": "test"},
            "flores": {"from": list(map(str, flores)), "role": "test"},
        },
        "phases": [{"name": "main", "corpus": "train", "steps": 150, "batch_size": 32, "learning_rate": 1e-3}],
        "training": {"precision": bench.precision},
    }
    (bench.work / "multi30k.yaml").write_text(yaml.safe_dump(recipe))
    return bench.work / "multi30k.yaml"
