"""What the sampled softmax costs: t5-small with NF4 on Multi30k, three seeds each way."""

from collections import defaultdict
from pathlib import Path
from statistics import fmean
from unittest import mock

import yaml

from benchmarks.harness import Bench, Quiet, fresh_run, isolated, print_heading, print_row, skip_training_sample
from lrmt.jobs.recipes.loading import load_recipe
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.steps.contract import StepSpec, run_step

# The rows that the softmax samples for each update. With 104, each stands for about 240, as each of 1,024 does on NLLB.
_SAMPLED_ROWS = {"sampled": 1024, "sampled at NLLB's rate": 104, "exact": 0}
_FIGURES = [("multi30k", "chrf++"), ("multi30k", "bleu"), ("flores", "chrf++"), ("flores", "bleu")]


def multi30k_files(bench: Bench, part: str) -> list[Path]:
    return [bench.data / "multi30k" / f"{part}.{language}.gz" for language in ("en", "de")]


def multi30k_recipe(bench: Bench, *overrides: str) -> Recipe:
    return load_recipe(_recipe_file(bench), overrides)


def compare_approximations(bench: Bench) -> None:
    print_heading("Approximations", ["training", "seed", *(" ".join(figure) for figure in _FIGURES)])
    rows = defaultdict(list)
    for seed in range(1, bench.scaled(3) + 1):
        for training in filter(bench.selects, _SAMPLED_ROWS):
            changes = [f"seed={seed}", f"training.softmax={'exact' if training == 'exact' else 'sampled'}"]
            spec = fresh_run(bench, multi30k_recipe(bench, *changes), keep_baselines=True)
            isolated(_train, spec, _SAMPLED_ROWS[training])
            scores = isolated(run_step, "evaluate", spec, Quiet()).scores
            values = {(each.model, each.test_set, each.metric): each.value for each in scores}
            rows["none"] = [[values["baseline", *figure] for figure in _FIGURES]]
            rows[training].append([values["main", *figure] for figure in _FIGURES])
            print_row(training, seed, *(f"{value:.2f}" for value in rows[training][-1]))
    for way, figures in rows.items():
        print_row(way, "mean", *(f"{fmean(column):.2f}" for column in zip(*figures, strict=True)))


def _train(spec: StepSpec, sampled_rows: int) -> None:
    skip_training_sample()
    with mock.patch("lrmt.jobs.training.losses._SAMPLED_ROWS", sampled_rows):
        run_step("train_phase", spec, Quiet())


def _recipe_file(bench: Bench) -> Path:
    flores = [bench.data / "flores200/devtest" / f"{code}_Latn.devtest" for code in ("eng", "deu")]
    test_set = {"role": "test", "limit": bench.scaled(1000)}
    steps = bench.scaled(150)
    recipe = {
        "languages": {"source": "eng_Latn", "target": "deu_Latn"},
        "model": {"base": "google-t5/t5-small", "quantization": "nf4", "adapter": {"targets": "all-linear"}},
        "corpora": {
            "train": {"from": list(map(str, multi30k_files(bench, "train")))},
            "multi30k": {"from": list(map(str, multi30k_files(bench, "test_2016_flickr")))} | test_set,
            "flores": {"from": list(map(str, flores))} | test_set,
        },
        "phases": [{"name": "main", "corpus": "train", "steps": steps, "batch_size": 32, "learning_rate": 1e-3}],
        "training": {"precision": bench.precision},
    }
    (bench.work / "multi30k.yaml").write_text(yaml.safe_dump(recipe))
    return bench.work / "multi30k.yaml"
