"""Finding out how to read a file that is added to a finished run: its columns, and which language each holds."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.core.locations import Location, name_after
from lrmt.jobs.data.prepared import PreparedCorpus
from lrmt.jobs.data.readers.columns import ColumnSpec, MissingColumnError
from lrmt.jobs.data.readers.reading import Pair, PairReader, read_rows
from lrmt.jobs.data.readers.review_sheet import CORRECTION_COLUMN, DIRECTION_COLUMN, SOURCE_COLUMN, TRANSLATION_COLUMN
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.recipes.continuing import Addition
from lrmt.jobs.recipes.corpora import Corpus
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.recipes.loading import anchor
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.scoring.output_checks import letter_runs

_ROWS_JUDGED = 2000
_MOST_ROWS_COUNTED = 1_000_000


def describe_addition(given: str, recipe: Recipe, corpora: Mapping[str, PreparedCorpus], fetcher: Fetcher) -> Addition:
    """`given` is a table, a sheet from `review`, or two aligned files with a comma between them."""
    locations = anchor([given] if Path(given).exists() else given.split(","), Path())
    file = Corpus.model_validate({"from": locations})
    settings: dict[str, Any] = {"from": locations}
    directions = [each for pair in recipe.language_pairs for each in pair.select("both")]
    if _has_columns(file, [SOURCE_COLUMN, CORRECTION_COLUMN, TRANSLATION_COLUMN], fetcher):
        settings["reviewed"] = True
        directions = _directions_named_in(file, directions, fetcher) or directions
    elif columns := _known_columns(file, recipe, fetcher):
        settings["columns"] = columns

    pairs = iter(PairReader(Corpus.model_validate(settings), fetcher, recipe.language_codes))
    sample = list(islice(pairs, _ROWS_JUDGED))
    count = len(sample) + sum(1 for _ in islice(pairs, _MOST_ROWS_COUNTED))
    direction = _likeliest(directions, sample, recipe, corpora)
    if not settings.get("reviewed") and direction not in recipe.trained_directions:
        # The first column says which old rows are corrected, so it must be the language that the model reads.
        direction = direction.reverse
        settings |= _with_columns_reversed(settings, fetcher)
    keyboard = any(corpus.clean.keyboard for corpus in recipe.corpora.values())
    settings |= {"languages": direction._asdict(), "clean": {"keyboard": keyboard, "check_columns": False}}
    return Addition(name_after(Location.parse(locations[0]).name, "added"), settings, count)


def _has_columns(file: Corpus, names: Sequence[str], fetcher: Fetcher) -> bool:
    if len(file.locations) > 1:
        return False
    try:
        next(read_rows(file, ColumnSpec(names[:2], extras=names[2:]), fetcher), None)
    except InputError:  # If the file is at fault, and not these names, reading it as a plain table will say so.
        return False
    return True


def _directions_named_in(sheet: Corpus, possible: Sequence[Direction], fetcher: Fetcher) -> list[Direction]:
    """Returns the directions that a reviewed sheet names, or none if that column has been removed."""
    named: set[str] = set()
    with suppress(MissingColumnError):
        named = {
            cell.strip() for _, _, cell in read_rows(sheet, ColumnSpec([SOURCE_COLUMN, DIRECTION_COLUMN]), fetcher)
        } - {""}
    if len(named) > 1:
        raise InputError(f"{sheet.locations[0]} mixes {' and '.join(sorted(named))}; give each direction its own sheet")
    if unknown := named - {each.name for each in possible}:
        raise InputError(f"{sheet.locations[0]} is a review of {unknown.pop()}, which this run does not translate")
    return [each for each in possible if each.name in named]


def _known_columns(file: Corpus, recipe: Recipe, fetcher: Fetcher) -> list[str] | None:
    """A table that has the column names of one of the run's corpora is read by those."""
    for corpus in recipe.corpora.values():
        names = corpus.columns or []
        if len(names) == 2 and not any(map(str.isdecimal, names)) and _has_columns(file, names, fetcher):
            return names
    return None


def _with_columns_reversed(settings: Mapping[str, Any], fetcher: Fetcher) -> dict[str, Any]:
    if len(settings["from"]) > 1:
        return {"from": settings["from"][::-1]}
    reader = PairReader(Corpus.model_validate(settings), fetcher)
    next(iter(reader))
    return {"columns": reader.findings.headings[::-1]}


def _likeliest(
    directions: Sequence[Direction], sample: Sequence[Pair], recipe: Recipe, corpora: Mapping[str, PreparedCorpus]
) -> Direction:
    """Returns the direction whose languages, as the run's own rows spell them, are most like the two columns."""
    known: dict[str, set[str]] = {code: set() for code in recipe.language_codes}
    for name, corpus in corpora.items():
        for part in corpus.parts.values():
            for language, text in part.sample(_ROWS_JUDGED, recipe.stored_languages(recipe.corpora[name])):
                known[language].update(letter_runs(text))
    columns = [letter_runs(column) for column in zip(*sample, strict=True)]

    def familiar_runs(direction: Direction) -> int:
        return sum(run in known[language] for language, runs in zip(direction, columns, strict=True) for run in runs)

    return max(directions, key=familiar_runs)
