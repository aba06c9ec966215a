"""Looking at recipes and corpora. Imports are local, so that commands which only read the database start fast."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from lrmt.api.context import database
from lrmt.jobs.core import disk
from lrmt.jobs.core.cache import repeat_if_cache_is_lost
from lrmt.jobs.core.errors import InputError, LrmtError
from lrmt.jobs.tasks import task_for
from lrmt.scheduler.settings import Settings
from lrmt.scheduler.upgrading import runs_to_upgrade

if TYPE_CHECKING:
    from lrmt.jobs.data.readers.streams import Fetcher
    from lrmt.jobs.recipes.corpora import Corpus

Result = TypeVar("Result")
_SECONDS_BETWEEN_MESSAGES = 3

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
    locations: Sequence[str], columns: Sequence[str] | None = None, encoding: str = "utf-8", **options: Any
) -> Iterator[tuple[str, str]]:
    """(source, target) pairs as read, with white space collapsed. `options` are other keys of a recipe's corpus."""
    from lrmt.jobs.data.readers.reading import PairReader

    reader = PairReader(_corpus(locations, columns, encoding, options), reporting_fetcher())
    yield from reader
    for warning in reader.findings.warnings:
        logger.warning("%s", warning)
    if empty := reader.findings.counts.get("empty"):
        lines = ", ".join(str(row["line"]) for row in reader.findings.examples["empty"])
        logger.warning("Skipped %d rows with an empty side, such as line %s.", empty, lines)


def read_lines(path: str | Path, encoding: str = "utf-8") -> Iterator[str]:
    """Returns the lines of a local text file, decoded as a corpus would be."""
    from lrmt.jobs.core.locations import Location
    from lrmt.jobs.data.readers.streams import File

    if not Path(path).exists() or Path(path).is_dir():
        raise InputError(f"{path} is not a file")
    return File(Location(str(Path(path).absolute())), encoding, reporting_fetcher()).lines()


def check_recipe_data(recipe: str | Path, overrides: Sequence[str] = ()) -> dict[str, Any]:
    """The report that `prepare` would store: what is repaired, dropped and held out, and what the model cannot read."""
    from lrmt.api.lineage import with_parent
    from lrmt.jobs.recipes.loading import find_recipe, load_document, recipe_from
    from lrmt.jobs.steps.data_report import check_data

    document = load_document(find_recipe(str(recipe)), overrides)
    loaded = with_parent(recipe_from(document))

    def check() -> dict[str, Any]:
        fetcher = reporting_fetcher()
        return check_data(task_for(loaded).fit_defaults(loaded, document, fetcher), fetcher, with_model=True)

    return reading_corpora(check)


def check_file_data(
    locations: Sequence[str],
    columns: Sequence[str] | None = None,
    encoding: str = "utf-8",
    languages: Sequence[str] | None = None,
    model: str | None = None,
    **options: Any,
) -> dict[str, Any]:
    """As `check_recipe_data`, for one corpus. Without `languages`, the headings and the text decide."""
    from lrmt.api.lineage import with_parent
    from lrmt.jobs.steps.data_report import check_data, recipe_for_file

    fetcher = reporting_fetcher()
    recipe = recipe_for_file(_corpus(locations, columns, encoding, options), languages, model, fetcher)
    recipe = recipe.with_folders_expanded()
    return reading_corpora(lambda: check_data(with_parent(recipe), fetcher, with_model=model is not None))


def _corpus(
    locations: Sequence[str], columns: Sequence[str] | None, encoding: str, options: dict[str, Any]
) -> "Corpus":
    from lrmt.jobs.recipes.corpora import Corpus
    from lrmt.jobs.recipes.loading import anchor
    from lrmt.jobs.recipes.validation import validated

    if not locations or (columns is not None and len(columns) != (1 if options.get("language") else 2)):
        raise InputError("give one file or folder, with two columns such as twi,english, or two aligned files")
    given = {key: value for key, value in options.items() if value is not None}
    return validated(
        Corpus, {"from": anchor(list(locations), Path()), "columns": columns, "encoding": encoding} | given
    )


def reading_corpora(work: Callable[[], Result]) -> Result:
    """Runs work that cleans and splits corpora in this process, and not in a step."""
    settings = Settings.from_environment()
    if runs_to_upgrade(settings.home):
        database(settings)  # Opening it gives older runs their splits, which a grown corpus must follow.
    try:
        return repeat_if_cache_is_lost(work, settings.cache, logger.info)
    except OSError as error:
        if cause := disk.lack_of_room(error):
            raise LrmtError(f"the disk is full ({cause}). Make room, for instance with `lrmt-jobs prune`.") from None
        raise


def reporting_fetcher() -> "Fetcher":
    """A fetcher that tells the user, every few seconds, what is being read."""
    from lrmt.jobs.data.readers.streams import Fetcher

    told_at = time.monotonic()

    def on_progress(activity: str) -> None:
        nonlocal told_at
        if time.monotonic() - told_at > _SECONDS_BETWEEN_MESSAGES:
            told_at = time.monotonic()
            logger.info("%s", activity)

    return Fetcher(Settings.from_environment().cache, on_progress)
