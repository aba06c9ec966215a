"""Filling in the defaults that follow the size of a recipe's corpora. `submit` stores the result, as plain numbers."""

from collections.abc import Mapping
from typing import Any

from lrmt.jobs.data.readers.reading import PairReader, whole_downloads
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.data.splitting import holdout_count
from lrmt.jobs.data.validation import errors_under
from lrmt.jobs.recipes.loading import recipe_from
from lrmt.jobs.recipes.new_defaults import LARGE_CORPUS_BYTES, with_new_defaults
from lrmt.jobs.recipes.schema import Recipe

_USUAL_PAIR_BYTES = 120


def fit_defaults(recipe: Recipe, document: Mapping[str, Any], fetcher: Fetcher) -> Recipe:
    """Returns the checked recipe with the defaults that suit it, for the keys that its `document` leaves out."""
    sizes = {}
    if recipe.model.scratch:
        sizes = {name: _training_bytes(recipe, name, fetcher) for name in recipe.trained_corpora}
    sized = recipe_from(with_new_defaults(document, recipe, sizes))
    model = recipe.model.model_copy(update={"scratch": sized.model.scratch, "adapter": sized.model.adapter})
    return recipe.model_copy(update={"model": model, "phases": sized.phases, "decoding": sized.decoding})


def _training_bytes(recipe: Recipe, name: str, fetcher: Fetcher) -> int:
    """Returns about how much text a corpus gives to training, on both sides. It stops reading once that is large."""
    corpus = recipe.corpora[name]
    most_rows = corpus.top or corpus.limit
    if most_rows and whole_downloads(corpus):
        return most_rows * _USUAL_PAIR_BYTES
    # With a limit, a remote file is streamed and not downloaded whole. No corpus that is small has so many rows.
    start = corpus.model_copy(update={"limit": min(most_rows or LARGE_CORPUS_BYTES, LARGE_CORPUS_BYTES)})
    size = rows = 0
    with errors_under(f"corpora.{name}"):
        for batch in PairReader(start, fetcher, recipe.stored_languages(corpus)).batches():
            size += len("".join(batch.sources + batch.targets).encode())
            rows += len(batch.lines)
            if size >= 2 * LARGE_CORPUS_BYTES:
                return size
    held_out = sum(holdout_count(each, rows) for each in corpus.holdout.sizes)
    return max(1, size * (rows - held_out) // rows)
