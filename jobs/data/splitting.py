"""Draws dev and test rows so that no held-out sentence is trained on. It works on keys, for text and speech alike.

Rows are ranked by a seeded hash of their content. The test rows are those up to a cut-off at one end of that order,
and the dev rows those at the other end, each with the rows that are linked to it. When a corpus grows, reusing the
cut-offs keeps every old row on its side.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn, Protocol

import numpy as np
from numpy.typing import NDArray

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.cleaning import RowStatus, RowStatuses, is_held_out
from lrmt.jobs.data.keys import Hashes, Mask, any_in
from lrmt.jobs.data.lineage import Lineage
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.recipes.corpora import Holdout
from lrmt.jobs.recipes.schema import Recipe

_HELD_OUT_SIDES = (RowStatus.DEV, RowStatus.TEST)
_NUMBER_OF_RANKS = 1 << 64
_ROWS_SORTED_AT_FIRST = 4096
_SHARE_THAT_SHOWS_A_CORPUS_HAS_GROWN = 0.8


class Cutoffs(NamedTuple):
    """The highest rank that each side takes, counted from its own end of the order."""

    dev: int
    test: int


class Split(NamedTuple):
    """What `hold_out` drew from one corpus."""

    cutoffs: Cutoffs
    held_out: Hashes  # the keys of its dev and test rows' sources
    warning: str | None = None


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
    """Returns a corpus's `holdout`, with the recipe's seed if it has none of its own."""
    holdout = recipe.corpora[name].holdout
    return holdout.model_copy(update={"seed": recipe.seed if holdout.seed is None else holdout.seed})


def holdout_count(size: float, rows: int) -> int:
    """Returns how many of so many rows a `holdout` size asks for. A size between 0 and 1 is a share."""
    if 0 < size < 1:
        return max(1, round(size * rows))
    return int(size)


def picking_order(recipe: Recipe) -> list[str]:
    """Returns the corpora in the order in which they claim held-out rows.

    Published test and dev sets come first, then the other corpora from the last phase back. The final phase's corpus
    therefore holds out the same rows whichever corpora are trained before it.
    """
    last_use = {phase.lead: position for position, phase in enumerate(recipe.phases)}
    roles = ("test", "dev", "train", "lexicon")
    return sorted(recipe.corpora, key=lambda name: (roles.index(recipe.corpora[name].role), -last_use.get(name, -1)))


def hold_out(
    keys: Hashes,
    groups: Hashes | None,
    statuses: RowStatuses,
    holdout: Holdout,
    earlier: Iterable[Split],
    known_to_base: Mapping[RowStatus, Mask] | None = None,
) -> Split:
    """Changes some TRAIN rows of `statuses` to DEV and TEST, in place. Raises InputError if too few can be drawn.

    Args:
        keys: The keys of each row's cells, [rows, 2].
        groups: A key for each row's group, [rows]. A group stays on one side. With None, rows that share a cell do.
        statuses: [rows]. A row with any status but TRAIN cannot be drawn.
        holdout: The sizes and seed, and any cut-offs that the recipe fixes.
        earlier: Other runs' splits, the likeliest first. If the corpus has grown from one, its cut-offs are reused.
        known_to_base: For DEV and for TEST, the rows that the base model's lineage bars from that side, [rows].
    """
    barred = known_to_base or dict.fromkeys(_HELD_OUT_SIDES, np.zeros(len(keys), bool))
    any_is_barred = any(mask.any() for mask in barred.values())
    picker = _Picker(keys if groups is None else groups[:, None], holdout, barred)

    cutoffs = _fixed_cutoffs(holdout)
    follows_earlier_split = False
    warning = None
    if cutoffs is None and (ancestor := next((each for each in earlier if _has_grown_from(each, keys)), None)):
        expected = sum(picker.wanted.values())
        if groups is not None:  # Whole groups may have taken far more rows than were wanted.
            expected = max(expected, len(ancestor.held_out))
        if picker.rows_within(ancestor.cutoffs) <= 2 * expected:
            cutoffs = ancestor.cutoffs
            follows_earlier_split = True
        else:
            warning = "it has more than doubled since an earlier run, so some rows held out then are trained on now."

    before = statuses.copy()
    used = picker.pick(statuses, cutoffs)
    if any_is_barred and not holdout.cutoffs and picker.falls_short(statuses):
        # The base model knows most rows within the cut-offs, so the sets are drawn from further along the order.
        statuses[:] = before
        cutoffs = None
        follows_earlier_split = False
        used = picker.pick(statuses, None)

    has_too_few = picker.leaves_a_side_empty(statuses) if cutoffs else picker.falls_short(statuses)
    if has_too_few:
        _refuse_holdout(picker.wanted, barred, has_groups=groups is not None)
    if follows_earlier_split and picker.pick(before, None) != used:
        warning = (
            "rows keep the sides that they had in an earlier run. "
            f"To get this split elsewhere, set holdout.cutoffs to [{used.dev}, {used.test}]."
        )
    return Split(used, keys[is_held_out(statuses), 0], warning)


def _fixed_cutoffs(holdout: Holdout) -> Cutoffs | None:
    """Returns the cut-offs that the recipe gives, or that its shares imply. Returns None for a number of rows."""
    if holdout.cutoffs:
        return Cutoffs(*holdout.cutoffs)
    if all(size < 1 for size in holdout.sizes):
        return Cutoffs(int(holdout.dev * _NUMBER_OF_RANKS), int(holdout.test * _NUMBER_OF_RANKS))
    return None


def _has_grown_from(earlier: Split, keys: Hashes) -> bool:
    """Returns whether the corpus still has most of the rows that an earlier split held out."""
    held_out = np.unique(earlier.held_out)
    still_present = np.unique(keys[any_in(keys[:, :1], held_out), 0])
    return len(still_present) >= _SHARE_THAT_SHOWS_A_CORPUS_HAS_GROWN * len(held_out)


def _refuse_holdout(wanted: Mapping[RowStatus, int], barred: Mapping[RowStatus, Mask], has_groups: bool) -> NoReturn:
    problem = f"cannot hold out {wanted[RowStatus.DEV]} dev and {wanted[RowStatus.TEST]} test pairs"
    from_dev, from_test = barred[RowStatus.DEV], barred[RowStatus.TEST]
    if from_dev.any() or from_test.any():
        raise InputError(
            f"{problem}, because the base model has already been trained on {np.count_nonzero(from_dev & from_test):,} "
            f"of these {len(from_dev):,}. Use the same `holdout` as the run that made it, or add new sentences."
        )
    linked = "of a group (none over half of the corpus)" if has_groups else "that share a sentence"
    raise InputError(
        f"{problem} from {len(from_dev)} clean pairs, keeping rows {linked} together. Lower these numbers."
    )


class _Picker:
    """Walks the seeded order from each end, and takes rows together with all that are linked to them."""

    def __init__(self, links: Hashes, holdout: Holdout, barred: Mapping[RowStatus, Mask]) -> None:
        """Rows that share a value in `links` [rows, columns] are linked."""
        self.wanted = {
            RowStatus.DEV: holdout_count(holdout.dev, len(links)),
            RowStatus.TEST: holdout_count(holdout.test, len(links)),
        }
        self._barred = barred
        self._has_named_groups = bool(holdout.group)
        self._rank = _seeded_rank(links, holdout.seed or 0)
        self._links = links
        self._flat_links = links.ravel()
        self._link_order = np.argsort(self._flat_links)

    def rows_within(self, cutoffs: Cutoffs) -> int:
        """Returns how many rows the cut-offs take, before any linked rows are added."""
        dev = np.count_nonzero(self._ranks(RowStatus.DEV) <= np.uint64(cutoffs.dev))
        test = np.count_nonzero(self._ranks(RowStatus.TEST) <= np.uint64(cutoffs.test))
        return int(dev + test)

    def falls_short(self, statuses: RowStatuses) -> bool:
        """Returns whether a side has under half of the rows that were wanted."""
        return any(np.count_nonzero(statuses == side) < wanted / 2 for side, wanted in self.wanted.items())

    def leaves_a_side_empty(self, statuses: RowStatuses) -> bool:
        """Returns whether a side that was wanted has no rows."""
        return any(wanted and not (statuses == side).any() for side, wanted in self.wanted.items())

    def pick(self, statuses: RowStatuses, cutoffs: Cutoffs | None) -> Cutoffs:
        """Marks the test rows and then the dev rows, and returns the cut-offs that give them.

        It stops at the given cut-offs or, without any, once each side has the rows that are wanted.
        """
        test = self._pick_side(statuses, RowStatus.TEST, cutoffs.test if cutoffs else None)
        dev = self._pick_side(statuses, RowStatus.DEV, cutoffs.dev if cutoffs else None)
        return cutoffs or Cutoffs(dev, test)

    def _pick_side(self, statuses: RowStatuses, side: RowStatus, cutoff: int | None) -> int:
        """Returns the rank of the last row that was drawn."""
        wanted = self.wanted[side]
        if not wanted:
            return 0
        ranks = self._ranks(side)
        unavailable = (statuses != RowStatus.TRAIN) | self._barred[side]
        taken = last_rank = 0
        for row in _lowest_first(ranks):
            is_finished = taken >= wanted if cutoff is None else ranks[row] > cutoff
            if is_finished:
                break
            if unavailable[row]:
                continue
            if self._has_named_groups:
                rows, can_be_drawn = self._named_group(row, wanted, unavailable)
            else:
                rows, can_be_drawn = self._linked_rows(row, wanted, unavailable)
            unavailable[rows] = True
            if can_be_drawn:
                statuses[rows] = side
                taken += len(rows)
                last_rank = int(ranks[row])
        return last_rank

    def _ranks(self, side: RowStatus) -> Hashes:
        """Test rows are drawn from the low end of the order, and dev rows from the high end."""
        return self._rank if side == RowStatus.TEST else ~self._rank

    def _named_group(self, row: int, wanted: int, unavailable: Mask) -> tuple[list[int], bool]:
        """Returns the available rows of this row's group, and whether the group may be held out.

        A speaker or document may have more rows than are wanted, up to half of the corpus. A row of it that leaks
        elsewhere is dropped, and does not bar the rest.
        """
        members = self._rows_with(self._flat_links[row])
        return members[~unavailable[members]].tolist(), len(members) <= max(wanted, len(self._links) // 2)

    def _linked_rows(self, row: int, wanted: int, unavailable: Mask) -> tuple[list[int], bool]:
        """Returns the rows that a chain of shared cells links to this one, and whether they may be held out.

        They may not if one is unavailable or if they are more than are wanted, and the search then stops early.
        """
        found: set[int] = set()
        links_seen = set(self._links[row])
        links_to_follow = list(links_seen)
        while links_to_follow:
            sharing = self._rows_with(links_to_follow.pop(), limit=2 * wanted + 1)  # A row may have a link twice.
            found.update(sharing.tolist())
            if len(found) > wanted or unavailable[sharing].any():
                return list(found), False
            new_links = set(self._links[sharing].ravel()) - links_seen
            links_seen |= new_links
            links_to_follow += new_links
        return list(found), True

    def _rows_with(self, link: np.uint64, limit: int | None = None) -> NDArray[np.intp]:
        start = self._flat_links.searchsorted(link, "left", self._link_order)
        stop = self._flat_links.searchsorted(link, "right", self._link_order)
        return np.asarray(self._link_order[start:stop][:limit] // self._links.shape[1])


def _seeded_rank(links: Hashes, seed: int) -> Hashes:
    """Returns a rank for each row from its content and the seed, so reordering rows or swapping columns moves none."""
    salt, multiplier = np.random.SeedSequence(seed).generate_state(2, np.uint64)
    rank = np.zeros(len(links), np.uint64)
    for column in links.T:
        rank += (column ^ salt) * (multiplier | np.uint64(1))
    return rank


def _lowest_first(ranks: Hashes) -> Iterator[int]:
    """Yields the rows in order of rank. Few are usually read, so it sorts one widening band of ranks at a time."""
    if not len(ranks):
        return
    low = 0
    width = _NUMBER_OF_RANKS * min(len(ranks), _ROWS_SORTED_AT_FIRST) // len(ranks)
    while low < _NUMBER_OF_RANKS:
        high = min(low + width, _NUMBER_OF_RANKS - 1)
        rows = np.flatnonzero((ranks >= np.uint64(low)) & (ranks <= np.uint64(high)))
        yield from rows[np.argsort(ranks[rows], kind="stable")].tolist()
        low = high + 1
        width *= 4
