"""The hashes by which rows are compared, so that splits and leak checks never hold the text in memory."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]
Mask = NDArray[np.bool_]
NO_KEYS: Hashes = np.empty(0, np.uint64)
_ROWS_AT_A_TIME = 1 << 20


class CellKeys(NamedTuple):
    """The keys of one column's cells."""

    whole: Hashes  # [rows]
    sentences: Hashes  # [sentences], from the cells that hold more than one
    sentence_rows: NDArray[np.int64]  # [sentences], the row of each


class RowKeys(NamedTuple):
    """The keys of both sides of some rows. A cell of one sentence has that sentence's key."""

    cells: Hashes  # [rows, 2]
    sentences: Hashes  # [sentences], from the cells that hold more than one
    sentence_rows: NDArray[np.int64]  # [sentences], the row of each

    @classmethod
    def of_columns(cls, sources: CellKeys, targets: CellKeys) -> Self:
        return cls(
            np.stack([sources.whole, targets.whole], 1),
            np.concatenate([sources.sentences, targets.sentences]),
            np.concatenate([sources.sentence_rows, targets.sentence_rows]),
        )

    def rows_with_any(self, wanted: Hashes) -> Mask:
        """Whether each row has a cell or a sentence among the sorted keys `wanted`."""
        found = touches(self.cells, wanted)
        found[self.sentence_rows[touches(self.sentences[:, None], wanted)]] = True
        return found

    def of_rows(self, chosen: Mask) -> Hashes:
        """Every key of the chosen rows, in no order."""
        return np.concatenate([self.cells[chosen].ravel(), self.sentences[chosen[self.sentence_rows]]])


def touches(keys: Hashes, wanted: Hashes) -> Mask:
    """For keys [rows, columns], whether each row has one of the sorted keys `wanted`."""
    found = np.zeros(len(keys), bool)
    for start in range(0, len(keys) if len(wanted) else 0, _ROWS_AT_A_TIME):
        part = keys[start : start + _ROWS_AT_A_TIME]
        found[start : start + len(part)] = (wanted.take(wanted.searchsorted(part), mode="clip") == part).any(1)
    return found


def union(*keys: Hashes) -> Hashes:
    """Sorted and distinct. `np.unique` takes several times the time and memory on millions of hashes."""
    joined = np.concatenate([NO_KEYS, *keys])
    joined.sort()
    is_new = np.ones(len(joined), bool)
    is_new[1:] = joined[1:] != joined[:-1]
    return joined[is_new]
