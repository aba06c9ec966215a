"""Choosing dev and test rows so that no held-out sentence is trained on. Works on hashes alone."""

import unicodedata
from collections.abc import Mapping

import numpy as np
import regex
import xxhash
from numpy.typing import NDArray

from lrmt.jobs.errors import InputError
from lrmt.jobs.recipes.schema import Recipe

PARTS = ("train", "dev", "test", "leaked")
TRAIN, DEV, TEST, LEAKED = range(len(PARTS))

Keys = NDArray[np.uint64]  # [rows, 2]: sentence_key of each source and target
Parts = NDArray[np.int8]  # [rows]: an index into PARTS

_NOT_WORDING = regex.compile(r"[^\p{L}\p{M}\p{N}]+")


def sentence_key(sentence: str) -> int:
    """Equal for sentences that differ only in case, spacing, punctuation or Unicode form."""
    wording = _NOT_WORDING.sub("", unicodedata.normalize("NFKC", sentence).casefold())
    return xxhash.xxh3_64_intdigest((wording or sentence).encode())


def picking_order(recipe: Recipe) -> list[str]:
    """Published sets come first, then corpora from the last phase back.

    The final phase's corpus therefore holds out the same rows whichever corpora are trained before it.
    """
    last_use = {phase.corpus: position for position, phase in enumerate(recipe.phases)}
    roles = ("test", "dev", "train")
    return sorted(recipe.corpora, key=lambda name: (roles.index(recipe.corpora[name].role), -last_use.get(name, -1)))


def holdout_seed(recipe: Recipe, name: str) -> int:
    seed = recipe.corpora[name].holdout.seed
    return recipe.seed if seed is None else seed


def assign_parts(recipe: Recipe, keys: Mapping[str, Keys]) -> dict[str, Parts]:
    held_out = np.empty(0, np.uint64)
    tested = held_out
    parts = {}
    for name in picking_order(recipe):
        corpus, rows = recipe.corpora[name], keys[name]
        if corpus.role == "test":
            part = np.full(len(rows), TEST, np.int8)
            tested = np.union1d(tested, rows)
        elif corpus.role == "dev":
            part = np.where(_touches(rows, tested), LEAKED, DEV).astype(np.int8)
        else:
            part = np.where(_touches(rows, held_out), LEAKED, TRAIN).astype(np.int8)
            _hold_out(recipe, name, rows, part)
        held_out = np.union1d(held_out, rows[(part == DEV) | (part == TEST)])
        parts[name] = part
    for name, part in parts.items():
        part[(part == TRAIN) & _touches(keys[name], held_out)] = LEAKED
    for phase in recipe.phases:
        if not (parts[phase.corpus] == TRAIN).any():
            raise InputError(
                f"corpora.{phase.corpus}: none of its {len(keys[phase.corpus])} pairs is left to train on once "
                "held-out sentences are removed. Lower its `holdout`, or test on other sentences."
            )
    return parts


def _touches(rows: Keys, sentences: Keys) -> NDArray[np.bool_]:
    return np.asarray(np.isin(rows, sentences).any(axis=1))


def _hold_out(recipe: Recipe, name: str, rows: Keys, part: Parts) -> None:
    """Mark whole groups of rows that share sentences: test from one end of a seeded order, dev from the other."""
    holdout = recipe.corpora[name].holdout
    if not holdout.dev and not holdout.test:
        return
    order = np.argsort(_shuffle_rank(rows, holdout_seed(recipe, name)), kind="stable")
    groups = _SentenceGroups(rows)
    for label, wanted, candidates in ((TEST, holdout.test, order), (DEV, holdout.dev, order[::-1])):
        missing = wanted
        passed_over = part != TRAIN
        for row in candidates:
            if not missing:
                break
            if passed_over[row]:
                continue
            group = groups.around(int(row))
            passed_over[group] = True
            if len(group) <= missing and (part[group] == TRAIN).all():
                part[group] = label
                missing -= len(group)
        # Whole groups may not add up to the exact count.
        if missing * 2 > wanted:
            raise InputError(
                f"corpora.{name}.holdout: cannot hold out {holdout.dev} dev and {holdout.test} test pairs "
                f"from {len(rows)} distinct pairs, keeping shared sentences together. Lower these numbers."
            )


def _shuffle_rank(rows: Keys, seed: int) -> Keys:
    """Depends on a row's sentences and the seed, so reordering or swapping columns moves no row."""
    salt, multiplier = np.random.SeedSequence(seed).generate_state(2, np.uint64)
    rank: Keys = ((rows ^ salt) * (multiplier | np.uint64(1))).sum(axis=1)
    return rank


class _SentenceGroups:
    """Finds the rows linked to a row through shared sentences, on either side."""

    def __init__(self, rows: Keys) -> None:
        self._rows = rows
        by_key = np.argsort(rows, axis=None)
        self._sorted_keys = rows.ravel()[by_key]
        self._row_of = by_key // 2

    def around(self, row: int) -> list[int]:
        group: set[int] = set()
        seen = set(self._rows[row])
        waiting = list(seen)
        while waiting:
            key = waiting.pop()
            sharing = self._row_of[self._sorted_keys.searchsorted(key) : self._sorted_keys.searchsorted(key, "right")]
            group.update(sharing.tolist())
            new_keys = set(self._rows[sharing].ravel()) - seen
            seen |= new_keys
            waiting += new_keys
        return list(group)
