"""What `init` needs to know about a user's file: its columns, their languages, and its size."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, NamedTuple

from lrmt.jobs.core.errors import InputError, UnclearChoiceError
from lrmt.jobs.data.column_languages import (
    are_alike,
    label_of_file,
    language_in_heading,
    languages_of_columns,
    with_script,
)
from lrmt.jobs.data.readers.reading import Pair, PairReader
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.languages.codes import require_known_language
from lrmt.jobs.languages.orthography import rules_for
from lrmt.jobs.recipes.corpora import Corpus
from lrmt.jobs.recipes.validation import validated

# It is given a question, and the option that would have answered it. It returns the answer, or raises InputError.
Ask = Callable[[str, str], str]

ROWS_SURVEYED = 20_000
_ROWS_JUDGED = 2000
_SHARE_TYPED_WITHOUT_LETTERS = 0.02
_EXAMPLE_CHARACTERS = 50
_ROWS_FOR_AN_EXAMPLE = 20
_TELLING_CHARACTERS = 20
_MOST_TRIES = 3


class Survey(NamedTuple):
    settings: dict[str, Any]  # These are the keys of a recipe's corpus that read the file.
    languages: list[str]  # These are the source's and then the target's.
    pairs: int  # This counts distinct pairs, up to ROWS_SURVEYED.
    example: Pair


def survey_file(settings: dict[str, Any], languages: Sequence[str] | None, ask: Ask, fetcher: Fetcher) -> Survey:
    """`settings` has what the user has said about the file, and `languages` any that they named, the source first."""
    has_named_columns = "columns" in settings
    settings, pairs, headings = _read(settings, languages or (), ask, fetcher)
    columns = [list(column) for column in zip(*pairs[:_ROWS_JUDGED], strict=True)]
    is_aligned = len(settings["from"]) == 2
    labels = list(map(label_of_file, settings["from"])) if is_aligned else headings or ["", ""]
    found = languages_of_columns(labels, columns)

    if languages:
        for language in languages:
            require_known_language(language.replace(" ", ""))
        given = [with_script(language, []) for language in languages]
        is_reversed = any(map(are_alike, given, found[::-1])) and not any(map(are_alike, given, found))
        if is_reversed and not has_named_columns:
            columns.reverse()
            headings.reverse()
            settings["from"] = settings["from"][::-1]
        codes = list(map(with_script, languages, columns))
    else:
        shown = settings["from"] if is_aligned else labels
        codes = [
            code or _ask_language(label, each, ask) for code, label, each in zip(found, shown, columns, strict=True)
        ]

    if not is_aligned and len(set(headings)) == 2:
        settings["columns"] = headings  # The recipe then reads the same columns after others have been added.
    elif languages and is_reversed and not has_named_columns and not is_aligned:
        settings["columns"] = ["2", "1"]
    if any(map(_is_typed_without_its_letters, codes, columns)):
        settings["clean"] = {"keyboard": True}
    return Survey(settings, codes, len(set(pairs)), _telling_pair(list(zip(*columns, strict=True))))


def _telling_pair(pairs: Sequence[Pair]) -> Pair:
    """Returns a pair by which the user can tell the columns apart, which a first row such as `OK, OK` would not do."""
    return next((pair for pair in pairs if pair[0] != pair[1] and len(pair[0]) >= _TELLING_CHARACTERS), pairs[0])


def _read(
    settings: dict[str, Any], languages: Sequence[str], ask: Ask, fetcher: Fetcher
) -> tuple[dict[str, Any], list[Pair], list[str]]:
    """Returns the settings with any answers added, the first pairs, and the headings of their two columns."""
    settings = dict(settings)
    for _ in range(_MOST_TRIES):
        reader = PairReader(validated(Corpus, settings | {"limit": ROWS_SURVEYED}), fetcher, languages)
        try:
            return settings, list(islice(reader, ROWS_SURVEYED)), list(reader.findings.headings)
        except UnclearChoiceError as unclear:
            listed = ", ".join(unclear.choices)
            if unclear.key == "sheet":
                settings["sheet"] = ask(f"Which sheet holds the pairs? The sheets are: {listed}.", "--sheet NAME")
            elif named := _columns_in(languages, unclear.choices):
                settings["columns"] = named
            else:
                question = f"Which two columns hold the pairs, the source first? The columns are: {listed}."
                settings["columns"] = [each.strip() for each in ask(question, "--columns A,B").split(",")]
    raise InputError("it is still not clear how to read the file; give --columns or --sheet")


def _columns_in(languages: Sequence[str], headings: Sequence[str]) -> list[str]:
    """Returns the headings that name these languages, or none unless each language has exactly one."""
    found = [
        [each for each in headings if are_alike(language_in_heading(each), with_script(language, []))]
        for language in languages
    ]
    return [heading for (heading,) in found] if all(len(each) == 1 for each in found) else []


def _ask_language(label: str, sentences: Sequence[str], ask: Ask) -> str:
    example = max(sentences[:_ROWS_FOR_AN_EXAMPLE], key=len)[:_EXAMPLE_CHARACTERS]
    question = f"Which language is '{label}' in, which has '{example}'? Give its English name or its ISO 639 code."
    for tries_left in reversed(range(_MOST_TRIES)):
        code = with_script(ask(question, "--languages SOURCE,TARGET").strip(), sentences)
        try:
            require_known_language(code)
            break
        except InputError as error:
            if not tries_left:
                raise
            question = str(error)
    return code


def _is_typed_without_its_letters(language: str, sentences: Sequence[str]) -> bool:
    rules = rules_for(language)
    as_written, as_typed = rules.apply(sentences), rules.apply(sentences, keyboard=True)
    changed = sum(first != second for first, second in zip(as_written, as_typed, strict=True))
    return changed >= _SHARE_TYPED_WITHOUT_LETTERS * len(sentences)
