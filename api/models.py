"""Using a trained model. These import torch, when called."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lrmt.api.context import find_run, transaction
from lrmt.api.deletion import reading_runs
from lrmt.db.models import Run, State
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.steps.registry import TRAIN_PHASE
from lrmt.jobs.tasks import SPEECH, TRANSLATION, task_for
from lrmt.jobs.tasks.protocol import Task
from lrmt.scheduler.settings import Settings

if TYPE_CHECKING:
    from lrmt.jobs.documents.lines import LineTranslator
    from lrmt.jobs.models.trained_model import TrainedModel
    from lrmt.jobs.recipes.directions import Direction
    from lrmt.jobs.recipes.schema import Recipe

logger = logging.getLogger(__name__)


def translator(
    run: str, backward: bool | None = None, keyboard: bool = False, source: str | None = None, target: str | None = None
) -> "LineTranslator":
    """Returns a function that translates a list of lines. It runs on the CPU, so it never disturbs training.

    `source` and `target` are languages, and choose among the run's directions. The default is its first. The
    function's method `with_sentences` takes the same list, and returns {source, translation, sentences} for each line.
    """
    with reading_runs(run):
        model = trained_model(run, backward, source, target)
        _require_task(model, TRANSLATION)
        return TRANSLATION.open_translator(model, model.directions[0], keyboard, Settings.from_environment().cache)


def transcribe(run: str, recordings: Sequence[str | Path]) -> Iterator[dict[str, str]]:
    """Yields {file, text} for each recording, using the CPU. One that cannot be read whole also has an `error`."""
    paths = list(map(Path, recordings))
    for path in paths:
        if not path.is_file():
            raise InputError(f"{path} is not a file")
    with reading_runs(run):
        model = trained_model(run)
        _require_task(model, SPEECH)
        return SPEECH.transcribe(model, paths)


def trained_directions(run: str) -> list["Direction"]:
    """Returns the directions that `translator` can offer now."""
    with transaction() as session:
        found = find_run(session, run)
        recipe = _as_trained(found)
    return recipe.trained_directions if task_for(recipe).inputs_are_text else []


def trained_model(
    run: str, backward: bool | None = None, source: str | None = None, target: str | None = None
) -> "TrainedModel":
    """Returns the checkpoint that is best on dev for a direction, by default the run's first.

    Unless a direction is asked for, the model also serves the others for which it is the best and decodes alike.
    """
    from lrmt.jobs.models.search_options import options_for
    from lrmt.jobs.models.trained_model import TrainedModel, WantedDirection, pick_direction
    from lrmt.jobs.steps.checkpoint_choice import best_checkpoint, phase_for, warnings_for
    from lrmt.jobs.steps.contract import StepSpec

    with transaction() as session:
        found = find_run(session, run)
        recipe = _as_trained(found)
    if not recipe.phases:
        raise InputError(f"{found.id} has not finished training a model")
    spec = StepSpec(recipe, Path(found.folder), Settings.from_environment().cache)
    finished = [phase.name for phase in recipe.phases]
    wanted = WantedDirection(backward, source, target)
    direction = pick_direction(found.id, recipe, wanted)
    phase = phase_for(spec, finished, direction)
    checkpoint, notes = best_checkpoint(spec, phase)
    notes += warnings_for(spec, phase)
    if len(recipe.phases) < len(found.recipe["phases"]):
        notes.append(f"its last phase has not finished, so this is the model after {phase}.")
    for note in notes:
        logger.warning("%s: %s", found.id, note)
    assert checkpoint
    chosen_for = [direction]
    if wanted == WantedDirection():
        chosen_for = [
            each
            for each in recipe.trained_directions
            if phase_for(spec, finished, each) == phase
            and options_for(recipe, checkpoint, each) == options_for(recipe, checkpoint, direction)
        ]
    return TrainedModel(found.id, spec.recipe, spec.base(), checkpoint, tuple(chosen_for))


def _require_task(model: "TrainedModel", wanted: Task) -> None:
    task = task_for(model.recipe)
    if task is not wanted:
        raise InputError(f"{model.run} is a {task.name} run; use `lrmt-jobs {task.command}`")


def _as_trained(run: Run) -> "Recipe":
    """Returns the run's recipe without the phases that have not finished."""
    from lrmt.jobs.recipes.validation import parse_recipe

    recipe = parse_recipe(run.recipe)
    finished = {step.phase for step in run.steps if step.kind == TRAIN_PHASE.name and step.state == State.SUCCEEDED}
    return recipe.model_copy(update={"phases": [phase for phase in recipe.phases if phase.name in finished]})
