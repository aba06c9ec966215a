"""A run's model, as it is used after training."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.languages.codes import related_subtags
from lrmt.jobs.models.base_model import BaseModel
from lrmt.jobs.models.search_options import SearchOptions, options_for
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.recipes.schema import Memory, Recipe, Training


class WantedDirection(NamedTuple):
    """What a user has said of the direction to use. What is None has not been said."""

    backward: bool | None = None
    source: str | None = None
    target: str | None = None


def pick_direction(run: str, recipe: Recipe, wanted: WantedDirection) -> Direction:
    """Returns the run's first direction that fits."""
    fitting = fitting_directions(run, recipe, wanted)
    # Writing the wrong language is mere inconvenience, but reading a text as the wrong language gives nonsense.
    if any(wanted) and not wanted.source and len({direction.source for direction in fitting}) > 1:
        raise InputError(f"that could be {_names(fitting)}; say which language the text is in with --from")
    return fitting[0]


def fitting_directions(run: str, recipe: Recipe, wanted: WantedDirection) -> list[Direction]:
    """Returns the run's directions that fit, of which there must be one. A language may lack its script, as `twi`."""

    def fits(code: str, given: str | None) -> bool:
        if given in recipe.language_codes:
            return code == given
        return given is None or given.lower() in (code.lower(), *related_subtags(code))

    trained = recipe.trained_directions
    fitting = [
        direction
        for direction in trained
        if fits(direction.source, wanted.source)
        and fits(direction.target, wanted.target)
        and wanted.backward in (None, recipe.is_backward(direction))
    ]
    if not fitting:
        raise InputError(f"{run} was trained for {_names(trained)} only")
    return fitting


def _names(directions: Sequence[Direction]) -> str:
    return ", ".join(direction.name for direction in directions)


@dataclass(frozen=True)
class TrainedModel:
    """One checkpoint of a run. The checkpoint carries the orthography rules and any tokenizer that the run made."""

    run: str
    recipe: Recipe
    base: BaseModel
    checkpoint: Path
    # The directions that it is used for. By default, they are all that the run has trained.
    chosen_for: tuple[Direction, ...] = ()
    # This is set if it stands for the run's untouched base model. `checkpoint` then holds only the run's rules.
    baseline_options: SearchOptions | None = None

    @property
    def trained_weights(self) -> Path | None:
        """The checkpoint whose weights are loaded, or None for the base model."""
        return self.checkpoint if self.baseline_options is None else None

    @property
    def directions(self) -> list[Direction]:
        """The directions for which this checkpoint stands for the run."""
        return list(self.chosen_for) or self.run_directions

    @property
    def run_directions(self) -> list[Direction]:
        """All the directions that the run has trained."""
        return self.recipe.trained_directions

    def search_options(self, direction: Direction) -> SearchOptions:
        """Returns the options with which the checkpoint was scored in this direction."""
        if self.baseline_options is not None:
            return self.baseline_options
        return options_for(self.recipe, self.checkpoint, direction)

    @property
    def recipe_for_cpu(self) -> Recipe:
        """The recipe without its memory limit and half precision, which were chosen for the card."""
        training = self.recipe.training if self.recipe.training.precision == "fp32" else Training()
        return self.recipe.model_copy(update={"memory": Memory(), "training": training})
