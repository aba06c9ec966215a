"""Runs that build on other runs."""

import logging
from pathlib import Path

from lrmt.api.context import database, find_run, transaction
from lrmt.db.models import Run, State
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.core.names import BASELINE
from lrmt.jobs.core.reporting import Reporter
from lrmt.jobs.data.validation import errors_under
from lrmt.jobs.recipes.corpora import Corpus
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.recipes.models import RUN_PREFIX, Model, Parent
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.recipes.validation import parse_recipe
from lrmt.jobs.steps.base_check import checksum_of
from lrmt.jobs.steps.checkpoint_choice import best_checkpoint, phase_for, warnings_for
from lrmt.jobs.steps.contract import StepSpec
from lrmt.jobs.steps.registry import TRAIN_PHASE
from lrmt.scheduler.lost_splits import restore_ancestors_data
from lrmt.scheduler.settings import Settings

logger = logging.getLogger(__name__)


def with_parent(recipe: Recipe) -> Recipe:
    """Pins each `run:ID`, as a base, a teacher or a corpus's `translated_by`, to the checkpoint that that run uses."""
    settings = Settings.from_environment()
    base, parent = recipe.model.base, None
    if base and base.startswith(RUN_PREFIX):
        with errors_under("model.base"):
            earlier = finished_run(base, recipe.task)
        # Directions are matched by their languages, since the two recipes may have their columns in different orders.
        learned = earlier.recipe.trained_directions
        shared = [each for each in recipe.trained_directions if each in learned]
        parent = _pinned(earlier, _direction_to_build_on(earlier, shared or learned))
        base = RUN_PREFIX + parent.run
    model = recipe.model.model_copy(update={"base": base, "parent": parent})
    if parent or model.is_local_folder:
        restore_ancestors_data(model, database(settings), settings, Reporter())
    corpora = {name: _with_translator(recipe, name) for name in recipe.corpora}
    teacher: dict[str, object] = {"teacher": None, "translator": None}
    if model.teacher:
        taught = corpora[next(filter(recipe.is_taught, recipe.corpora))]
        teacher = {"teacher": taught.translated_by, "translator": taught.translator}
    return recipe.model_copy(update={"model": model.model_copy(update=teacher), "corpora": corpora})


def _with_translator(recipe: Recipe, name: str) -> Corpus:
    corpus = recipe.corpora[name]
    if not corpus.translated_by:
        return corpus.model_copy(update={"translator": None})
    key = "model.teacher" if corpus.translated_by == recipe.model.teacher else f"corpora.{name}.translated_by"
    with errors_under(key):
        earlier = translating_run(corpus.translated_by, recipe.task)
    direction = recipe.generation_direction(name)
    if direction not in earlier.recipe.trained_directions:
        raise InputError(f"{key}: {earlier.folder.name} was not trained for {direction.name}")
    translator = _pinned(earlier, direction).model_copy(update={"decoding": earlier.recipe.decoding})
    settings = Settings.from_environment()
    restore_ancestors_data(
        Model(base=corpus.translated_by, parent=translator), database(settings), settings, Reporter()
    )
    return corpus.model_copy(update={"translated_by": RUN_PREFIX + translator.run, "translator": translator})


def finished_run(name: str, task: str) -> StepSpec:
    """Returns the run that `name` stands for, or raises InputError unless it has trained a model for this task."""
    with transaction() as session:
        run = find_run(session, name.removeprefix(RUN_PREFIX))
        phases = [step for step in run.steps if step.kind == TRAIN_PHASE.name]
        if not phases:
            raise InputError(f"{run.id} trains no model")
        if phases[-1].state != State.SUCCEEDED:
            raise InputError(f"{run.id} has not finished training a model")
        if run.recipe["task"] != task:
            raise InputError(f"{run.id} is a {run.recipe['task']} run")
    return _spec_of(run)


def translating_run(name: str, task: str) -> StepSpec:
    """Is as `finished_run`, but also takes a run that only scores its base model, once it has fetched that."""
    with transaction() as session:
        run = find_run(session, name.removeprefix(RUN_PREFIX))
        only_scores = not (run.recipe["phases"] or run.evaluation) and run.recipe["task"] == task
        if only_scores and run.steps[0].state != State.SUCCEEDED:
            raise InputError(f"{run.id} has not yet prepared its base model")
    return _spec_of(run) if only_scores else finished_run(run.id, task)


def _spec_of(run: Run) -> StepSpec:
    return StepSpec(parse_recipe(run.recipe), Path(run.folder), Settings.from_environment().cache)


def warn_of_what_is_not_inherited(recipe: Recipe) -> None:
    """A recipe with `base: run:ID` takes only that run's weights, which users may not expect."""
    assert recipe.model.parent
    run = recipe.model.parent.run
    earlier = finished_run(run, recipe.task).recipe
    changes = [
        f"does not train {each.name}" for each in earlier.trained_directions if each not in recipe.trained_directions
    ]
    if bool(earlier.model.adapter) != bool(recipe.model.adapter):
        changes.append("trains only an adapter" if recipe.model.adapter else "trains all the weights")
    if tests := _test_sets_of(earlier) - _test_sets_of(recipe):
        changes.append(f"has no test set {' or '.join(sorted(tests))}")
    if changes:
        message = "Warning: unlike %s, this run %s. `lrmt-jobs continue %s` would keep all of that run's settings."
        logger.warning(message, run, ", and ".join(changes), run)


def _test_sets_of(recipe: Recipe) -> set[str]:
    return {name for name, corpus in recipe.corpora.items() if corpus.role == "test" or corpus.holdout.test}


def _direction_to_build_on(earlier: StepSpec, directions: list[Direction]) -> Direction:
    """Returns the first direction for which the run uses a trained model, so that its training is not thrown away."""
    names = [each.name for each in earlier.recipe.phases]
    models = {direction: phase_for(earlier, names, direction) for direction in directions}
    chosen = next((direction for direction, model in models.items() if model != BASELINE), directions[0])
    for direction, model in models.items():
        if model != models[chosen]:
            message = "Warning: %s uses its model '%s' for %s. This run starts from '%s', which is also its baseline."
            logger.warning(message, earlier.folder.name, model, direction.name, models[chosen])
    return chosen


def _pinned(earlier: StepSpec, direction: Direction) -> Parent:
    """Describes the checkpoint that a run uses for a direction."""
    if not earlier.recipe.phases:
        rules = str(earlier.text_folder)
        return Parent(run=earlier.folder.name, model=earlier.recipe.model, checkpoint=rules, is_base_model=True)
    phase = phase_for(earlier, [each.name for each in earlier.recipe.phases], direction)
    checkpoint, notes = best_checkpoint(earlier, phase)
    for note in notes + warnings_for(earlier, phase):
        logger.warning("%s: %s", earlier.folder.name, note)
    assert checkpoint
    return Parent(
        run=earlier.folder.name,
        model=earlier.recipe.model,
        checkpoint=str(checkpoint),
        checksum=checksum_of(checkpoint),
    )
