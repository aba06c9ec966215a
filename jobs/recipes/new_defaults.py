"""The defaults of a new translation recipe, most of which follow its size. docs/performance.md has the trials.

They are filled in once, at `submit`. The schema's own defaults are those for a large corpus, and a stored recipe that
lacks a newer key gets those, so it trains as it always did.
"""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

from lrmt.jobs.recipes.models import Scratch
from lrmt.jobs.recipes.phases import Phase, with_default_sizes
from lrmt.jobs.recipes.schema import Recipe

# Sizes are of UTF-8 text on both sides. This one is about 15,000 pairs of ten words a side.
LARGE_CORPUS_BYTES = 1_800_000
# So narrow a model does not learn its corpus by heart, and more dropout only slows it.
_SMALL_SHAPE = {"width": 128, "feed_forward": 512, "dropout": 0.1}
_BYTES_PER_PIECE = 250
_FEWEST_PIECES = 1000
_SMALL_MUON_RATE = 3e-3
_SMALL_BATCH_TOKENS = 1600
_SMALL_AUGMENTATION = {"invented_words": 0.1, "joined_pairs": 0.3}
# A phase reads about this much text, within bounds on how often it may read its corpus.
_BYTES_TO_READ = 19_000_000
_FEWEST_EPOCHS = 10
_MOST_EPOCHS = 40
_DEV_CHECKS = 8
_USUAL_BYTES_PER_TOKEN = 2.8
_DECODING = {"quantization": "int8", "length_reward": "auto", "no_repeat": "auto"}
_LORA_RATE = 1e-3
# A teacher's translations are more regular than people's, so a student needs less dropout and no search.
_STUDENT_SHAPE = {"dropout": 0.1}
_STUDENT_DECODING = {"beams": 1}


def with_new_defaults(document: Mapping[str, Any], recipe: Recipe, sizes: Mapping[str, int]) -> dict[str, Any]:
    """Returns the document with the defaults added. It must be sound, and `recipe` must be what it gave.

    `sizes` has the bytes of each corpus that is trained on. It is needed only for a model from scratch.
    """
    filled = dict(document)
    filled["decoding"] = _DECODING | document.get("decoding", {})
    if recipe.model.lora:
        return _with_lora_defaults(filled)
    if not recipe.model.scratch:
        return filled
    if recipe.model.teacher:
        filled["model"] = document["model"] | {"scratch": _STUDENT_SHAPE | _given_shape(document)}
        filled["decoding"] = _STUDENT_DECODING | filled["decoding"]

    # Generated pairs lengthen an epoch, but only real ones say how much there is to learn.
    by_languages: Counter[frozenset[str]] = Counter()
    for name, size in sizes.items():
        if not recipe.corpora[name].language or recipe.corpora[name].translated_by:
            by_languages[recipe.languages_of(name).codes] += size
    if by_languages.total() < LARGE_CORPUS_BYTES:
        shape = _small_shape(_given_shape(filled), by_languages.total())
        filled["model"] = document["model"] | {"scratch": shape}
    if max(by_languages.values()) < LARGE_CORPUS_BYTES:
        written = zip(document["phases"], recipe.phases, strict=True)
        filled["phases"] = [_small_phase(given, recipe, phase, sizes) for given, phase in written]
    return filled


def _with_lora_defaults(document: dict[str, Any]) -> dict[str, Any]:
    given = document["model"].get("adapter")
    adapter = {"targets": "all-linear"} | (given if isinstance(given, dict) else {})
    phases = [{"learning_rate": _LORA_RATE} | phase for phase in document["phases"]]
    return document | {"model": document["model"] | {"adapter": adapter}, "phases": phases}


def _given_shape(document: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the keys of `model.scratch`, which may be a bare `true`."""
    given = document["model"]["scratch"]
    return given if isinstance(given, dict) else {}


def _small_shape(chosen: dict[str, Any], size: int) -> dict[str, Any]:
    pieces = min(Scratch().pieces, max(_FEWEST_PIECES, int(round(size / _BYTES_PER_PIECE, -2))))
    if "width" in chosen:
        return {"pieces": pieces} | chosen
    return {"pieces": pieces} | _SMALL_SHAPE | chosen


def _small_phase(given: dict[str, Any], recipe: Recipe, phase: Phase, sizes: Mapping[str, int]) -> dict[str, Any]:
    """`given` is the phase as it was written, and `phase` is the same with the defaults for a large corpus."""
    epoch_bytes = sum(sizes[name] * len(directions) for name, directions, _ in recipe.streams(phase))
    batch_tokens = max(_SMALL_BATCH_TOKENS, recipe.least_batch_tokens(phase))
    filled = with_default_sizes(given, epochs=_usual_epochs(epoch_bytes), batch_tokens=batch_tokens)
    if isinstance(augment := given.get("augment", {}), dict):  # Any other value turns it off.
        filled["augment"] = _SMALL_AUGMENTATION | augment
    if phase.optimizer == "muon":
        filled.setdefault("learning_rate", _SMALL_MUON_RATE)

    # A check after each of many short epochs would take too long. Patience counts checks, so it keeps them.
    epochs, tokens = (float(filled.get(key) or 0) for key in ("epochs", "batch_tokens"))
    if epochs > _DEV_CHECKS and tokens and not phase.patience:
        steps = epochs * epoch_bytes / _USUAL_BYTES_PER_TOKEN / tokens
        filled.setdefault("checkpoint_every", math.ceil(steps / _DEV_CHECKS))
    return filled


def _usual_epochs(epoch_bytes: int) -> int:
    return min(_MOST_EPOCHS, max(_FEWEST_EPOCHS, round(_BYTES_TO_READ / epoch_bytes)))
