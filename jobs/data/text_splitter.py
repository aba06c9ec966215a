"""Splits a recipe's parallel text: gives every row its side, drops the rows that would leak, and writes the parts."""

import shutil
from contextlib import ExitStack
from itertools import compress, takewhile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lrmt.jobs.core import files
from lrmt.jobs.data.cleaning import RowStatus, RowStatuses, is_held_out, may_be_held_out
from lrmt.jobs.data.earlier_splits import earlier_splits, record_split
from lrmt.jobs.data.findings import EXAMPLES_PER_REASON, Findings
from lrmt.jobs.data.keys import NO_KEYS, Hashes, Mask, RowKeys, any_in, union
from lrmt.jobs.data.prepared import Part, PreparedCorpus, write_index
from lrmt.jobs.data.readers.reading import is_local_corpus
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.data.run_data import DamagedDataError
from lrmt.jobs.data.snapshots import Snapshot, take_snapshot
from lrmt.jobs.data.splitting import SplitContext, hold_out, holdout_count, picking_order, seeded_holdout
from lrmt.jobs.data.validation import UNUSED_CORPUS_WARNING, errors_under, unused_corpora
from lrmt.jobs.languages.orthography import InputRules
from lrmt.jobs.recipes.orthography import rules_for_corpus
from lrmt.jobs.recipes.schema import Recipe

_SIDES = (RowStatus.TRAIN, RowStatus.DEV, RowStatus.TEST)
_SIDE_OF_ROLE = {"train": RowStatus.TRAIN, "lexicon": RowStatus.TRAIN, "dev": RowStatus.DEV, "test": RowStatus.TEST}
_NOT_WORTH_LISTING = (RowStatus.LOW_SCORE, RowStatus.UNUSED)  # Nothing is wrong with these rows that a user could mend.
_ALWAYS_COUNTED = ("empty", "duplicate", "leaked")
_BYTES_AT_A_TIME = 1 << 22


def write_text_split(
    recipe: Recipe, fetcher: Fetcher, folder: Path, context: SplitContext, submitted: Path | None
) -> None:
    """Writes a split of parallel text into `folder`. See `SplitWriter`."""
    snapshots = {}
    for name in picking_order(recipe):
        corpus = recipe.corpora[name]
        kept = submitted / name if submitted and is_local_corpus(corpus) else None
        if kept and kept.exists():
            snapshots[name] = Snapshot(kept)
            if not snapshots[name].is_intact():
                raise DamagedDataError(f"the rows that `submit` kept in {kept} are damaged; submit the recipe again")
        else:
            with errors_under(f"corpora.{name}"):
                snapshots[name] = take_snapshot(name, corpus, rules_for_corpus(recipe, corpus), fetcher)
            if kept:
                shutil.copytree(snapshots[name].folder, kept, copy_function=files.link_or_copy)
    TextSplitter(recipe, snapshots, context, fetcher, folder).write()


class TextSplitter:
    """Splits cleaned corpora together, since a row that one of them holds out must not be trained on in another."""

    def __init__(
        self, recipe: Recipe, snapshots: dict[str, Snapshot], context: SplitContext, fetcher: Fetcher, folder: Path
    ) -> None:
        """The snapshots must be in `picking_order`."""
        self._recipe = recipe
        self._snapshots = snapshots
        self._context = context
        self._fetcher = fetcher
        self._folder = folder
        self._findings = {name: snapshot.findings() for name, snapshot in snapshots.items()}
        self._test_keys = NO_KEYS  # of the test rows of the corpora that have been split so far
        self._held_out_keys = NO_KEYS  # of their dev and test rows
        # These are the keys of the cells that those corpora hold out, by their languages and then by side.
        self._held_out_cells: dict[frozenset[str], dict[RowStatus, Hashes]] = {}

    def write(self) -> None:
        """Writes every corpus's parts, its list of dropped rows, and the index."""
        statuses = {name: self._assign_sides(name) for name in self._snapshots}
        for name in self._snapshots:
            self._drop_leaks(name, statuses[name])
        for name, corpus in self._recipe.corpora.items():
            if corpus.corrects:
                self._drop_corrected(name, statuses)
        for name in unused_corpora(self._recipe):
            statuses[name][statuses[name] == RowStatus.TRAIN] = RowStatus.UNUSED
            self._findings[name].warnings.append(UNUSED_CORPUS_WARNING)
        write_index(self._folder, {name: self._write_corpus(name, statuses[name]) for name in self._recipe.corpora})

    def _load_keys(self, name: str) -> RowKeys:
        """They are loaded again each time, so that only one corpus's keys are in memory."""
        keys = self._snapshots[name].row_keys()
        if self._context.whole_cells_only:
            return RowKeys(keys.cells, NO_KEYS, np.empty(0, np.int64))
        return keys

    def _assign_sides(self, name: str) -> RowStatuses:
        """Returns the status of each row, given what the corpora before this one hold out."""
        self._fetcher.on_progress(f"splitting {name}")
        corpus = self._recipe.corpora[name]
        keys = self._load_keys(name)
        cleaned = self._snapshots[name].array("statuses")
        eligible = may_be_held_out(cleaned)

        sides = np.full(len(cleaned), _SIDE_OF_ROLE[corpus.role], np.int8)
        if corpus.role == "dev":
            sides[keys.rows_with_any(self._test_keys)] = RowStatus.LEAKED
        elif corpus.role == "train":
            sides[keys.rows_with_any(self._held_out_keys)] = RowStatus.LEAKED
        if any(corpus.holdout.sizes) and not self._follow_other_languages(name, keys, eligible, sides):
            sides[eligible] = self._hold_out(name, keys, eligible, sides[eligible])
        # A row that is left for training keeps what cleaning said of it, such as that it is too long.
        statuses = np.where(eligible & (sides != RowStatus.TRAIN), sides, cleaned)
        statuses[statuses == RowStatus.RESPELLED] = RowStatus.DUPLICATE

        self._test_keys = union(self._test_keys, keys.of_rows(statuses == RowStatus.TEST))
        self._held_out_keys = union(self._held_out_keys, keys.of_rows(is_held_out(statuses)))
        cells = self._held_out_cells.setdefault(frozenset(self._recipe.stored_languages(corpus)), {})
        for side in (RowStatus.DEV, RowStatus.TEST):
            cells[side] = union(cells.get(side, NO_KEYS), keys.cells[statuses == side].ravel())
        return statuses

    def _follow_other_languages(self, name: str, keys: RowKeys, eligible: Mask, sides: RowStatuses) -> bool:
        """Holds out, in place, the rows whose sentence a corpus of other languages holds out, on the same side.

        They could not be trained on anyway. If each language of a wide table drew rows of its own, every language would
        lose all of those rows. Returns whether this gave at least half of the rows that each side wants.
        """
        corpus = self._recipe.corpora[name]
        languages = frozenset(self._recipe.stored_languages(corpus))
        others = [cells for codes, cells in self._held_out_cells.items() if codes != languages]
        if not others:
            return False
        has_enough = True
        for side, size in zip((RowStatus.DEV, RowStatus.TEST), corpus.holdout.sizes, strict=True):
            if size:
                follows = eligible & any_in(keys.cells, union(*(cells[side] for cells in others)))
                if corpus.holdout.group:
                    groups = self._snapshots[name].array("groups")
                    follows = eligible & np.isin(groups, groups[follows])
                sides[follows] = side
                has_enough &= 2 * int(follows.sum()) >= holdout_count(size, int(eligible.sum()))
        return has_enough

    def _hold_out(self, name: str, keys: RowKeys, eligible: Mask, sides: RowStatuses) -> RowStatuses:
        """Draws the dev and test rows. It takes and returns the sides of the eligible rows alone."""
        snapshot = self._snapshots[name]
        holdout = seeded_holdout(self._recipe, name)
        groups = snapshot.array("groups")[eligible] if holdout.group else None

        # The base model's test rows may be test rows again, and its dev rows dev rows, but neither may change sides.
        lineage = self._context.lineage
        trained = keys.rows_with_any(lineage.train)
        known_to_base = {
            RowStatus.DEV: (trained | keys.rows_with_any(lineage.test))[eligible],
            RowStatus.TEST: (trained | keys.rows_with_any(lineage.dev))[eligible],
        }
        earlier = earlier_splits(self._context.earlier, holdout, snapshot.sha256)
        with errors_under(f"corpora.{name}.holdout"):
            split = hold_out(keys.cells[eligible], groups, sides, holdout, earlier, known_to_base)

        if groups is not None:  # Rows that the base model knows cannot follow their group into a held-out set.
            in_held_out_group = np.isin(groups, groups[is_held_out(sides)])
            sides[in_held_out_group & (sides == RowStatus.TRAIN)] = RowStatus.LEAKED
        record_split(self._folder, name, holdout, split)
        if split.warning:
            self._findings[name].warnings.append(split.warning)
        return sides

    def _drop_leaks(self, name: str, statuses: RowStatuses) -> None:
        """Marks the rows that leak, in place, once every corpus has its sides.

        A training row leaks if this run or an ancestor holds out one of its sentences. A dev row leaks if one of its
        sentences is in any test set, or if an ancestor trained on it.
        """
        keys = self._load_keys(name)
        lineage = self._context.lineage
        not_for_training = union(self._held_out_keys, lineage.dev, lineage.test)
        statuses[(statuses == RowStatus.TRAIN) & keys.rows_with_any(not_for_training)] = RowStatus.LEAKED
        is_dev = statuses == RowStatus.DEV
        if is_dev.any():
            not_for_dev = union(self._test_keys, lineage.test, lineage.train)
            statuses[is_dev & keys.rows_with_any(not_for_dev)] = RowStatus.LEAKED

    def _drop_corrected(self, name: str, statuses: dict[str, RowStatuses]) -> None:
        """Marks, in place, the training rows of earlier corpora for which the corpus `name` has a new translation."""
        recipe = self._recipe
        sources = union(self._load_keys(name).cells[statuses[name] == RowStatus.TRAIN, 0])
        source_language, target_language = recipe.stored_languages(recipe.corpora[name])
        for earlier in takewhile(lambda other: other != name, recipe.corpora):
            languages = recipe.stored_languages(recipe.corpora[earlier])
            # A teacher's translation is replaced as a person's is.
            may_be_corrected = recipe.corpora[earlier].language is None or recipe.is_taught(earlier)
            has_same_pair = recipe.languages_of(earlier).codes == {source_language, target_language}
            if may_be_corrected and has_same_pair and source_language in languages:
                column = self._load_keys(earlier).cells[:, [languages.index(source_language)]]
                is_corrected = (statuses[earlier] == RowStatus.TRAIN) & any_in(column, sources)
                statuses[earlier][is_corrected] = RowStatus.CORRECTED

    def _write_corpus(self, name: str, statuses: RowStatuses) -> PreparedCorpus:
        snapshot = self._snapshots[name]
        lines = snapshot.array("lines")
        counts = np.bincount(statuses, minlength=len(RowStatus))
        paths = {side: self._folder / f"{name}.{side.name.lower()}.tsv" for side in _SIDES if counts[side]}
        self._copy_rows(name, statuses, lines, paths)
        parts = {}
        for side, path in paths.items():
            part = Part(path.name, int(counts[side]), files.file_hash(path))
            np.save(self._folder / part.lines_file, lines[statuses == side])
            parts[side.name.lower()] = part
        return _summarise(snapshot, parts, self._findings[name])

    def _copy_rows(
        self, name: str, statuses: RowStatuses, lines: NDArray[np.int64], paths: dict[RowStatus, Path]
    ) -> None:
        """Copies each row of the snapshot to the file of its side, or to the list of dropped rows."""
        with ExitStack() as stack, self._snapshots[name].text.open("rb") as text:
            outputs = {side: stack.enter_context(path.open("wb")) for side, path in paths.items()}
            dropped = stack.enter_context((self._folder / f"{name}.dropped.txt").open("wb"))
            rows_done = 0
            while rows := text.readlines(_BYTES_AT_A_TIME):
                span = slice(rows_done, rows_done + len(rows))
                for status in map(RowStatus, np.unique(statuses[span]).tolist()):
                    has_status = statuses[span] == status
                    chosen = list(compress(rows, has_status.tolist()))
                    if status in outputs:
                        outputs[status].write(b"".join(chosen))
                        continue
                    chosen_lines = lines[span][has_status]
                    _count_drops(status, chosen_lines, chosen, self._findings[name])
                    if status not in _NOT_WORTH_LISTING:
                        dropped.write(_list_drops(status, chosen_lines, chosen))
                rows_done += len(rows)
                self._fetcher.on_progress(f"writing {name}: {rows_done:,} rows")


def _count_drops(status: RowStatus, lines: NDArray[np.int64], rows: list[bytes], findings: Findings) -> None:
    examples = [row[:-1].decode().split("\t") for row in rows[:EXAMPLES_PER_REASON]]
    sources, targets = zip(*examples, strict=True)
    findings.add(status.name.lower(), lines[:EXAMPLES_PER_REASON].tolist(), sources, targets, count=len(rows))


def _list_drops(status: RowStatus, lines: NDArray[np.int64], rows: list[bytes]) -> bytes:
    """Returns the rows as lines for the user to read, each with its line number and the reason."""
    reason = status.name.lower().encode()
    return b"".join([b"line %d, %b: %b" % (line, reason, row) for line, row in zip(lines.tolist(), rows, strict=True)])


def _summarise(snapshot: Snapshot, parts: dict[str, Part], findings: Findings) -> PreparedCorpus:
    def counted(reasons: list[str]) -> dict[str, int]:
        return {reason: findings.counts[reason] for reason in reasons if reason in findings.counts}

    dropped = counted(["empty", *(status.name.lower() for status in RowStatus)])
    report = {
        "rows": findings.rows,
        "kept": {kind: part.pairs for kind, part in parts.items()},
        "repaired": counted(["white_space", *InputRules.repairs(keyboard=True)]),
        "dropped": dropped,
        "suspect": counted(["mojibake", "lost_letters"]),
        "examples": findings.examples,
        "warnings": findings.warnings,
        "swapped": findings.swapped,
    }
    return PreparedCorpus(snapshot.sha256, parts, dict.fromkeys(_ALWAYS_COUNTED, 0) | dropped, report)
