"""Learning, from a run's training rows, where sentences end in the languages that it translates from."""

import math
from collections.abc import Callable, Mapping
from itertools import islice
from pathlib import Path

from lrmt.jobs.data.prepared import PreparedCorpus
from lrmt.jobs.languages.sentence_learning import learn_sentence_rules
from lrmt.jobs.languages.sentence_rules import NOTHING_LEARNED, load_sentence_rules, save_sentence_rules
from lrmt.jobs.recipes.schema import Recipe

_ROWS_SAMPLED = 30_000  # This many rows of each corpus, evenly spaced, show all but the rarest abbreviations.
_ACTIVITY = "learning where sentences end"


def learn_from_corpora(
    recipe: Recipe, corpora: Mapping[str, PreparedCorpus], text_folder: Path, on_progress: Callable[[str], None]
) -> None:
    """Writes the rules to `text_folder`. Only rows that a phase trains on are read, so no held-out text gets there."""
    pairs = []
    for name in recipe.trained_corpora:
        if part := corpora[name].parts.get("train"):
            for pair in islice(part.read(), 0, None, math.ceil(part.pairs / _ROWS_SAMPLED)):
                pairs.append(pair)
                if len(pairs) % 1000 == 0:
                    on_progress(_ACTIVITY)

    parent = recipe.model.parent
    by_language = {}
    for direction in recipe.trained_directions:
        language = direction.source
        inherited = load_sentence_rules(Path(parent.checkpoint), language) if parent else NOTHING_LEARNED
        rows = (target if direction.swapped else source for source, target in pairs)
        by_language[language] = learn_sentence_rules(rows, language, inherited)
        on_progress(_ACTIVITY)
    save_sentence_rules(by_language, text_folder)
