"""The test sets of an `evaluate` step, and which of their rows were trained on."""

from collections.abc import Callable, Mapping
from contextlib import suppress

from lrmt.jobs.corpus.columns import MissingColumnError
from lrmt.jobs.corpus.overlap import find_seen_rows
from lrmt.jobs.corpus.prepared import Part, PreparedCorpus, open_prepared
from lrmt.jobs.corpus.snapshots import Snapshot, take_snapshot
from lrmt.jobs.corpus.store import whole_part
from lrmt.jobs.corpus.streams import Fetcher
from lrmt.jobs.orthography.rules import rules_for_recipe
from lrmt.jobs.recipes.corpora import Corpus
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.speech.clips import find_heard_clips
from lrmt.jobs.speech.preparation import prepare_clips
from lrmt.jobs.steps.contract import StepSpec


def choose_tests(
    spec: StepSpec, corpora: Mapping[str, PreparedCorpus], fetcher: Fetcher
) -> tuple[dict[str, Part], list[str]]:
    """By name, and warnings about any that were read just now."""
    if not spec.rescoring or not spec.rescoring.request.tests:
        return {name: corpus.parts["test"] for name, corpus in corpora.items() if "test" in corpus.parts}, []
    if spec.recipe.task == "speech":
        return _read_clips(spec.recipe, spec.rescoring.request.tests, fetcher)
    snapshots = {name: _read(spec, name, corpus, fetcher) for name, corpus in spec.rescoring.request.tests.items()}
    notes = []
    for name, snapshot in snapshots.items():
        findings = snapshot.findings()
        notes += [f"{name}: {warning}" for warning in findings.warnings]
        if empty := findings.counts.get("empty"):
            notes.append(f"{name}: rows left out because they have an empty side: {empty:,}.")
    return {name: whole_part(snapshot) for name, snapshot in snapshots.items()}, notes


def _training_files(spec: StepSpec, corpora: Mapping[str, PreparedCorpus]) -> list[str]:
    """Those that may hold test sentences. A run's own test sets were taken out of its own training data."""
    paths = [path for ancestor in spec.recipe.model.ancestors for path in ancestor.training_files]
    if spec.rescoring and spec.rescoring.request.tests:
        paths += [corpora[name].parts["train"].path for name in spec.recipe.trained_corpora]
    return list(dict.fromkeys(paths))


def find_seen(
    spec: StepSpec, tests: Mapping[str, Part], corpora: Mapping[str, PreparedCorpus], on_batch: Callable[[], None]
) -> dict[str, list[int]]:
    if spec.recipe.task == "speech":
        return find_heard_clips(tests, _training_files(spec, corpora), on_batch)
    return find_seen_rows(tests, _training_files(spec, corpora), rules_for_recipe(spec.recipe), on_batch)


def _read_clips(recipe: Recipe, tests: Mapping[str, Corpus], fetcher: Fetcher) -> tuple[dict[str, Part], list[str]]:
    parts, notes = {}, []
    for name, corpus in open_prepared(prepare_clips(recipe, fetcher, tests)).items():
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
