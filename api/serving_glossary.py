"""Choosing which of a server's directions its one glossary is for."""

from collections.abc import Mapping
from pathlib import Path

from lrmt.jobs.documents.glossary_file import OtherLanguagesError, read_glossary
from lrmt.jobs.languages.orthography import load_rules
from lrmt.jobs.models.trained_model import TrainedModel
from lrmt.jobs.recipes.directions import Direction

_UNDETERMINED = "und"


def directions_for_glossary(glossary: Path, models: Mapping[Direction, TrainedModel]) -> list[Direction]:
    """Returns the directions that the glossary's headings allow. Raises InputError if there are none.

    A glossary that does not name its target language would fit any direction, and put one language's words into
    another's sentences. It is taken to be for the first direction only.
    """
    chosen: list[Direction] = []
    misfits = []
    for direction, model in models.items():
        if misfit := _misfit(glossary, direction, model):
            misfits.append(misfit)
        elif not chosen or _misfit(glossary, Direction(direction.source, _UNDETERMINED), model):
            chosen.append(direction)
    if not chosen:
        raise misfits[0]
    return chosen


def _misfit(glossary: Path, direction: Direction, model: TrainedModel) -> OtherLanguagesError | None:
    rules = [load_rules(model.checkpoint, language) for language in direction]
    try:
        read_glossary(glossary, direction, model.recipe.language_codes, rules)
    except OtherLanguagesError as error:
        return error
    return None
