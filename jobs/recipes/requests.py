"""From the options of `evaluate` and `schedule add` to a checked request."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.core.locations import is_local, name_after
from lrmt.jobs.recipes.corpora import Corpus
from lrmt.jobs.recipes.loading import anchor
from lrmt.jobs.recipes.schema import EvaluationRequest, Recipe
from lrmt.jobs.recipes.validation import validated


def load_request(
    tests: Sequence[str],
    columns: Sequence[str] | None,
    encoding: str,
    checkpoint: str,
    tokenizer: str | None = None,
    languages: Sequence[str] | None = None,
) -> EvaluationRequest:
    """Each of `tests` is written [NAME=]FILE[,FILE]. Raises InputError for options that do not fit together."""
    if not tests and (columns or languages or encoding != "utf-8"):
        raise InputError("--columns, --languages and --encoding describe the files of --test; give one")
    if languages and len(languages) != 2:
        raise InputError("give two languages, such as twi_Latn,eng_Latn")
    corpora: dict[str, Any] = {}
    for test in tests:
        name, locations = _parse(test)
        if name in corpora:
            raise InputError(f"two test sets are named '{name}'; name them as in --test NAME=FILE")
        corpora[name] = {"from": locations, "columns": columns, "encoding": encoding, "role": "test"}
        if languages:
            corpora[name]["languages"] = {"source": languages[0], "target": languages[1]}
    return validated(EvaluationRequest, {"tests": corpora, "checkpoint": checkpoint, "tokenizer": tokenizer})


def require_languages_of(recipe: Recipe, test: Corpus) -> None:
    """Raises InputError unless it is clear which of a run's pairs of languages a test set is in."""
    choices = " or ".join(f"{pair.source},{pair.target}" for pair in recipe.language_pairs)
    if test.languages and not test.languages.among(recipe.trained_directions):
        raise InputError(f"--languages: the run has {choices}")
    if not test.languages and [pair.codes for pair in recipe.language_pairs] != [recipe.languages.codes]:
        raise InputError(f"say which languages the test set is in, with --languages {choices}")


def _parse(test: str) -> tuple[str, list[str]]:
    """Returns a test set's name and its locations. The name of an existing file may itself hold `=` or `,`."""

    def is_one_location(text: str) -> bool:
        return not is_local(text) or Path(anchor(text, Path())).exists()

    named = None if is_one_location(test) else re.fullmatch(r"([\w-]+)=(.+)", test)
    given = named[2] if named else test
    locations = anchor([given] if is_one_location(given) else given.split(","), Path())
    return named[1] if named else name_after(locations[0], "test"), locations
