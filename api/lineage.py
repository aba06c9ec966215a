"""Runs that build on other runs."""

from lrmt.api.context import find_run, transaction
from lrmt.db.models import State
from lrmt.jobs.errors import InputError
from lrmt.jobs.recipes.models import Parent
from lrmt.jobs.recipes.schema import RUN_PREFIX, Recipe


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
            earlier, corpora = Recipe.model_validate(run.recipe), run.steps[0].facts["corpora"]
            parent = Parent(
                run=run.id,
                model=earlier.model,
                checkpoint=next(each.path for each in phases[-1].checkpoints if each.best),
                training_files=[corpora[name]["train"]["path"] for name in earlier.trained_corpora],
            )
        base = RUN_PREFIX + run.id
    return recipe.model_copy(update={"model": recipe.model.model_copy(update={"base": base, "parent": parent})})
