"""Laying several sentences end to end in each row, so that almost no arithmetic goes to padding."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lrmt.jobs.translation.examples import Example
from lrmt.jobs.translation.memory_plan import ROW_TOKENS

_WIDTH_MULTIPLE = 4


class Batch(NamedTuple):
    """Zero is padding in every plane. Sentence numbers start at 1 and link a target to its source."""

    source: Tensor  # [3, rows, source width]: token ids, positions, sentence numbers
    target: Tensor  # [4, rows, target width]: the same for decoder inputs, then labels

    def to(self, device: torch.device) -> "Batch":
        return Batch(self.source.to(device), self.target.to(device))


def split_by_tokens(examples: Sequence[Example], budget: int) -> list[Sequence[Example]]:
    """The fewest parts of similar size that each fit the budget, down to single examples."""
    for count in range(math.ceil(sum(example.tokens for example in examples) / budget), len(examples)):
        parts = [examples[start::count] for start in range(count)]
        if all(sum(example.tokens for example in part) <= budget for part in parts):
            return parts
    return [[example] for example in examples]


def pack(examples: Sequence[Example]) -> Batch:
    lengths = np.array([(len(example.source), len(example.target) - 1) for example in examples])
    row_of, widths = _balance_rows(lengths)
    rows = int(row_of.max()) + 1
    source = np.zeros((3, rows, widths[0]), np.int64)
    target = np.zeros((4, rows, widths[1]), np.int64)
    filled = np.zeros((rows, 2), np.int64)
    for number, (example, row, length) in enumerate(zip(examples, row_of, lengths, strict=True), 1):
        source_span, target_span = (slice(start, start + size) for start, size in zip(filled[row], length, strict=True))
        for planes, span, ids in ((source, source_span, example.source), (target, target_span, example.target[:-1])):
            planes[0, row, span], planes[1, row, span], planes[2, row, span] = ids, np.arange(len(ids)), number
        target[3, row, target_span] = example.target[1:]
        filled[row] += length
    return Batch(torch.from_numpy(source), torch.from_numpy(target))


def _balance_rows(lengths: np.ndarray) -> tuple[np.ndarray, list[int]]:
    """Each example's row, and the (source, target) widths, for lengths [examples, 2]."""
    totals = lengths.sum(axis=0)
    # With more rows than this, the longest sentence alone would set the width.
    most_rows = int((totals // lengths.max(axis=0)).min())
    rows = max(1, min(round(totals.max() / ROW_TOKENS), most_rows))
    shares = lengths / totals
    row_of = np.zeros(len(lengths), np.int64)
    filled = np.zeros((rows, 2))
    for index in np.argsort(-shares.sum(axis=1), kind="stable"):
        row_of[index] = (filled @ shares[index]).argmin()
        filled[row_of[index]] += shares[index]
    widths = np.rint(filled.max(axis=0) * totals)
    return row_of, [math.ceil(width / _WIDTH_MULTIPLE) * _WIDTH_MULTIPLE for width in widths]
