"""Translating a test set at beam 4, loading included, against batched and length-sorted `generate`."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from unittest import mock

from benchmarks import harness, quality, twi_stand_in
from benchmarks.harness import Bench, gib, isolated, print_heading, print_row
from lrmt.jobs.data.readers.reading import Pair
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.scoring.metrics import measure


class Decoded(NamedTuple):
    outputs: list[str]
    seconds: float  # This includes loading.
    loading_seconds: float
    peak_memory: int
    was_screened: bool = False


def at_600m(bench: Bench) -> None:
    """Random weights never stop, so each output is ended at its reference's length, and chrF++ means nothing."""
    recipe = harness.twi_direct(*bench.overrides(bench.work / "unused.csv"))
    pairs = harness.by_length(bench, bench.pairs()[:431], sides=1)
    batch_sizes = (32, 48, 56)
    if not bench.on_gpu:
        # Whole batches of the sorted set keep the peer's batches as even as they would be on all of it.
        pairs = [pair for batch in harness.spread(harness.chunks(pairs, 32), bench.scaled(3)) for pair in batch]
        batch_sizes = (16, 32)
    _compare(bench, "NLLB-600M's shape", recipe, pairs, batch_sizes, random_weights=True)


def on_t5(bench: Bench) -> None:
    pairs = harness.read_pairs(*quality.multi30k_files(bench, "test_2016_flickr"))[: bench.scaled(1000)]
    _compare(bench, "t5-small on Multi30k test 2016", quality.multi30k_recipe(bench), pairs, (16, 32))


def on_stand_in(bench: Bench) -> None:
    recipe = harness.twi_direct(f"model.base={twi_stand_in.pretrain(bench)}", *bench.device_overrides)
    pairs = bench.pairs()[: bench.scaled(1000)]
    _compare(bench, "The Twi stand-in", recipe, pairs, (64, 256) if bench.on_gpu else (16, 32))


def _compare(
    bench: Bench,
    title: str,
    recipe: Recipe,
    pairs: Sequence[Pair],
    batch_sizes: Sequence[int],
    random_weights: bool = False,
) -> None:
    sources = [source for source, _ in pairs]
    references = [reference for _, reference in pairs]

    def run(translate: Callable[..., Decoded | None], *settings: Any) -> Decoded | None:
        if bench.on_gpu:
            # Contenders share a process there, so each gets an untimed run to load its kernels.
            isolated(translate, *settings, sources[:16], references[:16])
        return isolated(translate, *settings, sources, references if random_weights else [])

    def print_beside_ours(name: str, other: Decoded | None) -> None:
        if other is None:
            print_row(name, "does not fit", "", "", "", "")
            return
        without_loading = (other.seconds - other.loading_seconds) / (ours.seconds - ours.loading_seconds)
        print_row(
            name,
            f"{other.seconds:.1f}",
            f"{other.seconds / ours.seconds:.2f}x",
            f"{without_loading:.2f}x",
            "" if random_weights else f"{measure('chrf++', other.outputs, references).value:.2f}",
            gib(other.peak_memory),
        )

    columns = ["way", "seconds", "ours is faster by", "without loading", "chrF++", "peak GiB"]
    print_heading(f"{title}, {len(pairs)} sentences", columns)
    ours = run(_translate, _decoding_with(recipe, quantization="int8"))  # `submit` gives a new run this setting.
    print_beside_ours("lrmt-jobs", ours)
    for size in batch_sizes:
        name = f"generate, batch {size}"
        if bench.selects(name):
            print_beside_ours(name, run(_translate_by_peer, recipe, size))
    name = "lrmt-jobs, exact"
    if ours.was_screened and bench.selects(name):
        print_beside_ours(name, run(_translate, _decoding_with(recipe, softmax="exact")))


def _decoding_with(recipe: Recipe, **settings: str) -> Recipe:
    return recipe.model_copy(update={"decoding": recipe.decoding.model_copy(update=settings)})


def _translate(recipe: Recipe, sources: list[str], as_long_as: list[str]) -> Decoded:
    """If `as_long_as` has a sentence for each source, that source's output is ended at the sentence's length."""
    import benchmarks.peers  # noqa: F401  # It imports transformers' models, which neither contender's time includes.
    from lrmt.jobs.models.base_model import find_base_model
    from lrmt.jobs.tasks.translation.predictor import TranslationPredictor

    base = find_base_model(recipe.model, with_weights=True)
    if as_long_as:
        # The translator asks for each sentence's cap once, starting with the longest source.
        source_lengths = _token_counts(base, sources)
        caps = _token_counts(base, as_long_as)
        order = sorted(range(len(sources)), key=lambda index: -source_lengths[index])
        mock.patch("lrmt.jobs.decoding.translator.output_cap", side_effect=[caps[index] for index in order]).start()
    predictor = TranslationPredictor(recipe, base)
    started = time.perf_counter()
    translator = predictor.translator(None)
    loading_seconds = time.perf_counter() - started
    outputs = translator.translate(sources, recipe.trained_directions[0]).sentences
    seconds = time.perf_counter() - started
    return Decoded(
        outputs, seconds, loading_seconds, predictor.hardware.peak_memory(), predictor.method["softmax"] != "exact"
    )


def _translate_by_peer(recipe: Recipe, batch_size: int, sources: list[str], as_long_as: list[str]) -> Decoded | None:
    from benchmarks import peers
    from lrmt.jobs.models.base_model import find_base_model
    from lrmt.jobs.runtime.decoding_size import output_cap

    base = find_base_model(recipe.model, with_weights=True)
    caps = _token_counts(base, as_long_as)

    def cap(source_tokens: int, index: int) -> int:
        return caps[index] if caps else output_cap(source_tokens, recipe.decoding.max_tokens)

    local = recipe.model_copy(update={"model": recipe.model.model_copy(update={"base": str(base.folder)})})
    decoded = peers.generate(local, sources, batch_size, cap)
    return Decoded(*decoded) if decoded else None


def _token_counts(base: Any, sentences: list[str]) -> list[int]:
    """Returns each sentence's tokens for the base model, counting a language tag and the end token."""
    return [len(ids) + 2 for ids in base.open_tokenizer().encode(sentences)]
