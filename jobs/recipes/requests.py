"""From the options of `evaluate` and `schedule add` to a checked request."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.core.locations import is_local, name_after
from lrmt.jobs.recipes.loading import anchor
from lrmt.jobs.recipes.schema import EvaluationRequest
from lrmt.jobs.recipes.validation import validated


def load_request(
    tests: Sequence[str], columns: Sequence[str] | None, encoding: str, checkpoint: str, tokenizer: str | None = None
) -> EvaluationRequest:
    """Each of `tests` is written [NAME=]FILE[,FILE]. Raises InputError for options that do not fit together."""
    if not tests and (columns or encoding != "utf-8"):
        raise InputError("--columns and --encoding describe the files of --test; give one")
    corpora: dict[str, Any] = {}
    for test in tests:
        name, locations = _parse(test)
        if name in corpora:
            raise InputError(f"two test sets are named '{name}'; name them as in --test NAME=FILE")
        corpora[name] = {"from": locations, "columns": columns, "encoding": encoding, "role": "test"}
    return validated(EvaluationRequest, {"tests": corpora, "checkpoint": checkpoint, "tokenizer": tokenizer})


def _parse(test: str) -> tuple[str, list[str]]:
    """Returns a test set's name and its locations. The name of an existing file may itself hold `=` or `,`."""

    def is_one_location(text: str) -> bool:
        return not is_local(text) or Path(anchor(text, Path())).exists()

    named = None if is_one_location(test) else re.fullmatch(r"([\w-]+)=(.+)", test)
    given = named[2] if named else test
    locations = anchor([given] if is_one_location(given) else given.split(","), Path())
    return named[1] if named else name_after(locations[0], "test"), locations
