"""Runs that build on other runs."""

import logging
from pathlib import Path

from lrmt.api.context import database, find_run, transaction
from lrmt.db.models import State
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.core.reporting import Reporter
from lrmt.jobs.recipes.models import Parent
from lrmt.jobs.recipes.schema import RUN_PREFIX, Recipe
from lrmt.jobs.recipes.validation import parse_recipe
from lrmt.jobs.steps.base_check import checksum_of
from lrmt.jobs.steps.checkpoint_choice import best_checkpoint, phase_for, warnings_for
from lrmt.jobs.steps.contract import StepSpec
from lrmt.jobs.steps.registry import TRAIN_PHASE
from lrmt.scheduler.lost_splits import restore_ancestors_data
from lrmt.scheduler.settings import Settings

logger = logging.getLogger(__name__)


def with_parent(recipe: Recipe) -> Recipe:
    """Pin `model.base: run:ID` to the checkpoint that that run uses for this recipe's direction."""
    base, parent, settings = recipe.model.base, None, Settings.from_environment()
    if base and base.startswith(RUN_PREFIX):
        with transaction() as session:
            run = find_run(session, base.removeprefix(RUN_PREFIX))
            phases = [step for step in run.steps if step.kind == TRAIN_PHASE.name]
            if not phases or phases[-1].state != State.SUCCEEDED:
                raise InputError(f"model.base: {run.id} has not finished training a model")
            if run.recipe["task"] != recipe.task:
                raise InputError(f"model.base: {run.id} is a {run.recipe['task']} run")
        earlier = StepSpec(parse_recipe(run.recipe), Path(run.folder), settings.cache)
        checkpoint = _checkpoint_to_build_on(earlier, recipe)
        parent = Parent(
            run=run.id, model=earlier.recipe.model, checkpoint=str(checkpoint), checksum=checksum_of(checkpoint)
        )
        base = RUN_PREFIX + run.id
    model = recipe.model.model_copy(update={"base": base, "parent": parent})
    if parent or model.is_local_folder:
        restore_ancestors_data(model, database(settings), settings, Reporter())
    return recipe.model_copy(update={"model": model})


def _checkpoint_to_build_on(earlier: StepSpec, recipe: Recipe) -> Path:
    """Directions are matched by their languages, since the two recipes may have their columns in different orders."""
    learned = {each.name: each for each in earlier.recipe.trained_directions}
    shared = [learned[each.name] for each in recipe.trained_directions if each.name in learned]
    direction = (shared or list(learned.values()))[0]
    phase = phase_for(earlier, [each.name for each in earlier.recipe.phases], direction)
    checkpoint, notes = best_checkpoint(earlier, phase)
    for note in notes + warnings_for(earlier, phase):
        logger.warning("%s: %s", earlier.folder.name, note)
    assert checkpoint
    return checkpoint
