"""Using a trained model. These import torch, when called."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lrmt.api.context import find_run, transaction
from lrmt.db.models import State
from lrmt.jobs.errors import InputError
from lrmt.scheduler.settings import Settings

if TYPE_CHECKING:
    from lrmt.jobs.recipes.schema import Direction
    from lrmt.jobs.trained_model import TrainedModel
    from lrmt.jobs.translation.documents import LineTranslator

logger = logging.getLogger(__name__)


def translator(run: str, backward: bool | None = None, keyboard: bool = False) -> "LineTranslator":
    """Call the result with lines, for one translation each. It runs on the CPU, so it never disturbs training."""
    return trained_model(run).translator(backward, keyboard, Settings.from_environment().cache)


def transcribe(run: str, recordings: Sequence[str | Path]) -> Iterator[dict[str, str]]:
    """{file, text} for each recording, in order, on the CPU. One that cannot be read whole also has an `error`."""
    paths = list(map(Path, recordings))
    for path in paths:
        if not path.is_file():
            raise InputError(f"{path} is not a file")
    return trained_model(run).transcribe(paths)


def trained_directions(run: str) -> list["Direction"]:
    """Those that `translator` can offer now."""
    from lrmt.jobs.recipes.schema import Recipe

    with transaction() as session:
        found = find_run(session, run)
        is_trained = any(step.phase and step.state == State.SUCCEEDED for step in found.steps)
    recipe = Recipe.model_validate(found.recipe)
    return recipe.directions(*recipe.phases) if is_trained and recipe.task == "translation" else []


def trained_model(run: str) -> "TrainedModel":
    from lrmt.jobs.recipes.schema import BASELINE, Recipe
    from lrmt.jobs.steps.contract import StepSpec
    from lrmt.jobs.trained_model import TrainedModel

    with transaction() as session:
        found = find_run(session, run)
        finished = [step.phase for step in found.steps if step.phase and step.state == State.SUCCEEDED]
        finished = [phase for phase in finished if phase != BASELINE]
    if not finished:
        raise InputError(f"{found.id} has not finished training a model")
    spec = StepSpec(Recipe.model_validate(found.recipe), Path(found.folder), Settings.from_environment().cache)
    checkpoint, notes = spec.best_checkpoint(finished[-1])
    if finished[-1] != spec.recipe.phases[-1].name:
        notes.append(f"its last phase has not finished, so this is the model after {finished[-1]}.")
    for note in notes:
        logger.warning("%s: %s", found.id, note)
    assert checkpoint
    return TrainedModel(found.id, spec.recipe, spec.base(), checkpoint)
