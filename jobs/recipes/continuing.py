"""The recipe of a run that goes on from a finished one.

It reads the rows that the earlier run stored, and not the user's files, which may have changed or gone since.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.recipes.licences import first_model
from lrmt.jobs.recipes.models import RUN_PREFIX
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.recipes.stored_corpora import StoredCorpora, StoredRows

_INHERITED_MODEL_KEYS = {"quantization", "adapter", "max_tokens", "add_characters"}
# The earlier run ended at a learning rate near zero. Going back to its peak would undo much of what it settled.
_SHARE_OF_THE_RATE = 0.5
_FEWEST_EPOCHS_WITH_NEW_DATA = 3
_SHARE_OF_THE_EPOCHS = 0.25  # A model that needed many epochs for its first rows needs many for new ones.
# A few corrections would be lost among the old rows, so shares go by the square root of size.
_TEMPERATURE_WITH_NEW_DATA = 2.0
# Corrections seldom raise the dev score. Without this, a loss within chance would throw them all away.
_LEAST_TOLERANCE = 1.0
_CHANCE_IN_ONE_ROW = 25.0  # Chance moves a score by up to about this much, over the square root of its rows.
_ONLY_AT_THE_END = 10**9


class Addition(NamedTuple):
    """A file that the user adds, with the settings that read it."""

    name: str
    settings: dict[str, Any]
    pairs: int


def continuation(
    run: str,
    recipe: Recipe,
    stored: Mapping[str, Mapping[str, StoredRows]],
    dev_corpora: Collection[str],
    additions: Sequence[Addition],
    epochs: float | None,
) -> dict[str, Any]:
    """Returns the new recipe's document.

    `stored` has the earlier run's rows by corpus and part, and `dev_corpora` names those that measured its last phase.
    """
    corpora = StoredCorpora(recipe, stored)
    corpora.keep_held_out([name for name in recipe.corpora if "test" in stored[name]], dev_corpora)
    weights = _replayed(recipe)
    own_directions = _own_directions(recipe, weights)
    mix = {
        corpora.keep(name, "train"): {"weight": weight, "directions": own_directions.get(name)}
        for name, weight in weights.items()
    }
    for name in recipe.trained_corpora:
        if recipe.corpora[name].role == "lexicon" and name not in weights:
            corpora.keep(name, "train")

    lead = next(iter(weights))
    for addition in additions:
        share = min(1.0, math.sqrt(addition.pairs / stored[lead]["train"].pairs))
        name = corpora.add(addition.name, addition.settings | {"corrects": True})
        mix[name] = {"weight": weights[lead] * share}

    document = recipe.model_dump(mode="json", exclude={"model", "corpora", "phases"})
    if first_model(recipe.model).scratch:
        document["training"]["softmax"] = "exact"
    model = recipe.model.model_dump(mode="json", include=_INHERITED_MODEL_KEYS) | {"base": RUN_PREFIX + run}
    dev_rows = min((stored[name]["dev"].pairs for name in dev_corpora), default=0)
    phase = _phase(recipe, mix, bool(additions), dev_rows, epochs)
    if phase["batch_tokens"]:  # Each corpus that is trained on needs room for its longest pair.
        trained = [each for each in corpora.settings.values() if each.get("role") not in ("dev", "test")]
        phase["batch_tokens"] = max(phase["batch_tokens"], 2 * recipe.model.max_tokens * len(trained))
    return document | {"model": model, "corpora": corpora.settings, "phases": [phase]}


def without_corpora(document: dict[str, Any], names: Collection[str]) -> dict[str, Any]:
    """Takes some corpora out of a document from `continuation`."""
    (phase,) = document["phases"]
    kept = [name for name in phase["corpus"] if name not in names]
    mix = {name: phase["corpus"][name] for name in kept} if isinstance(phase["corpus"], dict) else kept
    corpora = {name: corpus for name, corpus in document["corpora"].items() if name not in names}
    return document | {"corpora": corpora, "phases": [phase | {"corpus": mix}]}


def _replayed(recipe: Recipe) -> dict[str, float]:
    """Returns the last phase's corpora with their weights, and those of earlier phases for any direction it lacks."""
    weights: dict[str, float] = {}
    for phase in reversed(recipe.phases):
        covered = {recipe.languages_of(name).codes for name in weights}
        for name, share in phase.mix.items():
            if recipe.languages_of(name).codes not in covered:
                weights[name] = min(share.weight, max(weights.values(), default=math.inf))
    return weights


def _own_directions(recipe: Recipe, replayed: Collection[str]) -> dict[str, list[str]]:
    """Returns the directions of the corpora that the last phase trained in fewer than it trained others.

    A machine-made corpus, for instance, is often read but never written.
    """
    last = recipe.phases[-1]
    of_phase = recipe.directions(last)
    narrowed = {}
    for name, directions, _ in recipe.streams(last):
        languages = recipe.languages_of(name)
        if name in replayed and len(directions) < len(languages.among(of_phase)):
            narrowed[name] = [direction.name for direction in directions]
    return narrowed


def _phase(
    recipe: Recipe, mix: dict[str, Any], has_new_data: bool, dev_rows: int, epochs: float | None
) -> dict[str, Any]:
    last = recipe.phases[-1]
    phase = last.model_dump(mode="json") | {
        "corpus": mix if isinstance(last.corpus, dict) else list(mix),
        "directions": [direction.name for direction in recipe.trained_directions],
        "tolerance": 0.0,
    }
    if not recipe.model.parent:
        phase["learning_rate"] = last.learning_rate * _SHARE_OF_THE_RATE
    if has_new_data:
        # An early checkpoint might win on dev before it has learned the new rows, so only the last one is measured.
        phase |= {"checkpoint_every": _ONLY_AT_THE_END, "patience": None, "average": 1}
        phase["tolerance"] = (
            round(max(_LEAST_TOLERANCE, _CHANCE_IN_ONE_ROW / math.sqrt(dev_rows)), 1) if dev_rows else 0
        )
        if not last.tolerance:  # Otherwise the last phase added data too, and has the right length already.
            usual_epochs = max(_FEWEST_EPOCHS_WITH_NEW_DATA, _SHARE_OF_THE_EPOCHS * (last.epochs or 0))
            phase |= {"steps": None, "epochs": usual_epochs}
        if not isinstance(last.corpus, dict):
            phase["temperature"] = max(last.temperature, _TEMPERATURE_WITH_NEW_DATA)
        if last.warmup >= 1:
            phase["warmup"] = 0.05
    elif last.checkpoint_every == _ONLY_AT_THE_END:
        phase["checkpoint_every"] = "epoch"
    if epochs is not None:
        if not 0 < epochs < math.inf:
            raise InputError("--epochs: give a number above 0")
        phase |= {"steps": None, "epochs": epochs}
    return phase
