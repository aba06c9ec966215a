"""The settings of beam search that are chosen on dev, and the file in which a phase keeps them."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from lrmt.jobs.core import files
from lrmt.jobs.recipes.decoding import Decoding
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.recipes.schema import Recipe

_FILE = "search.json"


class SearchOptions(NamedTuple):
    """Both change the logits before the softmax, which transformers and CTranslate2 can do too."""

    length_reward: float = 0.0  # This is subtracted from the end token's logit, which makes outputs longer.
    no_repeat: int = 0  # An output never has the same run of this many tokens twice. Zero allows any.


PLAIN_SEARCH = SearchOptions()


def fixed_options(decoding: Decoding) -> SearchOptions:
    """Returns the options that a recipe gives as numbers. One that is left to dev is off."""
    return SearchOptions(
        0.0 if decoding.length_reward == "auto" else decoding.length_reward,
        0 if decoding.no_repeat == "auto" else decoding.no_repeat,
    )


def save_options(by_direction: Mapping[Direction, SearchOptions], phase_folder: Path) -> None:
    files.write_json(phase_folder / _FILE, {each.name: options._asdict() for each, options in by_direction.items()})


def options_for(recipe: Recipe, checkpoint: Path | None, direction: Direction) -> SearchOptions:
    """Returns the options with which a run decodes with a checkpoint, or with None its base model.

    A base model that is an earlier run keeps that run's options. Without them it would be too weak a baseline.
    """
    if checkpoint is None and recipe.model.parent:
        checkpoint = Path(recipe.model.parent.checkpoint)
    path = checkpoint.with_name(_FILE) if checkpoint else None
    saved = files.read_json(path).get(direction.name) if path and path.exists() else None
    return SearchOptions(**saved) if saved else fixed_options(recipe.decoding)
