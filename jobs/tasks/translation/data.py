"""How translation checks, splits and compares its corpora."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.core.locations import Location
from lrmt.jobs.data.diagnostics import judge_columns
from lrmt.jobs.data.findings import Findings
from lrmt.jobs.data.lineage import Lineage, lineage_of_run
from lrmt.jobs.data.prepared import PreparedCorpus
from lrmt.jobs.data.readers.columns import MissingColumnError
from lrmt.jobs.data.readers.reading import Batch, PairReader, is_local_corpus, whole_downloads
from lrmt.jobs.data.readers.streams import Fetcher, File
from lrmt.jobs.data.snapshots import Snapshot, take_snapshot
from lrmt.jobs.data.splitting import SplitWriter
from lrmt.jobs.data.text_splitter import write_text_split
from lrmt.jobs.data.validation import errors_under, refuse_swapped_columns
from lrmt.jobs.models.base_model import BaseModel
from lrmt.jobs.recipes.corpora import Corpus
from lrmt.jobs.recipes.orthography import rules_for_corpus
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.tasks.protocol import TaskData, TestSets, TokenizerFit

_FIRST_PAIRS_CHECKED = 400
_TEST_PAIRS_CHECKED = 200_000
# Faults further into a remote corpus are found by `prepare`, which is still before any training.
_REMOTE_PAIRS_CHECKED = 100
_UNKNOWN_CHARACTERS_SHOWN = 8


class TranslationData(TaskData):
    """Corpora of sentence pairs."""

    @property
    def write_split(self) -> SplitWriter:
        return write_text_split

    def check_corpus(self, recipe: Recipe, name: str, corpus: Corpus, fetcher: Fetcher) -> None:
        first_rows = _read_first_rows(name, corpus, fetcher, _FIRST_PAIRS_CHECKED)
        if first_rows:
            findings = Findings()
            judge_columns(first_rows, recipe.stored_languages(corpus), corpus.clean, findings)
            refuse_swapped_columns(name, findings.swapped)

    def check_test_set(self, name: str, corpus: Corpus, fetcher: Fetcher) -> None:
        _read_first_rows(name, corpus, fetcher, _TEST_PAIRS_CHECKED)

    def require_room(self, recipe: Recipe, fetcher: Fetcher) -> None:
        """The size of a text corpus is known only once it has been read, so nothing is refused here."""

    def check_tokenizer(self, recipe: Recipe, base: BaseModel) -> None:
        base.text_family.prompts.check_languages(recipe.trained_directions, recipe.model.new_languages)

    def fit_tokenizer(
        self,
        recipe: Recipe,
        base: BaseModel,
        corpora: Mapping[str, PreparedCorpus],
        text_folder: Path,
        on_progress: Callable[[str], None],
    ) -> TokenizerFit:
        from lrmt.jobs.tasks.translation.coverage import fit_tokenizer  # This imports transformers, which is slow.

        added_tokens, by_corpus = fit_tokenizer(recipe, base, corpora, text_folder, on_progress)
        warnings = []
        for name, coverage in by_corpus.items():
            lacking = [each for each in coverage["unknown_characters"] if not each["added"]]
            if lacking:
                shown = lacking[:_UNKNOWN_CHARACTERS_SHOWN]
                commonest = ", ".join(f"{each['character']!r} ({each['count']:,})" for each in shown)
                warnings.append(f"{name}: characters that the model can neither read nor write: {commonest}.")
        return TokenizerFit(added_tokens, by_corpus, warnings)

    def save_lineage(
        self,
        recipe: Recipe,
        corpora: Mapping[str, PreparedCorpus],
        inherited: Lineage,
        text_folder: Path,
        on_progress: Callable[[str], None],
    ) -> None:
        typed = [name for name, corpus in recipe.corpora.items() if corpus.is_stored_as_typed]
        on_batch = partial(on_progress, "listing the sentences")
        rules = {name: rules_for_corpus(recipe, corpus) for name, corpus in recipe.corpora.items()}
        inherited.with_corpora(corpora, rules, on_batch, typed).save(text_folder)

    def read_test_sets(self, recipe: Recipe, given: Mapping[str, Corpus], fetcher: Fetcher) -> TestSets:
        snapshots = {name: _read_test_set(recipe, name, corpus, fetcher) for name, corpus in given.items()}
        notes = []
        for name, snapshot in snapshots.items():
            findings = snapshot.findings()
            if findings.swapped and not given[name].columns:
                raise InputError(f"{name}: {findings.swapped} If they are right as they are, add `--columns 1,2`.")
            notes += [f"{name}: {warning}" for warning in findings.warnings]
            if empty_rows := findings.counts.get("empty"):
                notes.append(f"{name}: rows left out because they have an empty side: {empty_rows:,}.")
        parts = {name: snapshot.as_part() for name, snapshot in snapshots.items()}
        return TestSets(parts, given, are_own=False, notes=notes)

    def find_seen_rows(
        self,
        recipe: Recipe,
        run_folder: Path,
        corpora: Mapping[str, PreparedCorpus],
        tests: TestSets,
        on_batch: Callable[[], None],
    ) -> dict[str, list[int]]:
        lineage = lineage_of_run(run_folder, on_batch)
        seen = {}
        for name, part in tests.parts.items():
            corpus = tests.settings[name]
            seen[name] = lineage.trained_rows(part, rules_for_corpus(recipe, corpus), corpus.is_stored_as_typed)
        return seen


def _read_first_rows(name: str, corpus: Corpus, fetcher: Fetcher, pairs: int) -> Batch | None:
    """Returns the first rows, or None for a remote file that would have to be downloaded whole.

    Of such a file, it only checks that it is there.
    """
    limit = min(corpus.limit or pairs, pairs if is_local_corpus(corpus) else _REMOTE_PAIRS_CHECKED)
    with errors_under(f"corpora.{name}"):
        if bulky := whole_downloads(corpus):
            _require_reachable(bulky, corpus.encoding, fetcher)
            return None
        # Every batch up to the limit is read, since each may hold a fault.
        first, *_ = PairReader(corpus.model_copy(update={"limit": limit}), fetcher).batches()
        return first


def _require_reachable(locations: Sequence[Location], encoding: str, fetcher: Fetcher) -> None:
    for location in locations:
        with File(Location(location.container), encoding, fetcher, only_start=True).open():
            pass


def _read_test_set(recipe: Recipe, name: str, corpus: Corpus, fetcher: Fetcher) -> Snapshot:
    """A table that has the column names of one of the recipe's corpora is read by those, whatever their order."""
    rules = rules_for_corpus(recipe, corpus)
    if corpus.columns is None and len(corpus.locations) == 1:
        for known in recipe.corpora.values():
            # The positions of one file's columns say nothing about another file.
            has_same_languages = recipe.stored_languages(known) == recipe.stored_languages(corpus)
            if has_same_languages and known.columns and not any(column.isdecimal() for column in known.columns):
                with suppress(MissingColumnError):
                    return take_snapshot(name, corpus.model_copy(update={"columns": known.columns}), rules, fetcher)
    return take_snapshot(name, corpus, rules, fetcher)
