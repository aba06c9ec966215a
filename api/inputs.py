"""Looking at recipes and corpora. Imports are local, so that commands which only read the database start fast."""

import logging
from collections.abc import Iterator, Sequence

from lrmt.jobs.errors import InputError

logger = logging.getLogger(__name__)


def recipes() -> list[dict[str, str]]:
    """The built-in recipes: name, description and path."""
    from lrmt.jobs.recipes.loading import built_in_recipes, load_recipe

    return [
        {"name": name, "description": load_recipe(path).description, "path": str(path)}
        for name, path in built_in_recipes().items()
    ]


def recipe_text(name: str) -> str:
    """A recipe's YAML, which works from any folder."""
    from lrmt.jobs.recipes.loading import portable_text

    return portable_text(name)


def read_pairs(
    locations: Sequence[str], columns: Sequence[str] | None = None, encoding: str = "utf-8"
) -> Iterator[tuple[str, str]]:
    """(source, target) pairs as read from one table or two aligned files, with white space collapsed."""
    from lrmt.jobs.corpus.reading import PairReader
    from lrmt.jobs.recipes.schema import Corpus

    if len(locations) not in (1, 2) or (columns is not None and len(columns) != 2):
        raise InputError("give one table, with two columns such as twi,english, or two aligned files")
    reader = PairReader(Corpus.model_validate({"from": list(locations), "columns": columns, "encoding": encoding}))
    yield from reader
    if reader.empty_rows:
        logger.warning("Skipped %d rows with an empty side.", reader.empty_rows)
