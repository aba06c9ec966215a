"""Checking a document against its task's schema, with errors in words that a user can act on."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import ValidationError

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.recipes.fields import NAME_PATTERN, Section
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.recipes.speech import SpeechRecipe
from lrmt.jobs.recipes.translation import TranslationRecipe

Checked = TypeVar("Checked", bound=Section)

_SCHEMAS: dict[str, type[Recipe]] = {"translation": TranslationRecipe, "speech": SpeechRecipe}
# pydantic puts these in an error's location, to say which member of a union it tried. They are not keys of a recipe.
_UNION_TAGS = ("[key]", "[name]", "[list]", "[keys]", "[bottleneck]")
_KEYS_AND_VALUES = "give keys and values here, such as {{key: value}}"
# These are listed by the type of pydantic's error, or by the first word of several types.
_PLAIN_MESSAGES = {
    "missing": "this key is required",
    "json": "this is not valid JSON",
    "extra_forbidden": "there is no such key",
    "model": _KEYS_AND_VALUES,
    "dict": _KEYS_AND_VALUES,
    "list": "give a list here, such as [first, second]",
    "tuple": "give a list here, such as [first, second]",
    "too_short": "give at least {min_length}",
    "too_long": "give at most {max_length}",
    "string": "give text here",
    "string_too_short": "this may not be empty",
    "string_too_long": "give at most {max_length:,} characters",
    "string_pattern_mismatch": "'{given}' may hold only letters, digits, '_' and '-'",
    "literal_error": "give {expected}",
    "bool": "give true or false",
    "int": "give a whole number",
    "float": "give a number",
    "finite_number": "give a finite number",
    "greater_than": "give a number above {gt}",
    "greater_than_equal": "give {ge} or more",
    "less_than": "give a number below {lt}",
    "less_than_equal": "give {le} or less",
    "multiple_of": "give a multiple of {multiple_of}",
    "byte": "give a size with its unit, such as 6GiB",
}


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
        faults = dict.fromkeys(_explain(problem, document) for problem in error.errors())
        raise InputError("\n".join(faults)) from None


def _explain(problem: Any, document: dict[str, Any]) -> str:
    keys = [key for key in problem["loc"] if key not in _UNION_TAGS]
    if len(keys) > 1 and keys[0] == "phases" and isinstance(document["phases"], list):
        # Users address a phase by its name, and not by its position.
        phase = document["phases"][keys[1]]
        if isinstance(phase, dict) and "name" in phase:
            keys[1] = phase["name"]
    message = in_plain_words(problem)
    return f"{'.'.join(map(str, keys))}: {message}" if keys else message


def in_plain_words(problem: Any) -> str:
    """Words one of pydantic's errors anew. Only a message that one of our own checks wrote is passed on."""
    kind, context = problem["type"], problem.get("ctx", {})
    if kind == "value_error":
        return str(context["error"])
    if kind == "string_pattern_mismatch" and context["pattern"] != NAME_PATTERN:
        return f"'{problem['input']}' will not do here"
    message = _PLAIN_MESSAGES.get(kind) or _PLAIN_MESSAGES.get(kind.partition("_")[0], "this value will not do here")
    limits = {name: f"{value:g}" if isinstance(value, float) else value for name, value in context.items()}
    return message.format(given=problem["input"], **limits)
