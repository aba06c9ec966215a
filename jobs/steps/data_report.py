"""The report on a recipe's data, which `data check` prints and `prepare` stores."""

import tempfile
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.core.locations import Location, name_after
from lrmt.jobs.data.audio_splitter import settled_normaliser
from lrmt.jobs.data.column_languages import languages_of_columns
from lrmt.jobs.data.lineage import Lineage, inherited_lineage
from lrmt.jobs.data.prepared import PreparedCorpus, open_prepared
from lrmt.jobs.data.readers.reading import PairReader
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.data.run_data import runs_folder
from lrmt.jobs.data.store import prepare_corpora
from lrmt.jobs.data.validation import require_every_corpus_used
from lrmt.jobs.languages.builtin import guess_language
from lrmt.jobs.languages.letter_learning import learn_normaliser
from lrmt.jobs.models.scratch import outline_model
from lrmt.jobs.recipes.corpora import Corpus
from lrmt.jobs.recipes.loading import anchor_base
from lrmt.jobs.recipes.orthography import rules_for_corpus
from lrmt.jobs.recipes.phases import Phase
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.recipes.translation import TranslationRecipe
from lrmt.jobs.recipes.validation import validated
from lrmt.jobs.steps.language_check import UNKNOWN_LANGUAGES, require_known_languages
from lrmt.jobs.tasks import task_for
from lrmt.jobs.tasks.protocol import TokenizerFit
from lrmt.jobs.training.dev_sets import dev_name
from lrmt.jobs.training.sampler import mix_weights

_ROWS_TO_GUESS_FROM = 1000
_ROWS_TO_FIND_LETTERS_IN = 2000


def corpus_warnings(recipe: Recipe, corpora: Mapping[str, PreparedCorpus], inherited: Lineage) -> list[str]:
    """Returns what cleaning found, and which test rows the base model has seen. `inherited` is that model's lineage."""
    warnings = [f"{name}: {warning}" for name, corpus in corpora.items() for warning in corpus.report["warnings"]]
    for name, corpus in corpora.items():
        if "test" not in corpus.parts:
            continue
        test, settings = corpus.parts["test"], recipe.corpora[name]
        seen_rows = inherited.trained_rows(test, rules_for_corpus(recipe, settings), settings.is_stored_as_typed)
        if seen_rows:
            warnings.append(
                f"{name}: {len(seen_rows):,} of its {test.pairs:,} test rows have a sentence that the base model was "
                "trained on, and will be left out of the scores."
            )
    return warnings


def report_without_model(recipe: Recipe, prepared: Path, inherited: Lineage) -> dict[str, Any]:
    """Returns the report on the split in the folder `prepared`, as far as it can be made without a tokenizer."""
    corpora = open_prepared(prepared)
    warnings = corpus_warnings(recipe, corpora, inherited)
    for phase in recipe.phases:
        if phase.patience and not dev_name(recipe, phase, corpora):
            warnings.append(
                f"{phase.name}: there are no dev rows, so it cannot stop early. Add `holdout: {{dev: 100}}`."
            )
    return {
        "languages": recipe.languages.model_dump(),
        "language_pairs": [pair.model_dump() for pair in recipe.language_pairs],
        "corpora": {
            name: corpus.report | {"dropped_file": str(prepared / f"{name}.dropped.txt")}
            for name, corpus in corpora.items()
        },
        "letters": _letters_by_language(recipe, corpora),
        "added_tokens": [],
        "phases": {phase.name: _corpus_shares(recipe, phase, corpora) for phase in recipe.phases},
        "warnings": warnings,
    }


def report_with_model(recipe: Recipe, prepared: Path, inherited: Lineage, fit: TokenizerFit) -> dict[str, Any]:
    """Returns the whole report, with what fitting the model's tokenizer to the corpora has shown."""
    report = report_without_model(recipe, prepared, inherited)
    report["added_tokens"] = fit.added_tokens
    for name, coverage in fit.by_corpus.items():
        report["corpora"][name] |= coverage
    report["warnings"] += fit.warnings
    return report


def check_data(recipe: Recipe, fetcher: Fetcher, with_model: bool) -> dict[str, Any]:
    """Splits the corpora in the cache and reports on them. A model that cannot be had costs only a warning."""
    task_data = task_for(recipe).data
    require_known_languages(recipe, with_model)
    require_every_corpus_used(recipe)
    inherited = inherited_lineage(recipe, runs_folder(fetcher.cache))
    prepared = prepare_corpora(recipe, fetcher, task_data.write_split, inherited)
    unchecked = []
    if recipe.languages.source in UNKNOWN_LANGUAGES or recipe.languages.target in UNKNOWN_LANGUAGES:
        unchecked.append("spelling and the order of the columns were not checked. Give --languages.")
    if with_model:
        with tempfile.TemporaryDirectory() as folder:
            try:
                base = outline_model(recipe, open_prepared(prepared), Path(folder), fetcher.on_progress)
                task_data.check_tokenizer(recipe, base)
            except InputError as error:
                unchecked.append(f"the tokenizer was not checked. {error}")
            else:
                fit = task_data.fit_tokenizer(recipe, base, open_prepared(prepared), Path(folder), fetcher.on_progress)
                return report_with_model(recipe, prepared, inherited, fit)
    report = report_without_model(recipe, prepared, inherited)
    report["warnings"] += unchecked
    return report


def recipe_for_file(corpus: Corpus, languages: Sequence[str] | None, model: str | None, fetcher: Fetcher) -> Recipe:
    """Returns the smallest recipe that trains on one corpus, so that a file is checked just as a recipe's corpus is."""
    if languages is None:
        languages = _guess_languages(corpus, fetcher)
    if len(languages) != 2:
        raise InputError("give two languages, such as twi_Latn,eng_Latn")
    name = name_after(Location.parse(corpus.locations[0]).name, "corpus")
    document = {
        "languages": {"source": languages[0], "target": languages[1]},
        "model": {"base": anchor_base(model, Path.cwd()) if model else "none"},
        "corpora": {name: corpus},
        "phases": [{"name": "main", "corpus": name}],
    }
    return validated(TranslationRecipe, document)


def _guess_languages(corpus: Corpus, fetcher: Fetcher) -> Sequence[str]:
    reader = PairReader(corpus.model_copy(update={"limit": corpus.limit or _ROWS_TO_GUESS_FROM}), fetcher)
    columns = list(zip(*reader, strict=True))
    named = languages_of_columns(reader.findings.headings or ["", ""], columns)
    source, target = (code or guess_language(column) for code, column in zip(named, columns, strict=True))
    if source == target:
        return UNKNOWN_LANGUAGES
    return source or UNKNOWN_LANGUAGES[0], target or UNKNOWN_LANGUAGES[1]


def _letters_by_language(recipe: Recipe, corpora: Mapping[str, PreparedCorpus]) -> dict[str, str]:
    """Returns the marks and symbols that each language is spelt with.

    A split of transcripts has settled them. Sentences keep every character, so for them a sample is enough.
    """
    languages = recipe.languages
    if not task_for(recipe).inputs_are_text:
        settled = settled_normaliser(corpora).as_json()
        return {languages.target: settled["letters"]} if settled else {}
    text: dict[str, list[str]] = {code: [] for code in recipe.language_codes}
    for name, corpus in corpora.items():
        for row in islice(corpus.parts["train"].read(), _ROWS_TO_FIND_LETTERS_IN) if "train" in corpus.parts else ():
            for language, sentence in dict(
                zip(recipe.stored_languages(recipe.corpora[name]), row, strict=True)
            ).items():
                text[language].append(sentence)
    return {language: learn_normaliser(sentences).letters for language, sentences in text.items()}


def _corpus_shares(recipe: Recipe, phase: Phase, corpora: Mapping[str, PreparedCorpus]) -> dict[str, float]:
    """Where sizes decide the shares, they are taken in rows, or for batches of tokens in bytes."""
    streams = recipe.streams(phase)
    sizes = []
    for name, directions, _ in streams:
        part = corpora[name].parts.get("train")
        size = 1 if part is None else Path(part.path).stat().st_size if phase.batch_tokens else part.pairs
        sizes.append(size * len(directions))
    weights = mix_weights([stream.weight for stream in streams], sizes, phase)
    return {stream.corpus: weight / sum(weights) for stream, weight in zip(streams, weights, strict=True)}
