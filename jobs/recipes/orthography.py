"""The orthographic rules that a recipe puts in force."""

from lrmt.jobs.languages.orthography import VERSION, InputRules, rules_for
from lrmt.jobs.recipes.schema import Recipe


def rules_for_recipe(recipe: Recipe) -> list[InputRules]:
    """Returns the rules for the recipe's source language, and then those for its target language.

    A stored run keeps the version of the rules under which its corpora were read.
    """
    version = min((corpus.reader_version for corpus in recipe.corpora.values()), default=VERSION)
    languages = (recipe.languages.source, recipe.languages.target)
    return [rules_for(language, recipe.orthography.get(language), version) for language in languages]
