"""Choosing dev and test rows so that no held-out sentence is trained on. Works on hashes alone.

Rows are ranked by a seeded hash of their content. Test rows are those up to a cut-off at one end of that order, and dev
rows at the other, each with the rows that are linked to it.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.cleaning import Fates, RowStatus
from lrmt.jobs.data.keys import Hashes, Mask, touches
from lrmt.jobs.data.lineage import Lineage
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.recipes.corpora import Holdout
from lrmt.jobs.recipes.schema import Recipe

Cutoffs = tuple[int, int]  # dev, test

_SHARE_THAT_SHOWS_A_CORPUS_HAS_GROWN = 0.8


class Split(NamedTuple):
    cutoffs: Cutoffs
    held_out: Hashes  # the keys of its dev and test rows' sources
    note: str | None = None


class SplitContext(NamedTuple):
    """What decides a split, besides the recipe and its corpora."""

    earlier: Sequence[Path]  # the folders of other runs' splits
    lineage: Lineage  # the base model's
    whole_cells_only: bool = False  # the leak check before version 0.4, for making such a run's lost split again


class SplitWriter(Protocol):
    """How a task turns a recipe's corpora into a split: `write_text_split` or `write_audio_split`."""

    def __call__(
        self, recipe: Recipe, fetcher: Fetcher, folder: Path, context: SplitContext, submitted: Path | None
    ) -> None:
        """Reads, cleans and splits every corpus of the recipe, and fills the empty `folder` for `open_prepared`.

        With `submitted`, each local corpus is taken from that folder if it is there, and is kept there if it is not.
        """


def seeded_holdout(recipe: Recipe, name: str) -> Holdout:
    holdout = recipe.corpora[name].holdout
    return holdout.model_copy(update={"seed": recipe.seed if holdout.seed is None else holdout.seed})


def picking_order(recipe: Recipe) -> list[str]:
    """Published sets come first, then corpora from the last phase back.

    The final phase's corpus therefore holds out the same rows whichever corpora are trained before it.
    """
    last_use = {phase.lead: position for position, phase in enumerate(recipe.phases)}
    roles = ("test", "dev", "train")
    return sorted(recipe.corpora, key=lambda name: (roles.index(recipe.corpora[name].role), -last_use.get(name, -1)))


def hold_out(
    keys: Hashes,
    groups: Hashes | None,
    fates: Fates,
    holdout: Holdout,
    earlier: Iterable[Split],
    known_to_base: Mask | None = None,
) -> Split:
    """Marks DEV and TEST among the TRAIN rows. Rows of one group stay together; with none, those that share a key.

    `known_to_base` [2, rows] marks the rows that cannot be dev rows, then those that cannot be test rows.
    """
    barred = np.zeros((2, len(keys)), bool) if known_to_base is None else known_to_base
    picker = _Picker(keys if groups is None else groups[:, None], holdout, barred)
    note, cutoffs, inherited = None, holdout.cutoffs, False
    if not cutoffs and all(size < 1 for size in holdout.sizes):
        cutoffs = (int(holdout.dev * 2**64), int(holdout.test * 2**64))
    if not cutoffs and (grown := next((each for each in earlier if _has_grown_from(each, keys)), None)):
        usual = sum(picker.wanted) if groups is None else max(sum(picker.wanted), len(grown.held_out))
        if inherited := picker.rows_within(grown.cutoffs) <= 2 * usual:
            cutoffs = grown.cutoffs
        else:
            note = "it has more than doubled since an earlier run, so some rows held out then are trained on now."
    before = fates.copy()
    used = picker.pick(fates, cutoffs)
    if barred.any() and not holdout.cutoffs and picker.falls_short(fates):
        # The base model knows most rows within the cut-offs, so the sets are drawn from further along the order.
        fates[:], cutoffs, inherited = before, None, False
        used = picker.pick(fates, None)
    for part, wanted in zip((RowStatus.DEV, RowStatus.TEST), picker.wanted, strict=True):
        if wanted and np.count_nonzero(fates == part) < (1 if cutoffs else wanted / 2):
            if barred.any():
                raise InputError(
                    f"cannot hold out {picker.wanted[0]} dev and {picker.wanted[1]} test pairs, because the base model "
                    f"has already been trained on {np.count_nonzero(barred.all(0)):,} of these {len(keys):,}. Use the "
                    "same `holdout` as the run that made it, or add new sentences."
                )
            linked = "that share a sentence" if groups is None else "of a group (none over half of the corpus)"
            raise InputError(
                f"cannot hold out {picker.wanted[0]} dev and {picker.wanted[1]} test pairs from {len(keys)} clean "
                f"pairs, keeping rows {linked} together. Lower these numbers."
            )
    if inherited and picker.pick(before, None) != used:
        note = (
            "rows keep the sides that they had in an earlier run. "
            f"To get this split elsewhere, set holdout.cutoffs to [{used[0]}, {used[1]}]."
        )
    return Split(used, keys[(fates == RowStatus.DEV) | (fates == RowStatus.TEST), 0], note)


def _has_grown_from(earlier: Split, keys: Hashes) -> bool:
    known = np.unique(earlier.held_out)
    present = np.unique(keys[touches(keys[:, :1], known), 0])
    return len(present) >= _SHARE_THAT_SHOWS_A_CORPUS_HAS_GROWN * len(known)


def _shuffle_rank(links: Hashes, seed: int) -> Hashes:
    """Depends on a row's content and the seed, so reordering or swapping columns moves no row."""
    salt, multiplier = np.random.SeedSequence(seed).generate_state(2, np.uint64)
    rank = np.zeros(len(links), np.uint64)
    for column in links.T:
        rank += (column ^ salt) * (multiplier | np.uint64(1))
    return rank


class _Picker:
    def __init__(self, links: Hashes, holdout: Holdout, barred: Mask) -> None:
        """Rows that share a value in links [rows, columns] are linked."""
        rows = len(links)
        self.wanted = [int(size) if size >= 1 or not size else max(1, round(size * rows)) for size in holdout.sizes]
        self._rank = _shuffle_rank(links, holdout.seed or 0)
        self._links, self._flat = links, links.ravel()
        self._barred = barred
        self._by_link = np.argsort(self._flat)
        self._by_name = bool(holdout.group)
        # A speaker may have more rows than are wanted. A knot of shared sentences that large is passed over.
        self._largest = [max(size, rows // 2) if self._by_name else size for size in self.wanted]

    def rows_within(self, cutoffs: Cutoffs) -> int:
        return sum(int((self._ranks(side) <= np.uint64(cutoff)).sum()) for side, cutoff in enumerate(cutoffs))

    def falls_short(self, fates: Fates) -> bool:
        drawn = (np.count_nonzero(fates == part) for part in (RowStatus.DEV, RowStatus.TEST))
        return any(count < wanted / 2 for count, wanted in zip(drawn, self.wanted, strict=True))

    def pick(self, fates: Fates, cutoffs: Cutoffs | None) -> Cutoffs:
        reached = [0, 0]
        for side, part in ((1, RowStatus.TEST), (0, RowStatus.DEV)):
            rank, taken, passed = self._ranks(side), 0, (fates != RowStatus.TRAIN) | self._barred[side]
            for row in _lowest_first(rank) if self.wanted[side] else ():
                if rank[row] > cutoffs[side] if cutoffs else taken >= self.wanted[side]:
                    break
                if not passed[row]:
                    group, is_whole = self._group(row, self._largest[side], passed)
                    passed[group] = True
                    if is_whole:
                        fates[group], taken, reached[side] = part, taken + len(group), int(rank[row])
        return cutoffs or (reached[0], reached[1])

    def _ranks(self, side: int) -> Hashes:
        return self._rank if side else ~self._rank

    def _group(self, row: int, largest: int, barred: NDArray[np.bool_]) -> tuple[list[int], bool]:
        """The rows linked to this one. It gives up, with False, on meeting too many or one that cannot be held out."""
        if self._by_name:  # a row that leaks elsewhere is dropped, and does not bar the rest of its document
            members = self._rows_with(self._flat[row])
            return members[~barred[members]].tolist(), len(members) <= largest
        group: set[int] = set()
        seen = set(self._links[row])
        waiting = list(seen)
        while waiting:
            sharing = self._rows_with(waiting.pop(), most=2 * largest + 1)
            group.update(sharing.tolist())
            if len(group) > largest or barred[sharing].any():
                return list(group), False
            new_links = set(self._links[sharing].ravel()) - seen
            seen |= new_links
            waiting += new_links
        return list(group), True

    def _rows_with(self, link: np.uint64, most: int | None = None) -> NDArray[np.intp]:
        start, stop = (self._flat.searchsorted(link, end, self._by_link) for end in ("left", "right"))
        return np.asarray(self._by_link[start:stop][:most] // self._links.shape[1])


def _lowest_first(rank: Hashes) -> Iterator[int]:
    """Sorts only as far as it is read."""
    low, width = 0, (1 << 64) * min(len(rank), 4096) // max(1, len(rank))
    while low < 1 << 64 and len(rank):
        high = min(low + width, (1 << 64) - 1)
        rows = np.flatnonzero((rank >= np.uint64(low)) & (rank <= np.uint64(high)))
        yield from rows[np.argsort(rank[rows], kind="stable")].tolist()
        low, width = high + 1, width * 4
