"""Training speed and memory at NLLB-600M's shape, against transformers + PEFT, and what each optimisation buys."""

import random
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks import harness
from benchmarks.harness import Bench, gib, isolated, print_heading, print_row
from lrmt.jobs.data.readers.reading import Pair
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.steps.contract import StepSpec

_PEERS = {
    "unquantised, batch 16": {"nf4": False},
    "NF4, batch 16, long updates split": {"nf4": True, "labels_per_pass": 640},
    "unquantised, batch 16, long updates split": {"nf4": False, "labels_per_pass": 640},
    "unquantised, batch 8": {"nf4": False, "sentences_per_pass": 8},
    "unquantised, batch 4": {"nf4": False, "sentences_per_pass": 4},
    "unquantised, batch 2": {"nf4": False, "sentences_per_pass": 2},
}
_PUBLISHED = {"nf4": True, "sentences_per_pass": 1, "published": True}


def compare(bench: Bench) -> None:
    updates, corpus = _workload(bench)
    overrides = [*bench.overrides(corpus), "phases.human.epochs=1"]
    recipe = harness.twi_direct(*overrides)
    speed, memory = isolated(_ours, harness.fresh_run(bench, recipe), None)
    print_heading(
        f"Training, {len(updates)} updates of 16", ["way", "tokens/s", "ours is faster by", "peak GiB", "ours takes"]
    )

    def row(name: str, result: tuple[float, int] | None) -> None:
        if result is None:
            print_row(name, "does not fit", "", "", "")
        else:
            print_row(
                name, f"{result[0]:,.0f}", f"{speed / result[0]:.2f}x", gib(result[1]), f"{memory / result[1]:.2f}"
            )

    row("lrmt-jobs", (speed, memory))
    if bench.shared:
        row("lrmt-jobs, twi-curriculum by the queue, this corpus's own tokens", _by_queue(overrides, corpus))
    # A peer's speed settles within a few dozen updates, and on a GPU each takes far longer than ours.
    for name, setup in list(_PEERS.items())[: 4 if bench.on_gpu else None]:
        row(f"transformers + PEFT, {name}", isolated(_peer, recipe, harness.spread(updates, 30), setup))
    row("the published settings", isolated(_peer, recipe, harness.spread(updates, 3), _PUBLISHED))


def price(bench: Bench) -> None:
    _, corpus = _workload(bench)
    ways: dict[str, tuple[list[str], str | None]] = {
        "the defaults": ([], None),
        "exact softmax": (["training.softmax=exact"], None),
        "one sentence a row, padded": ([], "packing"),
        "all logits at once": ([], "chunks"),
        "no CUDA graphs" if bench.on_gpu else "torch's dropout": ([], "graphs" if bench.on_gpu else "dropout"),
        "fp32": (["training.precision=fp32"], None),
        "no quantisation": (["model.quantization=none"], None),
    }
    print_heading("One change at a time", ["with", "tokens/s", "peak GiB"])
    for name, (changes, removed) in ways.items():
        recipe = harness.twi_direct(*bench.overrides(corpus), "phases.human.epochs=0.5", *changes)
        speed, memory = isolated(_ours, harness.fresh_run(bench, recipe), removed)
        print_row(name, f"{speed:,.0f}", gib(memory))


def _workload(bench: Bench) -> tuple[list[list[Pair]], Path]:
    """Updates cut from the whole corpus sorted by length, which is the peer's best case, and their pairs as a file."""
    updates = harness.spread(
        harness.chunks(harness.by_length(bench, bench.pairs(), sides=2), 16), 250 if bench.on_gpu else 12
    )
    return updates, harness.write_pairs(bench.work / "updates.csv", (pair for update in updates for pair in update))


def _ours(spec: StepSpec, removed: str | None) -> tuple[float, int]:
    import torch

    removals = {
        "packing": (
            "packing._choose_rows",
            lambda lengths, size: (range(len(lengths)), -(-lengths.max(0) // size) * size),
        ),
        "chunks": ("output_loss.LOSS_CHUNK_LOGITS", 1 << 40),
        "graphs": ("gradients.GraphedPass", lambda *_: None),
        "dropout": ("operations._cpu_dropout", torch.nn.functional.dropout),
    }
    if removed:
        target, replacement = removals[removed]
        mock.patch(f"lrmt.jobs.translation.{target}", replacement).start()
    facts = harness.step_with_tokens_in_use("train_phase", spec).facts
    return facts["tokens_per_second"], facts["peak_memory_bytes"]


def _by_queue(overrides: list[str], corpus: Path) -> tuple[float, int]:
    from benchmarks.runs import run_recipe

    run = run_recipe("twi-curriculum", *overrides, f"corpora.synthetic={{from: {corpus}}}", "phases.synthetic.steps=4")
    facts = run["steps"][2]["facts"]
    return facts["tokens_per_second"], facts["peak_memory_bytes"]


def _peer(recipe: Recipe, updates: list[list[Pair]], setup: dict[str, Any]) -> tuple[float, int] | None:
    from benchmarks import peers

    return peers.train(recipe, random.Random(0).sample(updates, len(updates)), peers.Setup(**setup))
