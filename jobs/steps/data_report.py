"""The report on a recipe's data, which `data check` prints and `prepare` stores."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.core.locations import Location, name_after
from lrmt.jobs.data.fitness import require_every_corpus_used
from lrmt.jobs.data.lineage import Lineage, lineage_of_base
from lrmt.jobs.data.prepared import PreparedCorpus, open_prepared
from lrmt.jobs.data.readers.reading import PairReader
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.data.run_data import runs_folder
from lrmt.jobs.data.store import prepare_corpora
from lrmt.jobs.languages.builtin import guess_language
from lrmt.jobs.languages.normalising import normalise
from lrmt.jobs.languages.orthography import rules_for_recipe
from lrmt.jobs.models.base_model import BaseModel
from lrmt.jobs.models.families.speech import is_whisper
from lrmt.jobs.models.language_tags import check_languages
from lrmt.jobs.models.scratch import outline_model
from lrmt.jobs.recipes.corpora import Corpus
from lrmt.jobs.recipes.loading import anchor_base
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.recipes.translation import TranslationRecipe
from lrmt.jobs.recipes.validation import validated
from lrmt.jobs.tokenizers.alphabet import Alphabet
from lrmt.jobs.training.sampler import dev_corpus

_ROWS_TO_GUESS_FROM = 1000
_UNKNOWN = ("unknown-source", "unknown-target")


def corpus_warnings(recipe: Recipe, corpora: Mapping[str, PreparedCorpus], inherited: Lineage) -> list[str]:
    """`inherited` is the lineage of the base model."""
    warnings = [f"{name}: {each}" for name, corpus in corpora.items() for each in corpus.report["warnings"]]
    for name, corpus in corpora.items():
        keyboard = recipe.corpora[name].is_stored_as_typed
        test = corpus.parts.get("test")
        if test and (rows := inherited.trained_rows(test, rules_for_recipe(recipe), keyboard)):
            warnings.append(
                f"{name}: {len(rows):,} of its {test.pairs:,} test rows have a sentence that the base model was "
                "trained on, and will be left out of the scores."
            )
    return warnings


def report_on(recipe: Recipe, prepared: Path, inherited: Lineage) -> dict[str, Any]:
    corpora = open_prepared(prepared)
    warnings = corpus_warnings(recipe, corpora, inherited)
    for phase in (each for each in recipe.phases if each.patience and not dev_corpus(recipe, each, corpora)):
        warnings.append(f"{phase.name}: there are no dev rows, so it cannot stop early. Add `holdout: {{dev: 100}}`.")
    return {
        "languages": recipe.languages.model_dump(),
        "corpora": {
            name: corpus.report | {"dropped_file": str(prepared / f"{name}.dropped.txt")}
            for name, corpus in corpora.items()
        },
        "added_tokens": [],
        "phases": {
            phase.name: {
                name: share.weight / sum(each.weight for each in phase.mix.values())
                for name, share in phase.mix.items()
            }
            for phase in recipe.phases
        },
        "warnings": warnings,
    }


def report_with_model(
    recipe: Recipe,
    prepared: Path,
    inherited: Lineage,
    base: BaseModel,
    text_folder: Path,
    on_progress: Callable[[str], None],
) -> dict[str, Any]:
    """Leaves the extended tokenizer, if one is needed, in `text_folder`."""
    if recipe.task == "speech":
        return _report_with_alphabet(recipe, prepared, base, text_folder)
    from lrmt.jobs.tasks.translation.coverage import fit_tokenizer  # imports transformers

    report = report_on(recipe, prepared, inherited)
    report["added_tokens"], coverage = fit_tokenizer(recipe, base, open_prepared(prepared), text_folder, on_progress)
    for name, found in coverage.items():
        report["corpora"][name] |= found
        if lacking := [each for each in found["unknown_characters"] if not each["added"]]:
            commonest = ", ".join(f"{each['character']!r} ({each['count']:,})" for each in lacking[:8])
            report["warnings"].append(f"{name}: characters that the model can neither read nor write: {commonest}.")
    return report


def _report_with_alphabet(recipe: Recipe, prepared: Path, base: BaseModel, text_folder: Path) -> dict[str, Any]:
    report, corpora = report_on(recipe, prepared, Lineage()), open_prepared(prepared)
    if is_whisper(base):
        return report
    trained = [corpora[name].parts["train"] for name in recipe.trained_corpora if "train" in corpora[name].parts]
    alphabet = Alphabet.of(normalise(text) for part in trained for _, text in part.read())
    alphabet.save(text_folder)
    for name, corpus in corpora.items():
        held_out = (
            normalise(text) for kind, part in corpus.parts.items() if kind != "train" for _, text in part.read()
        )
        if lacking := [each for each in Alphabet.of(held_out).ids if each not in alphabet.ids]:
            cause = "held-out transcripts have characters that no training one has, so the model cannot write"
            report["warnings"].append(f"{name}: {cause}: {' '.join(lacking[:20])}")
    return report


def check_data(recipe: Recipe, fetcher: Fetcher, with_model: bool) -> dict[str, Any]:
    require_every_corpus_used(recipe)
    prepared, inherited = prepare_corpora(recipe, fetcher), lineage_of_base(recipe.model, runs_folder(fetcher.cache))
    unchecked = []
    if {recipe.languages.source, recipe.languages.target} & set(_UNKNOWN):
        unchecked.append("spelling and the order of the columns were not checked. Give --languages.")
    if with_model:
        with tempfile.TemporaryDirectory() as folder:
            try:
                base = outline_model(recipe, open_prepared(prepared), Path(folder), fetcher.on_progress)
                if recipe.task == "translation":
                    check_languages(base, recipe.directions(*recipe.phases), recipe.model.new_languages)
            except InputError as error:
                unchecked.append(f"the tokenizer was not checked. {error}")
            else:
                return report_with_model(recipe, prepared, inherited, base, Path(folder), fetcher.on_progress)
    report = report_on(recipe, prepared, inherited)
    report["warnings"] += unchecked
    return report


def recipe_around(corpus: Corpus, languages: Sequence[str] | None, model: str | None, fetcher: Fetcher) -> Recipe:
    """So that a file can be checked just as a recipe's corpus is."""
    if languages is None:
        sample = list(PairReader(corpus.model_copy(update={"limit": corpus.limit or _ROWS_TO_GUESS_FROM}), fetcher))
        guesses = [guess_language(side) for side in zip(*sample, strict=True)]
        languages = [
            guess if guess and len(set(guesses)) == 2 else name for guess, name in zip(guesses, _UNKNOWN, strict=True)
        ]
    if len(languages) != 2:
        raise InputError("give two languages, such as twi_Latn,eng_Latn")
    name = name_after(Location.parse(corpus.locations[0]).name, "corpus")
    document = {
        "languages": dict(zip(("source", "target"), languages, strict=True)),
        "model": {"base": anchor_base(model, Path.cwd()) if model else "none"},
        "corpora": {name: corpus},
        "phases": [{"name": "main", "corpus": name}],
    }
    return validated(TranslationRecipe, document)
