"""Runs that build on other runs."""

from pathlib import Path

from lrmt.api.context import find_run, transaction
from lrmt.db.models import Run, State
from lrmt.jobs.corpus.lineage import LINEAGE_FILE, run_behind
from lrmt.jobs.corpus.run_data import TEXT_FOLDER
from lrmt.jobs.errors import InputError
from lrmt.jobs.recipes.models import Model, Parent
from lrmt.jobs.recipes.schema import RUN_PREFIX, Recipe
from lrmt.jobs.reporting import Reporter
from lrmt.jobs.steps.checkpoint_choice import best_checkpoint
from lrmt.jobs.steps.contract import StepSpec
from lrmt.scheduler.settings import Settings


def with_parent(recipe: Recipe) -> Recipe:
    """Pin `model.base: run:ID` to the best checkpoint of that run's last phase."""
    base, parent = recipe.model.base, None
    if base and base.startswith(RUN_PREFIX):
        with transaction() as session:
            run = find_run(session, base.removeprefix(RUN_PREFIX))
            phases = [step for step in run.steps if step.phase]
            if not phases or phases[-1].state != State.SUCCEEDED:
                raise InputError(f"model.base: {run.id} has not finished training a model")
            if run.recipe["task"] != recipe.task:
                raise InputError(f"model.base: {run.id} is a {run.recipe['task']} run")
        earlier = StepSpec(Recipe.model_validate(run.recipe), Path(run.folder), Settings.from_environment().cache)
        checkpoint = best_checkpoint(earlier, earlier.recipe.phases[-1].name).path
        parent = Parent(run=run.id, model=earlier.recipe.model, checkpoint=str(checkpoint))
        base = RUN_PREFIX + run.id
    model = recipe.model.model_copy(update={"base": base, "parent": parent})
    restore_ancestors_data(model)
    return recipe.model_copy(update={"model": model})


def restore_ancestors_data(model: Model) -> None:
    """The lineage of a run from before version 0.4 is read from its split, which may have gone with the cache."""
    settings = Settings.from_environment()
    folder = model.parent.folder if model.parent else None
    if model.base and Path(model.base).is_absolute():
        folder = run_behind(Path(model.base), settings.home / "runs")
    if folder is None or (folder / TEXT_FOLDER / LINEAGE_FILE).exists():
        return
    with transaction() as session:
        run = session.get(Run, folder.name)
    if run:
        recipe = Recipe.model_validate(run.recipe)
        restore_ancestors_data(recipe.model)
        StepSpec(recipe, Path(run.folder), settings.cache).corpora(Reporter())
