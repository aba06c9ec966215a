"""Refusing a mistyped language code, which would silently turn off that language's repairs and rules."""

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.languages.codes import require_known_language
from lrmt.jobs.models.base_model import find_base_model
from lrmt.jobs.models.families.language_tags import LanguageTags
from lrmt.jobs.recipes.models import Model
from lrmt.jobs.recipes.schema import Recipe

# These stand for the languages of a file that is checked without naming them.
UNKNOWN_LANGUAGES = ("unknown-source", "unknown-target")


def require_known_languages(recipe: Recipe, with_model: bool = True) -> None:
    """Raises InputError for a code of a new recipe that names no language. Stored recipes are never checked.

    If `with_model` is set, any code that the base model has a tag for is allowed.
    """
    for code in recipe.language_codes:
        if code in UNKNOWN_LANGUAGES:
            continue
        try:
            require_known_language(code)
        except InputError as error:
            if not (with_model and code in tagged_codes(recipe.model)):
                raise InputError(f"languages: {error}") from None


def tagged_codes(model: Model) -> list[str]:
    """Returns the codes for which the base model has a tag. One that cannot be had vouches for none."""
    if not model.base:
        return []
    try:
        prompts = find_base_model(model, with_weights=False).text_family.prompts
    except InputError:
        return []
    return prompts.known_codes if isinstance(prompts, LanguageTags) else []
