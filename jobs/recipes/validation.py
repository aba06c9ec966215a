"""Checking a document against its task's schema, with errors in words that a user can act on."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import ValidationError

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.recipes.fields import Section
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.recipes.speech import SpeechRecipe
from lrmt.jobs.recipes.translation import TranslationRecipe

Checked = TypeVar("Checked", bound=Section)

_SCHEMAS: dict[str, type[Recipe]] = {"translation": TranslationRecipe, "speech": SpeechRecipe}
# pydantic puts these in an error's location, to say which member of a union it tried. They are not keys of a recipe.
_UNION_TAGS = ("[key]", "[name]", "[list]", "[keys]", "[bottleneck]")


def schema_for(document: Mapping[str, Any]) -> type[Recipe]:
    """Returns the schema of the document's task. The default schema reports a task that does not exist."""
    return _SCHEMAS.get(str(document.get("task")), TranslationRecipe)


def parse_recipe(document: Mapping[str, Any]) -> Recipe:
    """Returns the recipe for a document that is known to be sound, such as a run's stored recipe."""
    schema = schema_for(document)
    return schema.model_validate(schema.with_former_defaults(document))


def validated(schema: type[Checked], document: dict[str, Any]) -> Checked:
    """Checks what a user wrote. Raises InputError, with a line for each fault."""
    try:
        return schema.model_validate(document)
    except ValidationError as error:
        raise InputError("\n".join(_explain(problem, document) for problem in error.errors())) from None


def _explain(problem: Any, document: dict[str, Any]) -> str:
    keys = [key for key in problem["loc"] if key not in _UNION_TAGS]
    if len(keys) > 1 and keys[0] == "phases" and isinstance(document["phases"], list):
        # Users address a phase by its name, and not by its position.
        phase = document["phases"][keys[1]]
        if isinstance(phase, dict) and "name" in phase:
            keys[1] = phase["name"]
    plain_messages = {
        "missing": "this key is required",
        "string_pattern_mismatch": f"'{problem['input']}' may hold only letters, digits, '_' and '-'",
        "model_type": "give keys and values here, such as {key: value}",
    }
    message = plain_messages.get(problem["type"], problem["msg"].removeprefix("Value error, "))
    return f"{'.'.join(map(str, keys))}: {message}" if keys else str(message)
