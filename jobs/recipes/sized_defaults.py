"""The defaults of a new translation recipe that depend on how much text it has. docs/performance.md has the trials.

They are filled in once, at `submit`. The schema's own defaults are those for a large corpus, and a stored recipe that
lacks a newer key gets those, so it trains as it always did.
"""

from collections.abc import Mapping
from typing import Any

from lrmt.jobs.recipes.models import Scratch
from lrmt.jobs.recipes.phases import Phase, with_default_sizes
from lrmt.jobs.recipes.schema import Recipe

# Sizes are of UTF-8 text on both sides. This one is about 25,000 short pairs.
LARGE_CORPUS_BYTES = 3_000_000
_BYTES_PER_PIECE = 350
_FEWEST_PIECES = 1000
_SMALL_SHAPE = {"width": 128, "dropout": 0.1}
_SMALL_MUON_RATE = 6e-3
_SMALL_AUGMENTATION = {"invented_words": 0.1, "joined_pairs": 0.3}
_SMALL_BATCH_TOKENS = 1600
# A phase reads about this much text, but its corpus at least and at most so many times.
_BYTES_TO_READ = 18_000_000
_EPOCHS = (12, 40)
_DEV_CHECKS = 8
_BYTES_PER_TOKEN = 2.8


def with_sized_defaults(document: Mapping[str, Any], recipe: Recipe, sizes: Mapping[str, int]) -> dict[str, Any]:
    """Returns the document with the defaults added. It must be sound, and `recipe` must be what it gave.

    `sizes` has the bytes of each corpus that is trained on. It is needed only for a model from scratch.
    """
    filled = dict(document)
    filled["decoding"] = {"length_reward": "auto", "no_repeat": "auto"} | (document.get("decoding") or {})
    if not recipe.model.scratch or sum(sizes.values()) >= LARGE_CORPUS_BYTES:
        return filled
    filled["model"] = document["model"] | {"scratch": _small_shape(document["model"]["scratch"], sum(sizes.values()))}
    written = zip(document["phases"], recipe.phases, strict=True)
    filled["phases"] = [_small_phase(given, recipe, phase, sizes) for given, phase in written]
    return filled


def _small_shape(given: Any, size: int) -> dict[str, Any]:
    pieces = min(Scratch().pieces, max(_FEWEST_PIECES, int(round(size / _BYTES_PER_PIECE, -2))))
    shape = _SMALL_SHAPE | {"pieces": pieces} | (given if isinstance(given, dict) else {})
    return {"feed_forward": 4 * int(shape["width"])} | shape


def _small_phase(given: dict[str, Any], recipe: Recipe, phase: Phase, sizes: Mapping[str, int]) -> dict[str, Any]:
    epoch_bytes = sum(sizes[name] * len(directions) for name, directions, _ in recipe.streams(phase))
    fewest, most = _EPOCHS
    epochs = min(most, max(fewest, round(_BYTES_TO_READ / epoch_bytes)))
    batch_tokens = max(_SMALL_BATCH_TOKENS, recipe.least_batch_tokens(phase))
    filled = with_default_sizes(given, epochs=epochs, batch_tokens=batch_tokens)
    if isinstance(augment := given.get("augment", {}), dict):  # Any other value turns it off.
        filled["augment"] = _SMALL_AUGMENTATION | augment
    if phase.optimizer == "muon":
        filled = {"learning_rate": _SMALL_MUON_RATE} | filled
    return filled
