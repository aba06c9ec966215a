"""Translating a test set at beam 4, loading included, against batched and length-sorted `generate`."""

import time
from collections.abc import Sequence
from unittest import mock

from benchmarks import harness, quality, twi_stand_in
from benchmarks.harness import Bench, gib, isolated, print_heading, print_row
from lrmt.jobs.data.readers.reading import Pair
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.scoring.metrics import measure


def at_600m(bench: Bench) -> None:
    """Random weights never stop, so each output is ended at its reference's length, and chrF++ means nothing."""
    recipe = harness.twi_direct(*bench.overrides(bench.work / "unused.csv"))
    pairs = harness.by_length(bench, bench.pairs()[:431], sides=1)
    if not bench.on_gpu:  # whole batches of the sorted set, so that the peer's are as even as they would be
        pairs = [pair for batch in harness.spread(harness.chunks(pairs, 32), 3) for pair in batch]
    _compare("NLLB-600M's shape", recipe, pairs, (32, 48, 56) if bench.on_gpu else (16, 32), random_weights=True)


def on_t5(bench: Bench) -> None:
    pairs = harness.read_pairs(*quality.multi30k_files(bench, "test_2016_flickr"))
    _compare("t5-small on Multi30k test 2016", quality.multi30k_recipe(bench), pairs, (32, 16))


def on_stand_in(bench: Bench) -> None:
    recipe = harness.twi_direct(f"model.base={twi_stand_in.pretrain(bench)}", *bench.device_overrides)
    _compare("The Twi stand-in", recipe, bench.pairs()[:1000], (256, 64) if bench.on_gpu else (32, 16))


def _compare(
    title: str, recipe: Recipe, pairs: Sequence[Pair], batch_sizes: Sequence[int], random_weights: bool = False
) -> None:
    sources, references = ([pair[side] for pair in pairs] for side in (0, 1))
    ways = {"lrmt-jobs": (recipe, None)} | {f"generate, batch {size}": (recipe, size) for size in batch_sizes}
    if not harness.has_card():
        exact = recipe.model_copy(update={"decoding": recipe.decoding.model_copy(update={"softmax": "exact"})})
        ways["lrmt-jobs, exact softmax"] = (exact, None)
    print_heading(
        f"{title}, {len(pairs)} sentences",
        ["way", "seconds", "ours is faster by", "without loading", "chrF++", "peak GiB"],
    )
    ours = None
    for name, (settings, size) in ways.items():
        if harness.has_card():  # contenders share a process there, so each gets an untimed run to load its kernels
            isolated(_translate, settings, sources[:16], references[:16], size)
        if (result := isolated(_translate, settings, sources, references if random_weights else None, size)) is None:
            print_row(name, "does not fit", "", "", "", "")
            continue
        outputs, seconds, loading, memory = result
        ours = ours or (seconds, seconds - loading)
        score = "" if random_weights else f"{measure('chrf++', outputs, references).value:.2f}"
        print_row(
            name,
            f"{seconds:.1f}",
            f"{seconds / ours[0]:.2f}x",
            f"{(seconds - loading) / ours[1]:.2f}x",
            score,
            gib(memory),
        )


def _translate(
    recipe: Recipe, sources: list[str], as_long_as: list[str] | None, peer_batch_size: int | None
) -> tuple[list[str], float, float, int] | None:
    from benchmarks import peers
    from lrmt.jobs.models.base_model import find_base_model
    from lrmt.jobs.runtime.decoding_size import output_cap
    from lrmt.jobs.tasks.translation.scoring_setup import ScoringSetup
    from lrmt.jobs.tokenizers.text_tokenizer import PretrainedTokenizer

    base = find_base_model(recipe.model, with_weights=True)
    codec = PretrainedTokenizer(base)
    forced = [len(ids) + 2 for ids in codec.encode(as_long_as or [])]
    if peer_batch_size:

        def cap(source_tokens: int, index: int) -> int:
            return forced[index] if forced else output_cap(source_tokens, recipe.decoding.max_tokens)

        local = recipe.model_copy(update={"model": recipe.model.model_copy(update={"base": str(base.folder)})})
        return peers.generate(local, sources, peer_batch_size, cap)
    if forced:  # the translator asks once for each sentence, longest source first
        lengths = [len(ids) for ids in codec.encode(sources)]
        caps = [forced[index] for index in sorted(range(len(sources)), key=lambda index: -lengths[index])]
        mock.patch("lrmt.jobs.decoding.translator.output_cap", side_effect=caps).start()
    setup = ScoringSetup(recipe, base)
    started = time.perf_counter()
    translator = setup.translator(None)
    loading = time.perf_counter() - started
    outputs = translator.translate(sources, recipe.directions(*recipe.phases)[0]).sentences
    return outputs, time.perf_counter() - started, loading, setup.hardware.peak_memory()
