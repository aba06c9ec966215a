"""Giving every row of a recipe's text corpora its side, dropping the rows that would leak, and writing the parts."""

import shutil
from contextlib import ExitStack
from itertools import compress
from pathlib import Path

import numpy as np

from lrmt.jobs.core import files
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.cleaning import Fates, RowStatus
from lrmt.jobs.data.earlier_splits import earlier_splits, record_split
from lrmt.jobs.data.findings import EXAMPLES, Findings
from lrmt.jobs.data.fitness import ONLY_HELD_OUT_ROWS, unused_corpora
from lrmt.jobs.data.keys import NO_KEYS, Mask, RowKeys, union
from lrmt.jobs.data.prepared import Part, PreparedCorpus, write_index
from lrmt.jobs.data.readers.reading import is_local_corpus
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.data.run_data import DamagedDataError
from lrmt.jobs.data.snapshots import Snapshot, take_snapshot
from lrmt.jobs.data.splitting import SplitContext, hold_out, picking_order, seeded_holdout
from lrmt.jobs.languages.orthography import InputRules, rules_for_recipe
from lrmt.jobs.recipes.schema import Recipe

_PARTS = (RowStatus.TRAIN, RowStatus.DEV, RowStatus.TEST)
_BYTES_AT_A_TIME = 1 << 22
_ALWAYS_COUNTED = ("empty", "duplicate", "leaked")


def write_text_split(
    recipe: Recipe, fetcher: Fetcher, folder: Path, context: SplitContext, submitted: Path | None
) -> None:
    """The `SplitWriter` for parallel text."""
    rules = rules_for_recipe(recipe)
    snapshots = {}
    for name in picking_order(recipe):
        corpus = recipe.corpora[name]
        kept = submitted / name if submitted and is_local_corpus(corpus) else None
        if kept and kept.exists():
            snapshots[name] = Snapshot(kept)
            if not snapshots[name].is_intact():
                raise DamagedDataError(f"the rows that `submit` kept in {kept} are damaged; submit the recipe again")
            continue
        try:
            snapshots[name] = take_snapshot(name, corpus, rules, fetcher)
        except InputError as error:
            raise InputError(f"corpora.{name}: {error}") from None
        if kept:
            shutil.copytree(snapshots[name].folder, kept, copy_function=files.link_or_copy)
    Splitter(recipe, snapshots, context, fetcher, folder).write()


class Splitter:
    def __init__(
        self, recipe: Recipe, snapshots: dict[str, Snapshot], context: SplitContext, fetcher: Fetcher, folder: Path
    ) -> None:
        """The snapshots are in the order in which their corpora pick rows."""
        self._recipe, self._snapshots, self._context = recipe, snapshots, context
        self._fetcher, self._folder = fetcher, folder
        self._findings = {name: snapshot.findings() for name, snapshot in snapshots.items()}
        self._tested = self._held_out = NO_KEYS

    def write(self) -> None:
        fates = {name: self._assign(name) for name in self._snapshots}
        for name in self._snapshots:
            self._drop_leaks(name, fates[name])
        for name in unused_corpora(self._recipe):
            fates[name][fates[name] == RowStatus.TRAIN] = RowStatus.UNUSED
            self._findings[name].warnings.append(ONLY_HELD_OUT_ROWS)
        write_index(self._folder, {name: self._write(name, fates[name]) for name in self._recipe.corpora})

    def _keys(self, name: str) -> RowKeys:
        """They are read again each time, so that only one corpus's keys are in memory."""
        keys = self._snapshots[name].row_keys()
        return RowKeys(keys.cells, NO_KEYS, keys.sentence_rows[:0]) if self._context.whole_cells_only else keys

    def _assign(self, name: str) -> Fates:
        self._fetcher.on_progress(f"splitting {name}")
        corpus, keys = self._recipe.corpora[name], self._keys(name)
        fates: Fates = self._snapshots[name].array("fates")
        eligible = (fates == RowStatus.TRAIN) | (fates >= RowStatus.TOO_SHORT)
        sides = np.full(len(fates), RowStatus[corpus.role.upper()], np.int8)
        if corpus.role != "test":
            sides[keys.rows_with_any(self._tested if corpus.role == "dev" else self._held_out)] = RowStatus.LEAKED
        if any(corpus.holdout.sizes):
            sides[eligible] = self._hold_out(name, keys, eligible, sides[eligible])
        fates = np.where(eligible & (sides != RowStatus.TRAIN), sides, fates)
        self._tested = union(self._tested, keys.of_rows(fates == RowStatus.TEST))
        self._held_out = union(self._held_out, keys.of_rows((fates == RowStatus.DEV) | (fates == RowStatus.TEST)))
        return fates

    def _hold_out(self, name: str, keys: RowKeys, eligible: Mask, sides: Fates) -> Fates:
        """Takes and returns the sides of the eligible rows alone."""
        snapshot, holdout, lineage = self._snapshots[name], seeded_holdout(self._recipe, name), self._context.lineage
        groups = snapshot.array("groups")[eligible] if holdout.group else None
        # The base model's test rows may be test rows again, and its dev rows dev rows, but neither may change sides.
        trained = keys.rows_with_any(lineage.train)
        known = np.stack([(trained | keys.rows_with_any(other))[eligible] for other in (lineage.test, lineage.dev)])
        earlier = earlier_splits(self._context.earlier, holdout, snapshot.sha256)
        try:
            split = hold_out(keys.cells[eligible], groups, sides, holdout, earlier, known)
        except InputError as error:
            raise InputError(f"corpora.{name}.holdout: {error}") from None
        if groups is not None:  # Rows that the base model knows cannot follow their group into a held-out set.
            in_held_out_group = np.isin(groups, groups[(sides == RowStatus.DEV) | (sides == RowStatus.TEST)])
            sides[in_held_out_group & (sides == RowStatus.TRAIN)] = RowStatus.LEAKED
        record_split(self._folder, name, holdout, split)
        if split.note:
            self._findings[name].warnings.append(split.note)
        return sides

    def _drop_leaks(self, name: str, fates: Fates) -> None:
        """What this run or an ancestor holds out is not trained on, and dev shares nothing with training or tests."""
        keys, lineage = self._keys(name), self._context.lineage
        held_out = union(self._held_out, lineage.dev, lineage.test)
        fates[(fates == RowStatus.TRAIN) & keys.rows_with_any(held_out)] = RowStatus.LEAKED
        if (is_dev := fates == RowStatus.DEV).any():
            fates[is_dev & keys.rows_with_any(union(self._tested, lineage.test, lineage.train))] = RowStatus.LEAKED

    def _write(self, name: str, fates: Fates) -> PreparedCorpus:
        snapshot, findings = self._snapshots[name], self._findings[name]
        lines, counts = snapshot.array("lines"), np.bincount(fates, minlength=len(RowStatus))
        paths = {part: self._folder / f"{name}.{part.name.lower()}.tsv" for part in _PARTS if counts[part]}
        with ExitStack() as stack, snapshot.text.open("rb") as text:
            outputs = {part: stack.enter_context(path.open("wb")) for part, path in paths.items()}
            dropped = stack.enter_context((self._folder / f"{name}.dropped.txt").open("wb"))
            start = 0
            while rows := text.readlines(_BYTES_AT_A_TIME):
                span, start = slice(start, start + len(rows)), start + len(rows)
                for fate in map(RowStatus, np.unique(fates[span]).tolist()):
                    chosen = fates[span] == fate
                    if fate in outputs:
                        outputs[fate].write(b"".join(compress(rows, chosen.tolist())))
                    else:
                        dropped.write(
                            _note_drops(fate, lines[span][chosen], [*compress(rows, chosen.tolist())], findings)
                        )
                self._fetcher.on_progress(f"writing {name}: {start:,} rows")
        parts = {}
        for part, path in paths.items():
            np.save(Part(str(path), 0, "").lines_file, lines[fates == part])
            parts[part.name.lower()] = Part(path.name, int(counts[part]), files.file_hash(path))
        return _summarise(snapshot, parts, findings)


def _note_drops(fate: RowStatus, lines: np.ndarray, rows: list[bytes], findings: Findings) -> bytes:
    """Counts them, and gives them as lines for the user to read. Low scores and unused rows need no look."""
    reason = fate.name.lower()
    sources, targets = zip(*(row[:-1].decode().split("\t") for row in rows[:EXAMPLES]), strict=True)
    findings.add(reason, lines[:EXAMPLES].tolist(), sources, targets, count=len(rows))
    if fate in (RowStatus.LOW_SCORE, RowStatus.UNUSED):
        return b""
    label = reason.encode()
    return b"".join([b"line %d, %b: %b" % (line, label, row) for line, row in zip(lines.tolist(), rows, strict=True)])


def _summarise(snapshot: Snapshot, parts: dict[str, Part], findings: Findings) -> PreparedCorpus:
    def counted(reasons: list[str]) -> dict[str, int]:
        return {reason: findings.counts[reason] for reason in reasons if reason in findings.counts}

    dropped = counted(["empty", *(fate.name.lower() for fate in RowStatus)])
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
