"""Translating a test set at beam 4, loading included, against batched and length-sorted `generate`."""

import time
from collections.abc import Sequence

from benchmarks import harness, quality, twi_stand_in
from benchmarks.harness import Bench, gib, isolated, print_heading, print_row
from lrmt.jobs.corpus.reading import Pair
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.scoring.metrics import measure


def at_600m(bench: Bench) -> None:
    """Random weights never stop, so both sides write 32 tokens for each sentence and chrF++ means nothing."""
    recipe = harness.twi_direct(*bench.overrides(bench.work / "unused.csv"), "decoding.max_tokens=32")
    pairs = bench.pairs()[: 431 if bench.on_gpu else 64]
    _compare("NLLB-600M's shape", recipe, pairs, (16, 32, 64) if bench.on_gpu else (16, 64), scored=False)


def on_t5(bench: Bench) -> None:
    pairs = harness.read_pairs(*quality.multi30k_files(bench, "test_2016_flickr"))
    _compare("t5-small on Multi30k test 2016", quality.multi30k_recipe(bench), pairs, (32, 128), scored=True)


def on_stand_in(bench: Bench) -> None:
    settings = [f"training.precision={bench.precision}", f"memory.limit={bench.limit or 'null'}"]
    recipe = harness.twi_direct(f"model.base={twi_stand_in.pretrain(bench)}", *settings)
    _compare("The Twi stand-in", recipe, bench.pairs()[:1000], (64, 256) if bench.on_gpu else (32,), scored=True)


def _compare(title: str, recipe: Recipe, pairs: Sequence[Pair], batch_sizes: Sequence[int], scored: bool) -> None:
    sources, references = ([" ".join(pair[side].split()) for pair in pairs] for side in (0, 1))
    ways = {"lrmt-jobs": (recipe, None)} | {f"generate, batch {size}": (recipe, size) for size in batch_sizes}
    if scored:
        in_fp32 = recipe.model_copy(update={"training": recipe.training.model_copy(update={"precision": "fp32"})})
        ways[f"generate in fp32, batch {batch_sizes[0]}"] = (in_fp32, batch_sizes[0])
    print_heading(f"{title}, {len(pairs)} sentences", ["way", "seconds", "ours is faster by", "chrF++", "peak GiB"])
    ours = None
    for name, (settings, size) in ways.items():
        if (result := isolated(_translate, settings, sources, size)) is None:
            print_row(name, "does not fit", "", "", "")
            continue
        outputs, seconds, memory = result
        ours = ours or seconds
        score = f"{measure('chrf++', outputs, references).value:.2f}" if scored else ""
        print_row(name, f"{seconds:.1f}", f"{seconds / ours:.2f}x", score, gib(memory))


def _translate(recipe: Recipe, sources: list[str], peer_batch_size: int | None) -> tuple[list[str], float, int] | None:
    from transformers import M2M100ForConditionalGeneration, T5ForConditionalGeneration  # noqa: F401 - imports are untimed

    from benchmarks import peers
    from lrmt.jobs.translation.base_model import find_base_model
    from lrmt.jobs.translation.scoring_setup import ScoringSetup

    base = find_base_model(recipe.model, with_weights=True)
    if peer_batch_size:
        local = recipe.model_copy(update={"model": recipe.model.model_copy(update={"base": str(base.folder)})})
        return peers.generate(local, sources, peer_batch_size)
    setup = ScoringSetup(recipe, base)
    started = time.perf_counter()
    outputs = setup.translator(None).translate(sources, recipe.directions(*recipe.phases)[0]).sentences
    return outputs, time.perf_counter() - started, setup.hardware.peak_memory()
