"""The orthographic rules that a recipe puts in force."""

from lrmt.jobs.languages.builtin import Orthography
from lrmt.jobs.languages.orthography import InputRules, rules_for
from lrmt.jobs.recipes.schema import Recipe


def rules_for_recipe(recipe: Recipe) -> list[InputRules]:
    """Returns the rules for the recipe's source language, and then those for its target language."""
    rules = []
    for language in (recipe.languages.source, recipe.languages.target):
        setting = recipe.orthography.get(language)
        if setting is None or isinstance(setting, str):
            rules.append(rules_for(language, setting))
        else:
            rules.append(rules_for(language, Orthography.model_validate(setting.model_dump())))
    return rules
