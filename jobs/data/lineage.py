"""The sentences that a model was trained on or kept from, through every run that it descends from.

They travel with the model as hashes, in a file that each checkpoint and merged export carries.
"""

import logging
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.keys import NO_KEYS, Hashes, RowKeys, union
from lrmt.jobs.data.prepared import Part, PreparedCorpus
from lrmt.jobs.data.readers.reading import Pair
from lrmt.jobs.data.run_data import DATA_FOLDER, INPUTS_FILE, TEXT_FOLDER, DamagedDataError, open_checked, read_inputs
from lrmt.jobs.data.spellings import spell_column
from lrmt.jobs.languages.characters import JoinedSentences
from lrmt.jobs.languages.orthography import InputRules, saved_rules
from lrmt.jobs.recipes.models import Model
from lrmt.jobs.recipes.schema import Recipe

LINEAGE_FILE = "sentence_hashes.npz"
_ROWS_AT_A_TIME = 4096
_RUN_ON_A_CARD = re.compile(r"^# ([a-z0-9-]+)\n\n.* trained with lrmt-jobs from ", re.MULTILINE)
logger = logging.getLogger(__name__)


class Lineage(NamedTuple):
    """The sorted keys of the cells and sentences, in either language, that were in each kind of part."""

    train: Hashes = NO_KEYS
    dev: Hashes = NO_KEYS
    test: Hashes = NO_KEYS

    def with_corpora(
        self,
        corpora: Mapping[str, PreparedCorpus],
        rules: Mapping[str, Sequence[InputRules]],
        on_batch: Callable[[], None],
        typed: Collection[str] = (),
    ) -> "Lineage":
        """Returns the lineage of a model that goes on to train on these corpora.

        `rules` has those of each corpus's two columns, and the corpora named in `typed` still need the keyboard repair.
        `on_batch` is called every few thousand rows, and may raise an exception to stop the work.
        """
        keys = {kind: [known] for kind, known in self._asdict().items()}
        for name, corpus in corpora.items():
            for kind, part in corpus.parts.items():
                for batch in _read_keys(part.read(), rules[name], keyboard=name in typed):
                    keys[kind] += [batch.cells.ravel(), batch.sentences]
                    on_batch()
        return Lineage(**{kind: union(*found) for kind, found in keys.items()})

    def trained_rows(self, part: Part, rules: Sequence[InputRules], keyboard: bool = False) -> list[int]:
        """Returns the rows of a part, counted from 0, that share a sentence with the training data."""
        return _rows_with_any(self.train, part.read(), rules, keyboard)

    def held_out_rows(self, pairs: Iterable[Pair], rules: Sequence[InputRules]) -> list[int]:
        """Returns the pairs, counted from 0, that share a sentence with a dev set or a test set."""
        return _rows_with_any(union(self.dev, self.test), pairs, rules, keyboard=False)

    def save(self, folder: Path) -> None:
        """Writes the lineage into a model's folder."""
        np.savez(folder / LINEAGE_FILE, train=self.train, dev=self.dev, test=self.test)


def inherited_lineage(recipe: Recipe, runs: Path) -> Lineage:
    """Returns the joint lineage of the recipe's base model and of the runs that translate its text.

    A model learns from those runs' translations, so what they trained on cannot be an honest test of it.
    """
    lineage = _lineage_of_base(recipe.model, runs)
    for folder in {corpus.translator.folder for corpus in recipe.corpora.values() if corpus.translator}:
        lineage = Lineage(*map(union, lineage, lineage_of_run(folder)))
    return lineage


def _lineage_of_base(model: Model, runs: Path) -> Lineage:
    """It is empty for a model that no run of ours made."""
    if model.parent:
        return lineage_of_run(model.parent.folder)
    if model.base and model.is_local_folder:
        return _lineage_of_folder(Path(model.base), runs)
    return Lineage()


def lineage_of_run(run_folder: Path, on_batch: Callable[[], None] = lambda: None) -> Lineage:
    """Returns a prepared run's lineage. Runs from before version 0.4 stored none, so theirs comes from their data."""
    if (run_folder / TEXT_FOLDER / LINEAGE_FILE).exists():
        return _load(run_folder / TEXT_FOLDER / LINEAGE_FILE)
    inputs = read_inputs(run_folder)
    base = (run_folder / inputs["model"]).resolve()
    corpora = open_checked(run_folder / DATA_FOLDER, inputs["data"])
    inherited = _lineage_of_folder(base, run_folder.parent)
    return inherited.with_corpora(corpora, dict.fromkeys(corpora, saved_rules(run_folder / TEXT_FOLDER)), on_batch)


def run_holding(checkpoint: Path) -> Path | None:
    """Returns the folder of the run that a checkpoint or merged model lies in, or None if it lies in none."""
    phases = checkpoint.resolve().parent.parent
    if phases.name == "phases" and (phases.parent / INPUTS_FILE).exists():
        return phases.parent
    return None


def run_behind(model_folder: Path, runs: Path) -> Path | None:
    """Returns the folder of the run that a checkpoint lies in, or that an export's model card names, or None."""
    if run_folder := run_holding(model_folder):
        return run_folder
    card = model_folder / "README.md"
    named = _RUN_ON_A_CARD.search(card.read_text("utf-8", errors="replace")) if card.is_file() else None
    return runs / named[1] if named else None


def _rows_with_any(wanted: Hashes, pairs: Iterable[Pair], rules: Sequence[InputRules], keyboard: bool) -> list[int]:
    if not len(wanted):
        return []
    found = (is_found for batch in _read_keys(pairs, rules, keyboard) for is_found in batch.rows_with_any(wanted))
    return [row for row, is_found in enumerate(found) if is_found]


def _read_keys(rows: Iterable[Pair], rules: Sequence[InputRules], keyboard: bool = False) -> Iterator[RowKeys]:
    """Yields the keys of the rows in batches.

    Both languages' repairs are made on both sides, since an ancestor may have had its columns the other way round.
    """
    first_rules = [each.first_version or each for each in rules]
    pairs = iter(rows)
    while batch := list(islice(pairs, _ROWS_AT_A_TIME)):
        columns = []
        for side, column in enumerate(zip(*batch, strict=True)):
            repaired = JoinedSentences(_repaired(column, side, rules, keyboard))
            as_first_repaired = None if first_rules == list(rules) else _repaired(column, side, first_rules, keyboard)
            columns.append(spell_column(repaired, as_first_repaired).keys)
        yield RowKeys.of_columns(*columns)


def _repaired(column: Sequence[str], side: int, rules: Sequence[InputRules], keyboard: bool) -> Sequence[str]:
    if keyboard:
        column = rules[side].apply(column, keyboard=True)
    for language_rules in rules:
        column = language_rules.apply(column)
    return column


def _lineage_of_folder(folder: Path, runs: Path) -> Lineage:
    """A model from before version 0.4 has no lineage file, so the run that made it is asked, if it is in this home."""
    if (folder / LINEAGE_FILE).exists():
        return _load(folder / LINEAGE_FILE)
    run_folder = run_behind(folder, runs)
    if run_folder is None:
        return Lineage()
    if run_holding(folder):
        return lineage_of_run(run_folder)
    if run_folder.exists():
        with suppress(DamagedDataError):
            return lineage_of_run(run_folder)
    logger.warning(
        "%s came from the run %s, whose rows are not in this home, so they cannot be kept out of the test sets. "
        "Export it again where it was trained, or bring the run here with `pack` and `unpack`.",
        folder,
        run_folder.name,
    )
    return Lineage()


def _load(path: Path) -> Lineage:
    try:
        with np.load(path) as saved:
            return Lineage(saved["train"], saved["dev"], saved["test"])
    except (BadZipFile, ValueError, KeyError, EOFError):
        raise InputError(f"{path}, which lists what its model was trained on, is damaged; copy it again") from None
