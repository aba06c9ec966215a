"""Which corpus's dev rows measure a phase."""

from collections.abc import Mapping, Sequence

from lrmt.jobs.data.prepared import PreparedCorpus
from lrmt.jobs.data.validation import unused_corpora
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.recipes.folders import name_of_set
from lrmt.jobs.recipes.phases import Phase
from lrmt.jobs.recipes.schema import Recipe


def dev_corpora(
    recipe: Recipe, phase: Phase, corpora: Mapping[str, PreparedCorpus], directions: Sequence[Direction]
) -> dict[Direction, str]:
    """Returns the name of the corpus whose dev rows measure the phase in each direction that has any."""
    found = {}
    for direction in directions:
        if name := next((each for each in _candidates(recipe, phase, direction) if _has_dev(corpora, each)), None):
            found[direction] = name
    return found


def dev_name(recipe: Recipe, phase: Phase, corpora: Mapping[str, PreparedCorpus]) -> str | None:
    """Returns the names of the corpora that measure the phase's own directions, as one text, or None if none does."""
    names = dev_corpora(recipe, phase, corpora, recipe.directions(phase)).values()
    return ", ".join(dict.fromkeys(names)) or None


def _has_dev(corpora: Mapping[str, PreparedCorpus], name: str) -> bool:
    return "dev" in corpora[name].parts


def _candidates(recipe: Recipe, phase: Phase, direction: Direction) -> list[str]:
    """Returns the corpora of a direction's languages, in order of preference.

    The phase's own come first, each followed by the dev set that its folder brought. Next come the corpora with the
    role `dev`, and then those that no phase uses. If the phase has no translations in these languages, the corpora of
    the other phases count as its own.
    """
    relevant = [
        name
        for name, corpus in recipe.corpora.items()
        if corpus.is_parallel_text and recipe.languages_of(name).among([direction])
    ]
    own = [name for name in phase.mix if name in relevant]
    candidates = []
    for name in own or [name for name in recipe.trained_corpora if name in relevant]:
        candidates.append(name)
        # Folders came with version 2 of the readers. In an older run, such a name is a coincidence.
        if recipe.corpora[name].reader_version > 1:
            candidates.append(name_of_set(name, "dev"))
    candidates += [name for name, corpus in recipe.corpora.items() if corpus.role == "dev"]
    candidates += unused_corpora(recipe)
    return [name for name in candidates if name in relevant]
