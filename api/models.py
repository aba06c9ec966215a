"""Using a trained model. These import torch, when called."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lrmt.api.context import find_run, transaction
from lrmt.api.deletion import reading_runs
from lrmt.api.on_the_card import CardTranslator
from lrmt.db.models import Run, State
from lrmt.jobs.core.errors import InputError, suggest
from lrmt.jobs.core.names import BASELINE
from lrmt.jobs.documents.translated import TranslateLines, Translating
from lrmt.jobs.steps.registry import PREPARE, TRAIN_PHASE
from lrmt.jobs.tasks import SPEECH, TRANSLATION, task_for
from lrmt.jobs.tasks.protocol import Task
from lrmt.scheduler.settings import Settings

if TYPE_CHECKING:
    from lrmt.jobs.documents.lines import LineTranslator
    from lrmt.jobs.models.trained_model import TrainedModel, WantedDirection
    from lrmt.jobs.recipes.directions import Direction
    from lrmt.jobs.recipes.schema import Recipe

_ROWS_TO_FIND_KEYS_IN = 2000

logger = logging.getLogger(__name__)


def translator(
    run: str,
    backward: bool | None = None,
    keyboard: bool = False,
    source: str | None = None,
    target: str | None = None,
    glossary: str | Path | None = None,
    trim_vocabulary: bool = False,
) -> "LineTranslator":
    """Returns a function that translates a list of lines. It uses the card only while the queue leaves that free.

    `source` and `target` are languages, and choose among the run's directions. The default is its first. `glossary`
    is a table of terms to use. The function's method `with_sentences` takes the same list, and returns {source,
    translation, confidence, flags, sentences} for each line.
    """
    settings = Translating(keyboard, str(Path(glossary).absolute()) if glossary else None, trim_vocabulary)
    name, colon, named_model = run.partition(":")
    with reading_runs(name):
        model = trained_model(run, backward, source, target)
        _require_task(model, TRANSLATION)
        on_cpu = TRANSLATION.open_translator(model, settings, Settings.from_environment().cache)
    arguments = [f"{model.run}{colon}{named_model}", str(model.checkpoint), on_cpu.direction, settings]
    on_cpu.helper = CardTranslator(f"{__name__}:open_on_card", arguments, model.base.shape.layer_weights)
    return on_cpu


def open_on_card(run: str, checkpoint: str, direction: list[str], settings: list[Any]) -> TranslateLines:
    """Opens the same model as `translator` did, in the process that has borrowed the card."""
    model = trained_model(run, None, *direction)
    if str(model.checkpoint) != checkpoint:
        raise InputError(f"{run} has a newer model than the one that is in use")
    cache = Settings.from_environment().cache
    return TRANSLATION.open_translator(model, Translating(*settings), cache, on_card=True).unprotected


def transcribe(run: str, recordings: Sequence[str | Path]) -> Iterator[dict[str, str]]:
    """Yields {file, text} for each recording, using the CPU. One that cannot be read whole also has an `error`."""
    paths = list(map(Path, recordings))
    for path in paths:
        if not path.is_file():
            raise InputError(f"{path} is not a file")
    with reading_runs(run.partition(":")[0]):
        model = trained_model(run)
        _require_task(model, SPEECH)
        return SPEECH.transcribe(model, paths)


def trained_directions(run: str) -> list["Direction"]:
    """Returns the directions that `translator` can offer now."""
    with transaction() as session:
        found = find_run(session, run)
        recipe = _as_trained(found)
        has_a_model = bool(recipe.phases) or (not found.recipe["phases"] and _is_prepared(found))
    return recipe.trained_directions if has_a_model and task_for(recipe).inputs_are_text else []


@lru_cache(16)
def special_keys(run: str) -> dict[str, list[str]]:
    """Returns, by language, the letters of a run's own rows that an English keyboard lacks. `run` is a whole id."""
    from lrmt.jobs.data.prepared import open_prepared
    from lrmt.jobs.data.run_data import DATA_FOLDER
    from lrmt.jobs.languages.keys_to_type import keys_to_type
    from lrmt.jobs.recipes.validation import parse_recipe

    with transaction() as session:
        found = find_run(session, run)
    recipe = parse_recipe(found.recipe)
    text: dict[str, list[str]] = {code: [] for code in recipe.language_codes}
    with suppress(FileNotFoundError):  # A model whose rows are lost can still be tried.
        for name, corpus in open_prepared(Path(found.folder, DATA_FOLDER)).items():
            for part in corpus.parts.values():
                rows = list(islice(part.read(), _ROWS_TO_FIND_KEYS_IN))
                for column, language in enumerate(recipe.stored_languages(recipe.corpora[name])):
                    text[language] += [row[column] for row in rows]
    return {language: keys_to_type(sentences) for language, sentences in text.items()}


def trained_model(
    run: str, backward: bool | None = None, source: str | None = None, target: str | None = None
) -> "TrainedModel":
    """Returns the checkpoint that is best on dev for a direction, by default the run's first.

    Unless a direction is asked for, the model also serves the others for which it is the best and decodes alike.
    `run` may end in `:PHASE` or `:baseline`, to name another of the run's models.
    """
    from lrmt.jobs.models.search_options import options_for
    from lrmt.jobs.models.trained_model import TrainedModel, WantedDirection, pick_direction
    from lrmt.jobs.steps.checkpoint_choice import best_checkpoint, phase_for, warnings_for
    from lrmt.jobs.steps.contract import StepSpec

    name, _, named_model = run.partition(":")
    wanted = WantedDirection(backward, source, target)
    with transaction() as session:
        found = find_run(session, name)
        recipe = _as_trained(found)
    if named_model == BASELINE or not (named_model or found.recipe["phases"]):
        return _baseline_model(found, wanted)
    if not recipe.phases and not named_model:
        raise InputError(f"{found.id} has not finished training a model")
    spec = StepSpec(recipe, Path(found.folder), Settings.from_environment().cache)
    finished = [phase.name for phase in recipe.phases]
    if named_model and named_model not in finished:
        hint = suggest(named_model, [BASELINE, *finished])
        raise InputError(f"{found.id} has no finished phase '{named_model}'. {hint}")
    direction = pick_direction(found.id, recipe, wanted)
    phase = named_model or phase_for(spec, finished, direction)
    checkpoint, notes = best_checkpoint(spec, phase)
    notes += warnings_for(spec, phase)
    if len(recipe.phases) < len(found.recipe["phases"]) and not named_model:
        notes.append(f"its last phase has not finished, so this is the model after {phase}.")
    for note in notes:
        logger.warning("%s: %s", found.id, note)
    assert checkpoint
    chosen_for = [direction]
    if wanted == WantedDirection() and not named_model:
        chosen_for = [
            each
            for each in recipe.trained_directions
            if phase_for(spec, finished, each) == phase
            and options_for(recipe, checkpoint, each) == options_for(recipe, checkpoint, direction)
        ]
    return TrainedModel(found.id, spec.recipe, spec.base(), checkpoint, tuple(chosen_for))


def _baseline_model(run: Run, wanted: "WantedDirection") -> "TrainedModel":
    """Returns the model that the run's scores call its baseline, which decodes as it did when it was scored."""
    from lrmt.jobs.models.search_options import SearchOptions, options_for
    from lrmt.jobs.models.trained_model import TrainedModel, pick_direction
    from lrmt.jobs.recipes.schema import Baseline
    from lrmt.jobs.recipes.validation import parse_recipe
    from lrmt.jobs.steps.checkpoint_choice import best_checkpoint
    from lrmt.jobs.steps.contract import StepSpec

    recipe = parse_recipe(run.recipe)
    spec = StepSpec(recipe, Path(run.folder), Settings.from_environment().cache)
    direction = pick_direction(run.id, recipe, wanted)
    if recipe.baseline is Baseline.COPIED_SOURCE:
        raise InputError(f"{run.id} is from scratch, so its baseline is no model, but the source as it stands")
    is_trained_head = recipe.baseline is Baseline.TRAINED_HEAD
    if not _is_prepared(run) or (is_trained_head and not spec.phase_summary(BASELINE).exists()):
        raise InputError(f"{run.id} has no baseline yet")
    if is_trained_head and (head := best_checkpoint(spec, BASELINE).path):
        return TrainedModel(run.id, recipe, spec.base(), head, (direction,))
    options = options_for(recipe, None, direction)
    for score in spec.saved_scores():
        if (score["model"], score["direction"]) == (BASELINE, direction.name):
            options = SearchOptions(*(score["details"].get(name, 0) for name in SearchOptions._fields))
    return TrainedModel(run.id, recipe, spec.base(), spec.text_folder, (direction,), options)


def _is_prepared(run: Run) -> bool:
    return any(step.kind == PREPARE.name and step.state == State.SUCCEEDED for step in run.steps)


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
