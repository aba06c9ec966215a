"""What the sampled and the screened softmax cost: t5-small with NF4 on Multi30k, three seeds each way."""

from collections import defaultdict
from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import fmean
from unittest import mock

import yaml

from benchmarks.harness import Bench, Quiet, fresh_run, isolated, print_heading, print_row
from lrmt.jobs.recipes.loading import load_recipe
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.steps.contract import StepSpec, run_step

# With 104 samples each stands for about 240 rows, as each of 1,024 does on NLLB.
_SAMPLES = {"sampled": 1024, "sampled at NLLB's rate": 104, "exact": 0}
_FIGURES = [("multi30k", "chrf++"), ("multi30k", "bleu"), ("flores", "chrf++"), ("flores", "bleu")]


def multi30k_files(bench: Bench, part: str) -> list[Path]:
    return [bench.data / "multi30k" / f"{part}.{language}.gz" for language in ("en", "de")]


def multi30k_recipe(bench: Bench, *overrides: str) -> Recipe:
    return load_recipe(_recipe_file(bench), overrides)


def compare_approximations(bench: Bench) -> None:
    print_heading("Approximations", ["training", "decoding", "seed", *(" ".join(figure) for figure in _FIGURES)])
    rows = defaultdict(list)
    for seed, (training, samples) in product((1, 2, 3), _SAMPLES.items()):
        changes = [f"seed={seed}", f"training.softmax={'sampled' if samples else 'exact'}"]
        spec = fresh_run(bench, multi30k_recipe(bench, *changes), keep_baselines=True)
        isolated(_train, spec, samples)
        for decoding in ("screened", "exact") if training == "sampled" else ("screened",):
            recipe = multi30k_recipe(bench, *changes, f"decoding.softmax={decoding}")
            scores = isolated(run_step, "evaluate", replace(spec, recipe=recipe), Quiet()).scores
            values = {(each.model, each.test_set, each.metric): each.value for each in scores}
            rows["none", decoding] = [[values["baseline", *figure] for figure in _FIGURES]]
            rows[training, decoding].append([values["main", *figure] for figure in _FIGURES])
            print_row(training, decoding, seed, *(f"{value:.2f}" for value in rows[training, decoding][-1]))
    for way, figures in rows.items():
        print_row(*way, "mean", *(f"{fmean(column):.2f}" for column in zip(*figures, strict=True)))


def _train(spec: StepSpec, samples: int) -> None:
    with mock.patch("lrmt.jobs.training.losses._SAMPLED_ROWS", samples):
        run_step("train_phase", spec, Quiet())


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
