"""The test sets of an `evaluate` step, and which of their rows were trained on."""

from collections.abc import Callable, Mapping
from contextlib import suppress

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.audio.clips import find_heard_clips
from lrmt.jobs.data.lineage import lineage_of_run
from lrmt.jobs.data.prepared import Part, PreparedCorpus, open_prepared
from lrmt.jobs.data.readers.columns import MissingColumnError
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.data.snapshots import Snapshot, take_snapshot
from lrmt.jobs.data.store import prepare_corpora
from lrmt.jobs.languages.orthography import rules_for_recipe
from lrmt.jobs.recipes.corpora import Corpus
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.steps.contract import StepSpec


def choose_tests(
    spec: StepSpec, corpora: Mapping[str, PreparedCorpus], fetcher: Fetcher
) -> tuple[dict[str, Part], list[str]]:
    """By name, and warnings about any that were read just now."""
    if not (given := _given_tests(spec)):
        return {name: corpus.parts["test"] for name, corpus in corpora.items() if "test" in corpus.parts}, []
    if spec.recipe.task == "speech":
        return _read_clips(spec.recipe, given, fetcher)
    snapshots = {name: _read(spec, name, corpus, fetcher) for name, corpus in given.items()}
    notes = []
    for name, snapshot in snapshots.items():
        findings = snapshot.findings()
        if findings.swapped and not given[name].columns:
            raise InputError(f"{name}: {findings.swapped} If they are right as they are, add `--columns 1,2`.")
        notes += [f"{name}: {warning}" for warning in findings.warnings]
        if empty := findings.counts.get("empty"):
            notes.append(f"{name}: rows left out because they have an empty side: {empty:,}.")
    return {name: snapshot.as_part() for name, snapshot in snapshots.items()}, notes


def find_seen(
    spec: StepSpec, tests: Mapping[str, Part], corpora: Mapping[str, PreparedCorpus], on_batch: Callable[[], None]
) -> dict[str, list[int]]:
    """For each test set, the rows that this run or an ancestor has met in training, counted from 0."""
    if spec.recipe.task == "speech":
        # A run's own test clips were kept apart from its training clips as far as its recipe asked.
        trained = [corpora[name].parts["train"] for name in spec.recipe.trained_corpora] if _given_tests(spec) else []
        held_out = [part for corpus in corpora.values() for kind, part in corpus.parts.items() if kind != "train"]
        return find_heard_clips(tests, trained, held_out)
    lineage, rules = lineage_of_run(spec.training_folder, on_batch), rules_for_recipe(spec.recipe)
    return {name: lineage.trained_rows(part, rules, is_typed(spec, name)) for name, part in tests.items()}


def is_typed(spec: StepSpec, test_set: str) -> bool:
    """Whether the test set's sources still need the keyboard repair."""
    return (_given_tests(spec) or spec.recipe.corpora)[test_set].is_stored_as_typed


def _given_tests(spec: StepSpec) -> dict[str, Corpus]:
    """Those that take the place of the run's own."""
    return spec.rescoring.request.tests if spec.rescoring else {}


def _read_clips(recipe: Recipe, tests: Mapping[str, Corpus], fetcher: Fetcher) -> tuple[dict[str, Part], list[str]]:
    parts, notes = {}, []
    for name, corpus in open_prepared(prepare_corpora(recipe.model_copy(update={"corpora": tests}), fetcher)).items():
        parts[name] = corpus.parts["test"]
        notes += [f"{name}: {warning}" for warning in corpus.report["warnings"]]
        notes += [
            f"{name}: clips left out as {why.replace('_', ' ')}: {count:,}." for why, count in corpus.dropped.items()
        ]
    return parts, notes


def _read(spec: StepSpec, name: str, corpus: Corpus, fetcher: Fetcher) -> Snapshot:
    """A table with the column names of one of the recipe's corpora is read by those, whatever their order."""
    rules = rules_for_recipe(spec.recipe)
    if corpus.columns is None and len(corpus.locations) == 1:
        for columns in filter(None, (each.columns for each in spec.recipe.corpora.values())):
            if any(map(str.isdecimal, columns)):
                continue  # positions in one file say nothing of another
            with suppress(MissingColumnError):
                return take_snapshot(name, corpus.model_copy(update={"columns": columns}), rules, fetcher)
    return take_snapshot(name, corpus, rules, fetcher)
