"""From a recipe to its prepared corpora, cached by content."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import asdict
from itertools import compress
from pathlib import Path

import numpy as np

from lrmt.jobs import files
from lrmt.jobs.corpus.cleaning import Fate, Fates
from lrmt.jobs.corpus.findings import EXAMPLES, Findings
from lrmt.jobs.corpus.prepared import INDEX_FILE, Part, PreparedCorpus
from lrmt.jobs.corpus.snapshots import RULES_VERSION, Snapshot, take_snapshot
from lrmt.jobs.corpus.splitting import Hashes, Split, hold_out, picking_order, touches
from lrmt.jobs.corpus.streams import Fetcher
from lrmt.jobs.errors import InputError
from lrmt.jobs.orthography.rules import InputRules, rules_for_recipe
from lrmt.jobs.recipes.corpora import Holdout
from lrmt.jobs.recipes.schema import Recipe

_PARTS = (Fate.TRAIN, Fate.DEV, Fate.TEST)
_USED_MARK = "used"
_BYTES_AT_A_TIME = 1 << 22
_ALWAYS_COUNTED = ("empty", "duplicate", "leaked")


def prepare_corpora(recipe: Recipe, fetcher: Fetcher) -> Path:
    """Read, clean and split the recipe's corpora, unless that is already done. Gives the folder for `open_prepared`."""
    if recipe.task == "speech":
        from lrmt.jobs.speech.preparation import prepare_clips

        return prepare_clips(recipe, fetcher)
    snapshots, rules = {}, rules_for_recipe(recipe)
    for name in picking_order(recipe):
        try:
            snapshots[name] = take_snapshot(name, recipe.corpora[name], rules, fetcher)
        except InputError as error:
            raise InputError(f"corpora.{name}: {error}") from None
    plan = [(name, each.folder.name, _holdout(recipe, name).model_dump()) for name, each in snapshots.items()]
    folder = fetcher.cache / "splits" / files.value_hash(RULES_VERSION, plan)[:32]
    if not folder.exists():
        with files.atomically(folder) as draft:
            draft.mkdir()
            written = _Splitter(recipe, snapshots, draft, fetcher).run()
            files.write_json(draft / INDEX_FILE, {name: asdict(written[name]) for name in recipe.corpora})
    os.utime(folder)  # so that `prune` leaves it
    return folder


def remember_split(folder: Path) -> None:
    """Once a run uses it, its rows keep their sides when its corpora grow."""
    (folder / _USED_MARK).touch()


def require_training_rows(recipe: Recipe, corpora: dict[str, PreparedCorpus]) -> None:
    for name in recipe.trained_corpora:
        if "train" not in (corpus := corpora[name]).parts:
            gone = corpus.dropped | {f"in {kind}": part.pairs for kind, part in corpus.parts.items()}
            where = ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in gone.items() if count)
            advice = " ".join(corpus.report["warnings"]) or "Lower its `holdout`, or see `lrmt-jobs data check`."
            raise InputError(f"corpora.{name}: none of its rows is left to train on ({where}): {advice}")


def whole_part(snapshot: Snapshot) -> Part:
    """Of a corpus with role test, from which nothing is dropped."""
    return Part(str(snapshot.text), len(snapshot.array("fates")), snapshot.sha256)


def _holdout(recipe: Recipe, name: str) -> Holdout:
    holdout = recipe.corpora[name].holdout
    return holdout.model_copy(update={"seed": recipe.seed if holdout.seed is None else holdout.seed})


class _Splitter:
    def __init__(self, recipe: Recipe, snapshots: dict[str, Snapshot], folder: Path, fetcher: Fetcher) -> None:
        self._recipe, self._snapshots, self._folder, self._fetcher = recipe, snapshots, folder, fetcher
        self._findings = {name: snapshot.findings() for name, snapshot in snapshots.items()}
        self._tested: Hashes = np.empty(0, np.uint64)
        self._held_out = self._tested

    def run(self) -> dict[str, PreparedCorpus]:
        fates = {name: self._assign(name) for name in self._snapshots}
        for name, snapshot in self._snapshots.items():
            keys, fate = snapshot.array("keys"), fates[name]
            fate[(fate == Fate.TRAIN) & touches(keys, self._held_out)] = Fate.LEAKED
            fate[(fate == Fate.DEV) & touches(keys, self._tested)] = Fate.LEAKED
            del keys
        return {name: self._write(name, fates[name]) for name in self._snapshots}

    def _assign(self, name: str) -> Fates:
        self._fetcher.on_progress(f"splitting {name}")
        snapshot, role = self._snapshots[name], self._recipe.corpora[name].role
        fates: Fates = snapshot.array("fates")
        eligible = (fates == Fate.TRAIN) | (fates >= Fate.TOO_SHORT)
        keys = snapshot.array("keys")[eligible]
        sides = np.full(len(keys), Fate[role.upper()], np.int8)
        if role != "test":
            sides[touches(keys, self._tested if role == "dev" else self._held_out)] = Fate.LEAKED
        if any((holdout := _holdout(self._recipe, name)).sizes):
            self._hold_out(name, keys, snapshot.array("groups")[eligible] if holdout.group else None, sides, holdout)
        self._tested = np.union1d(self._tested, keys[sides == Fate.TEST])
        self._held_out = np.union1d(self._held_out, keys[(sides == Fate.DEV) | (sides == Fate.TEST)])
        fates[eligible] = np.where(sides == Fate.TRAIN, fates[eligible], sides)
        return fates

    def _hold_out(self, name: str, keys: Hashes, groups: Hashes | None, sides: Fates, holdout: Holdout) -> None:
        # Not by the corpus's name or path: people save a grown file under a new one.
        kind = files.value_hash(holdout.model_dump(exclude={"cutoffs"}))[:16]
        try:
            split = hold_out(keys, groups, sides, holdout, self._earlier_splits(kind))
        except InputError as error:
            raise InputError(f"corpora.{name}.holdout: {error}") from None
        np.savez(self._folder / f"{name}.{kind}.npz", cutoffs=np.array(split.cutoffs, np.uint64), keys=split.held_out)
        if split.note:
            self._findings[name].warnings.append(split.note)

    def _earlier_splits(self, kind: str) -> Iterator[Split]:
        """The latest first."""
        marks = (self._fetcher.cache / "splits").glob(f"*/{_USED_MARK}")
        with suppress(FileNotFoundError):  # `prune` may be at work
            for mark in sorted(marks, key=lambda mark: -mark.stat().st_mtime_ns):
                for path in sorted(mark.parent.glob(f"*.{kind}.npz")):
                    with np.load(path) as saved:
                        yield Split((int(saved["cutoffs"][0]), int(saved["cutoffs"][1])), saved["keys"])

    def _write(self, name: str, fates: Fates) -> PreparedCorpus:
        snapshot, findings = self._snapshots[name], self._findings[name]
        lines, counts = snapshot.array("lines"), np.bincount(fates, minlength=len(Fate))
        paths = {part: self._folder / f"{name}.{part.name.lower()}.tsv" for part in _PARTS if counts[part]}
        with ExitStack() as stack, snapshot.text.open("rb") as text:
            outputs = {part: stack.enter_context(path.open("wb")) for part, path in paths.items()}
            dropped = stack.enter_context((self._folder / f"{name}.dropped.txt").open("wb"))
            start = 0
            while rows := text.readlines(_BYTES_AT_A_TIME):
                span, start = slice(start, start + len(rows)), start + len(rows)
                for fate in map(Fate, np.unique(fates[span]).tolist()):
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


def _note_drops(fate: Fate, lines: np.ndarray, rows: list[bytes], findings: Findings) -> bytes:
    """Counts them, and gives them as lines for the user to read. Low scores can be millions, and need no look."""
    reason = fate.name.lower()
    sources, targets = zip(*(row[:-1].decode().split("\t") for row in rows[:EXAMPLES]), strict=True)
    findings.add(reason, lines[:EXAMPLES].tolist(), sources, targets, count=len(rows))
    if fate == Fate.LOW_SCORE:
        return b""
    label = reason.encode()
    return b"".join([b"line %d, %b: %b" % (line, label, row) for line, row in zip(lines.tolist(), rows, strict=True)])


def _summarise(snapshot: Snapshot, parts: dict[str, Part], findings: Findings) -> PreparedCorpus:
    def counted(reasons: list[str]) -> dict[str, int]:
        return {reason: findings.counts[reason] for reason in reasons if reason in findings.counts}

    dropped = counted(["empty", *(fate.name.lower() for fate in Fate)])
    report = {
        "rows": findings.rows,
        "kept": {kind: part.pairs for kind, part in parts.items()},
        "repaired": counted(["white_space", *InputRules.repairs(keyboard=True)]),
        "dropped": dropped,
        "suspect": counted(["mojibake", "lost_letters"]),
        "examples": findings.examples,
        "warnings": findings.warnings,
    }
    return PreparedCorpus(snapshot.sha256, parts, dict.fromkeys(_ALWAYS_COUNTED, 0) | dropped, report)
