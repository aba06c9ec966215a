"""Learning, from a run's training rows, where sentences end in the languages that it translates from."""

from collections.abc import Callable, Mapping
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
    text: dict[str, list[str]] = {direction.source: [] for direction in recipe.trained_directions}
    for name in recipe.trained_corpora:
        corpus = recipe.corpora[name]
        # A word list has no sentences, and the rows of text in one language need not end where sentences do.
        if corpus.is_parallel_text and (part := corpora[name].parts.get("train")):
            for language, sentences in part.sample(_ROWS_SAMPLED, recipe.stored_languages(corpus)):
                text.get(language, []).extend(sentences)
            on_progress(_ACTIVITY)

    parent = recipe.model.parent or recipe.model.translator
    by_language = {}
    for language, sentences in text.items():
        inherited = load_sentence_rules(Path(parent.checkpoint), language) if parent else NOTHING_LEARNED
        by_language[language] = learn_sentence_rules(sentences, language, inherited)
        on_progress(_ACTIVITY)
    save_sentence_rules(by_language, text_folder)
