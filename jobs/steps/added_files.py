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
from lrmt.jobs.data.readers.review_sheet import (
    CONFIDENCE_COLUMN,
    CORRECTION_COLUMN,
    DIRECTION_COLUMN,
    SOURCE_COLUMN,
    TRANSLATION_COLUMN,
)
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.languages.names import language_in_words
from lrmt.jobs.recipes.continuing import Addition
from lrmt.jobs.recipes.corpora import Corpus
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.recipes.distilling import Text
from lrmt.jobs.recipes.loading import anchor
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.recipes.validation import validated
from lrmt.jobs.scoring.output_checks import letter_runs

_ROWS_JUDGED = 2000
_MOST_ROWS_COUNTED = 1_000_000


def describe_additions(
    given: str,
    reading: Mapping[str, Any],
    line: Sequence[Recipe],
    corpora: Mapping[str, PreparedCorpus],
    fetcher: Fetcher,
) -> list[Addition]:
    """Returns one addition for each pair of languages in a table, a sheet from `review`, or two aligned files.

    `given` has a comma between two files, and `reading` has any keys of a corpus that the user has given. `line` has
    the recipe of the run that is continued and then those of its ancestors, which know how the user writes files.
    """
    settings = {"from": anchor([given] if Path(given).exists() else given.split(","), Path()), **reading}
    file = validated(Corpus, settings)
    directions = [each for pair in line[0].language_pairs for each in pair.select("both")]
    ways: list[dict[str, Any]] = [{}]
    if not file.columns and _is_review_sheet(file, fetcher):
        ways = [{"reviewed": True}]
        directions = _directions_named_in(file, directions, fetcher) or directions
    elif not file.columns:
        ways = [{"columns": list(columns)} for columns in _known_columns(file, line, fetcher)] or ways
    keyboard = any(corpus.clean.keyboard for recipe in line for corpus in recipe.corpora.values())
    # The order of the columns is settled by the run's own rows, which know more than the usual check does.
    settings["clean"] = {"keyboard": keyboard, "check_columns": False}
    return [_addition(settings | way, directions, line[0], corpora, fetcher) for way in ways]


def describe_text(
    given: str,
    reading: Mapping[str, Any],
    sources: Sequence[str],
    is_language_given: bool,
    recipe: Recipe,
    corpora: Mapping[str, PreparedCorpus],
    fetcher: Fetcher,
) -> Text:
    """Describes a file for a run to translate. Raises InputError if it is in none of the languages `sources`.

    Unless the user has said that it is in the first of those, the run's own rows show which language it is in.
    """
    keyboard = any(corpus.clean.keyboard for corpus in recipe.corpora.values())
    settings = {"from": anchor([given], Path()), "clean": {"keyboard": keyboard}, **reading}
    file = validated(Corpus, settings | {"language": sources[0]})
    name = name_after(Location.parse(file.locations[0]).name, "text")
    if is_language_given:
        return Text(name, sources[0], settings)
    runs = letter_runs([paragraph for paragraph, _ in islice(PairReader(file, fetcher), _ROWS_JUDGED)])
    known = _known_letter_runs(recipe, corpora)
    # A tie goes to the first of the sources.
    language = max([*sources, *known], key=lambda code: sum(run in known[code] for run in runs))
    if language not in sources:
        raise InputError(
            f"{given} looks like {language_in_words(language)}, but the student would translate from "
            f"{' and '.join(map(language_in_words, sources))}. Give text in that language or, if this is, "
            f"add `--from {sources[0]}`."
        )
    return Text(name, language, settings)


def _addition(
    settings: dict[str, Any],
    directions: Sequence[Direction],
    recipe: Recipe,
    corpora: Mapping[str, PreparedCorpus],
    fetcher: Fetcher,
) -> Addition:
    reader = PairReader(Corpus.model_validate(settings), fetcher, recipe.language_codes)
    pairs = iter(reader)
    sample = list(islice(pairs, _ROWS_JUDGED))
    count = len(sample) + sum(1 for _ in islice(pairs, _MOST_ROWS_COUNTED))
    direction = _likeliest(directions, sample, recipe, corpora)
    if not settings.get("reviewed") and direction not in recipe.trained_directions:
        # The first column says which old rows are corrected, so it must be the language that the model reads.
        direction = direction.reverse
        if len(settings["from"]) > 1:
            settings |= {"from": settings["from"][::-1]}
        else:
            settings |= {"columns": reader.findings.headings[::-1]}
    name = name_after(Location.parse(settings["from"][0]).name, "added")
    return Addition(name, settings | {"languages": direction._asdict()}, count)


def _is_review_sheet(file: Corpus, fetcher: Fetcher) -> bool:
    """Raises InputError for a sheet that has lost a heading. As plain pairs, it would teach wrong translations."""
    needed = [SOURCE_COLUMN, CORRECTION_COLUMN, TRANSLATION_COLUMN]
    if _has_columns(file, needed, fetcher):
        return True
    for pair in ([SOURCE_COLUMN, CORRECTION_COLUMN], [CONFIDENCE_COLUMN, DIRECTION_COLUMN], needed[1:]):
        if _has_columns(file, pair, fetcher):
            raise InputError(
                f"{file.locations[0]} looks like a sheet from `review`, but lacks one of the columns "
                f"{', '.join(needed)}. Put it back, or name the two columns to train on with --columns."
            )
    return False


def _has_columns(file: Corpus, names: Sequence[str], fetcher: Fetcher) -> bool:
    if len(file.locations) > 1:
        return False
    try:
        next(read_rows(file, ColumnSpec(names[:2], extras=names[2:], sheet=file.sheet), fetcher), None)
    except InputError:  # If the file is at fault, and not these names, reading it as a plain table will say so.
        return False
    return True


def _directions_named_in(sheet: Corpus, possible: Sequence[Direction], fetcher: Fetcher) -> list[Direction]:
    """Returns the directions that a reviewed sheet names, or none if that column has been removed."""
    named: set[str] = set()
    with suppress(MissingColumnError):
        spec = ColumnSpec([SOURCE_COLUMN, DIRECTION_COLUMN], sheet=sheet.sheet)
        named = {cell.strip() for _, _, cell in read_rows(sheet, spec, fetcher)} - {""}
    if len(named) > 1:
        raise InputError(f"{sheet.locations[0]} mixes {' and '.join(sorted(named))}; give each direction its own sheet")
    if unknown := named - {each.name for each in possible}:
        raise InputError(f"{sheet.locations[0]} is a review of {unknown.pop()}, which this run does not translate")
    return [each for each in possible if each.name in named]


def _known_columns(file: Corpus, line: Sequence[Recipe], fetcher: Fetcher) -> list[Sequence[str]]:
    """Returns each pair of column names that one of these recipes' corpora has, and that the table has too."""
    named = (corpus.columns or [] for recipe in line for corpus in recipe.corpora.values())
    pairs = {frozenset(names): names for names in named if len(names) == 2 and not any(map(str.isdecimal, names))}
    return [names for names in pairs.values() if _has_columns(file, names, fetcher)]


def _likeliest(
    directions: Sequence[Direction], sample: Sequence[Pair], recipe: Recipe, corpora: Mapping[str, PreparedCorpus]
) -> Direction:
    """Returns the direction whose languages, as the run's own rows spell them, are most like the two columns."""
    known = _known_letter_runs(recipe, corpora)
    columns = [letter_runs(column) for column in zip(*sample, strict=True)]

    def familiar_runs(direction: Direction) -> int:
        return sum(run in known[language] for language, runs in zip(direction, columns, strict=True) for run in runs)

    return max(directions, key=familiar_runs)


def _known_letter_runs(recipe: Recipe, corpora: Mapping[str, PreparedCorpus]) -> dict[str, set[str]]:
    """Returns, by language, the runs of letters that a run's own rows have."""
    known: dict[str, set[str]] = {code: set() for code in recipe.language_codes}
    for name, corpus in corpora.items():
        for part in corpus.parts.values():
            for language, text in part.sample(_ROWS_JUDGED, recipe.stored_languages(recipe.corpora[name])):
                known[language].update(letter_runs(text))
    return known
