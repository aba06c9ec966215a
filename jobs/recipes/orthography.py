"""The orthographic rules that a recipe puts in force."""

from lrmt.jobs.languages.orthography import VERSION, InputRules, rules_for
from lrmt.jobs.recipes.corpora import Corpus
from lrmt.jobs.recipes.schema import Recipe


def rules_for_recipe(recipe: Recipe) -> list[InputRules]:
    """Returns the rules for each of the recipe's languages."""
    return [rules_for_language(recipe, language) for language in recipe.language_codes]


def rules_for_corpus(recipe: Recipe, corpus: Corpus) -> list[InputRules]:
    """Returns the rules for a corpus's first column, and then those for its second."""
    return [rules_for_language(recipe, language) for language in recipe.stored_languages(corpus)]


def rules_for_language(recipe: Recipe, language: str) -> InputRules:
    """A stored run keeps the version of the rules under which its corpora were read."""
    version = min((corpus.reader_version for corpus in recipe.corpora.values()), default=VERSION)
    return rules_for(language, recipe.orthography.get(language), version)
