"""The normaliser that a speech recipe puts in force."""

from collections.abc import Iterable

from lrmt.jobs.languages.letter_learning import learn_normaliser
from lrmt.jobs.languages.normalising import FixedNormaliser, Normaliser
from lrmt.jobs.recipes.schema import Recipe


def normaliser_for_recipe(recipe: Recipe, transcripts: Iterable[str]) -> Normaliser:
    """Returns the recipe's normaliser, with whatever the recipe leaves open learned from the transcripts."""
    if recipe.scoring.normaliser == FixedNormaliser.name:
        return FixedNormaliser()
    return learn_normaliser(transcripts, recipe.languages.target, recipe.letters)
