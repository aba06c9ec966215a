"""The orthographic rules that a recipe puts in force."""

from lrmt.jobs.languages.orthography import InputRules, rules_for
from lrmt.jobs.recipes.schema import Recipe


def rules_for_recipe(recipe: Recipe) -> list[InputRules]:
    """Returns the rules for the recipe's source language, and then those for its target language."""
    languages = (recipe.languages.source, recipe.languages.target)
    return [rules_for(language, recipe.orthography.get(language)) for language in languages]
