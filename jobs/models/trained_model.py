"""A run's model, as it is used after training."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.models.base_model import BaseModel
from lrmt.jobs.recipes.schema import Direction, Memory, Recipe, Training


def pick_direction(run: str, trained: Sequence[Direction], backward: bool | None) -> Direction:
    """Returns the direction that was asked for, or the first if `backward` is None."""
    for direction in trained:
        if backward is None or direction.swapped == backward:
            return direction
    raise InputError(f"{run} was trained for {trained[0].name} only")


@dataclass(frozen=True)
class TrainedModel:
    """One checkpoint of a run. The checkpoint carries the orthography rules and any tokenizer that the run made."""

    run: str
    recipe: Recipe
    base: BaseModel
    checkpoint: Path
    # The directions that it is used for. By default, they are all that the run has trained.
    chosen_for: tuple[Direction, ...] = ()

    @property
    def directions(self) -> list[Direction]:
        """The directions for which this checkpoint stands for the run."""
        return list(self.chosen_for) or self.run_directions

    @property
    def run_directions(self) -> list[Direction]:
        """All the directions that the run has trained."""
        return self.recipe.trained_directions

    @property
    def recipe_for_cpu(self) -> Recipe:
        """The recipe without its memory limit and half precision, which were chosen for the card."""
        training = self.recipe.training if self.recipe.training.precision == "fp32" else Training()
        return self.recipe.model_copy(update={"memory": Memory(), "training": training})
