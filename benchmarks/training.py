"""Training speed and memory at NLLB-600M's shape, against transformers + PEFT, and what each optimisation buys."""

import random
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

from benchmarks import harness
from benchmarks.harness import Bench, gib, isolated, print_heading, print_row
from lrmt.jobs.data.readers.reading import Pair
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.steps.contract import StepSpec

_PAIRS_PER_UPDATE = 16
_GPU_PEERS = {
    "unquantised, batch 16 x 1": {"nf4": False},
    "NF4, long updates split": {"nf4": True, "micro_batch_labels": 640},
    "unquantised, long updates split": {"nf4": False, "micro_batch_labels": 640},
    "unquantised, batch 8 x 2": {"nf4": False, "micro_batch_size": 8},
}
_CPU_PEERS = _GPU_PEERS | {
    "unquantised, batch 4 x 4": {"nf4": False, "micro_batch_size": 4},
    "unquantised, batch 2 x 8": {"nf4": False, "micro_batch_size": 2},
}
_PUBLISHED = {"nf4": True, "micro_batch_size": 1, "published": True}
# A peer's speed settles within a few dozen updates, and on a GPU each takes far longer than ours.
_MOST_PEER_UPDATES = 30


class Measurement(NamedTuple):
    tokens_per_second: float
    peak_memory: int


def compare_with_peers(bench: Bench) -> None:
    updates, corpus = _workload(bench)
    overrides = [*bench.overrides(corpus), "phases.human.epochs=1"]
    recipe = harness.twi_direct(*overrides)
    ours = isolated(_train, harness.fresh_run(bench, recipe))
    columns = ["way", "tokens/s", "ours is faster by", "peak GiB", "ours takes"]
    print_heading(f"Training, {len(updates)} updates of {_PAIRS_PER_UPDATE}", columns)
    _print_beside(ours, "lrmt-jobs", ours)

    name = "lrmt-jobs, twi-curriculum by the queue, this corpus's own tokens"
    if bench.shared and bench.selects(name):
        _print_beside(ours, name, _train_by_queue(overrides, corpus))
    for name, setup in (_GPU_PEERS if bench.on_gpu else _CPU_PEERS).items():
        if bench.selects(name):
            theirs = isolated(_train_peer, recipe, harness.spread(updates, _MOST_PEER_UPDATES), setup)
            _print_beside(ours, f"transformers + PEFT, {name}", theirs)
    name = "the published settings"
    if bench.selects(name):
        _print_beside(ours, name, isolated(_train_peer, recipe, harness.spread(updates, bench.scaled(3)), _PUBLISHED))


def price_optimisations(bench: Bench) -> None:
    """Trains the same job several times, with one optimisation turned off each time."""
    _, corpus = _workload(bench)
    # Each way is a list of recipe settings, and the name of an optimisation that has no setting.
    ways: dict[str, tuple[list[str], str | None]] = {
        "the defaults": ([], None),
        "exact softmax": (["training.softmax=exact"], None),
        "one sentence a row, padded": ([], "packing"),
        "all logits at once": ([], "chunked loss"),
        "fp32": (["training.precision=fp32"], None),
        "no quantisation": (["model.quantization=none"], None),
    }
    if bench.on_gpu:
        ways["no CUDA graphs"] = ([], "graphs")
    else:
        ways["torch's dropout"] = ([], "dropout")
    print_heading("One change at a time", ["with", "tokens/s", "peak GiB"])
    for name, (changes, optimisation) in ways.items():
        if bench.selects(name):
            recipe = harness.twi_direct(*bench.overrides(corpus), "phases.human.epochs=1", *changes)
            measured = isolated(_train, harness.fresh_run(bench, recipe), optimisation)
            print_row(name, f"{measured.tokens_per_second:,.0f}", gib(measured.peak_memory))


def _workload(bench: Bench) -> tuple[list[list[Pair]], Path]:
    """Returns updates cut from the corpus sorted by length, the peer's best case, and a file of their pairs."""
    batches = harness.chunks(harness.by_length(bench, bench.pairs(), sides=2), _PAIRS_PER_UPDATE)
    updates = harness.spread(batches, bench.scaled(250 if bench.on_gpu else 12))
    return updates, harness.write_pairs(bench.work / "updates.csv", (pair for update in updates for pair in update))


def _print_beside(ours: Measurement, name: str, other: Measurement | None) -> None:
    if other is None:
        print_row(name, "does not fit", "", "", "")
        return
    print_row(
        name,
        f"{other.tokens_per_second:,.0f}",
        f"{ours.tokens_per_second / other.tokens_per_second:.2f}x",
        gib(other.peak_memory),
        f"{ours.peak_memory / other.peak_memory:.2f}",
    )


def _train(spec: StepSpec, without: str | None = None) -> Measurement:
    if without:
        _turn_off(without)
    harness.skip_training_sample()
    facts = harness.step_with_tokens_in_use("train_phase", spec).facts
    return Measurement(facts["tokens_per_second"], facts["peak_memory_bytes"])


def _turn_off(optimisation: str) -> None:
    import torch

    from lrmt.jobs.models.packing import _fill_rows

    def one_sentence_a_row(lengths: list[tuple[int, int]], width_multiple: int, _row_tokens: int) -> Any:
        return _fill_rows(lengths, len(lengths), width_multiple)

    replacements = {
        "packing": ("lrmt.jobs.models.packing._cheapest_layout", one_sentence_a_row),
        "chunked loss": ("lrmt.jobs.training.losses.LOSS_CHUNK_LOGITS", 1 << 40),
        "graphs": ("lrmt.jobs.training.packed_accumulation.CudaGraphRunner", lambda *_: None),
        "dropout": ("lrmt.jobs.models.operations._cpu_dropout", torch.nn.functional.dropout),
    }
    mock.patch(*replacements[optimisation]).start()


def _train_by_queue(overrides: list[str], corpus: Path) -> Measurement:
    from benchmarks.runs import run_recipe

    run = run_recipe("twi-curriculum", *overrides, f"corpora.synthetic={{from: {corpus}}}", "phases.synthetic.steps=4")
    facts = run["steps"][2]["facts"]
    return Measurement(facts["tokens_per_second"], facts["peak_memory_bytes"])


def _train_peer(recipe: Recipe, updates: list[list[Pair]], setup: dict[str, Any]) -> Measurement | None:
    from benchmarks import peers

    shuffled = random.Random(0).sample(updates, len(updates))
    measured = peers.train(recipe, shuffled, peers.Setup(**setup))
    return Measurement(*measured) if measured else None
