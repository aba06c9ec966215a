"""The recipe of a small model that learns from a finished run's translations.

Like a continuation, it reads the rows that the earlier run stored, and not the user's files.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.recipes.models import RUN_PREFIX
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.recipes.stored_corpora import StoredCorpora, StoredRows
from lrmt.jobs.recipes.translation import SCRATCH_BATCH_TOKENS

_INHERITED_KEYS = {"languages", "seed", "orthography", "training", "memory", "scoring"}


class Text(NamedTuple):
    """A file of sentences for the teacher to translate, with the settings that read it."""

    name: str
    language: str
    settings: dict[str, Any]


def distillation(
    run: str,
    recipe: Recipe,
    stored: Mapping[str, Mapping[str, StoredRows]],
    dev_corpora: Collection[str],
    texts: Sequence[Text],
    directions: Sequence[Direction],
) -> dict[str, Any]:
    """Returns the document of a student that learns these of the teacher's directions.

    `stored` has the teacher's rows by corpus and part, and `dev_corpora` names those that are to measure the student.
    """
    relevant = [name for name in recipe.corpora if recipe.languages_of(name).among(directions)]
    corpora = StoredCorpora(recipe, stored)
    corpora.keep_held_out([name for name in relevant if "test" in stored[name]], dev_corpora)

    to_translate = _source_sides(corpora, recipe, [name for name in relevant if "train" in stored[name]], directions)
    to_translate += [(text, each) for text in texts for each in directions if each.source == text.language]
    if untaught := [each for each in directions if each not in {direction for _, direction in to_translate}]:
        raise InputError(
            f"{run} has no training sentences in {untaught[0].source} for a student to learn {untaught[0].name} from. "
            "Give some with --text FILE."
        )
    pairs = {pair.codes: pair.model_dump() for pair in recipe.language_pairs}
    mix = [
        corpora.add(text.name, text.settings | {"language": text.language, "languages": pairs[frozenset(direction)]})
        for text, direction in to_translate
    ]
    # A model translates single words badly, so a word list keeps its own translations.
    word_lists = [corpora.keep(name, "train") for name in relevant if recipe.corpora[name].role == "lexicon"]

    phase: dict[str, Any] = {"name": "main", "corpus": mix, "directions": [each.name for each in directions]}
    least_tokens = 2 * recipe.model.max_tokens * len(mix + word_lists)  # Each corpus needs room for its longest pair.
    if least_tokens > SCRATCH_BATCH_TOKENS:
        phase["batch_tokens"] = least_tokens
    sources = {direction.source for direction in directions}
    document = recipe.model_dump(mode="json", include=_INHERITED_KEYS)
    codes = {code for direction in directions for code in direction}
    return document | {
        "description": f"A small model that learns from the translations of {run}",
        "orthography": {code: rules for code, rules in document["orthography"].items() if code in codes},
        "probes": {code: probes for code, probes in recipe.probes.items() if code in sources},
        "model": {"scratch": True, "teacher": RUN_PREFIX + run, "max_tokens": recipe.model.max_tokens},
        "decoding": {"max_tokens": recipe.decoding.max_tokens},
        "corpora": corpora.settings,
        "phases": [phase],
    }


def _source_sides(
    corpora: StoredCorpora, recipe: Recipe, names: Sequence[str], directions: Sequence[Direction]
) -> list[tuple[Text, Direction]]:
    """Returns each column of these corpora's training rows that is the source of a direction, with that direction."""
    sides = []
    for name in names:
        corpus = recipe.corpora[name]
        columns = recipe.stored_languages(corpus)
        wanted = [each for each in recipe.languages_of(name).among(directions) if each.source in columns]
        for direction in wanted if corpus.role == "train" else ():
            reading = {"columns": [str(columns.index(direction.source) + 1)], "translated_by": None}
            settings = corpora.reading_of(name, "train") | reading
            sides.append((Text(corpora.name_of(name, "train"), direction.source, settings), direction))
    return sides
