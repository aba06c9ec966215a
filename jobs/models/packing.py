"""Laying several sentences end to end in each row, so that almost no arithmetic goes to padding."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lrmt.jobs.runtime.memory_planner import ROW_TOKENS
from lrmt.jobs.tokenizers.examples import Example

_WIDTH_THAT_DOUBLES_COST = 1024  # through attention


class Batch(NamedTuple):
    """Zero is padding in every plane. Sentence numbers start at 1 and link a target to its source."""

    source: Tensor  # [3, rows, source width]: token ids, positions, sentence numbers
    target: Tensor  # [4, rows, target width]: the same for decoder inputs, then labels

    def to(self, device: torch.device) -> "Batch":
        return Batch(self.source.to(device), self.target.to(device))


def pack(examples: Sequence[Example], width_multiple: int = 4, row_tokens: int = ROW_TOKENS) -> Batch:
    lengths = np.array([(len(example.source), len(example.target) - 1) for example in examples])
    row_of, widths = _choose_rows(lengths, width_multiple, row_tokens)
    rows = max(row_of) + 1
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


def _choose_rows(lengths: np.ndarray, multiple: int, row_tokens: int) -> tuple[list[int], list[int]]:
    """Each example's row, and the (source, target) widths, for lengths [examples, 2]."""
    usual = max(1, round(lengths.sum(axis=0).max() / max(row_tokens, lengths.max())))
    counts = range(max(1, min(usual, len(lengths)) - 2), min(usual + 2, len(lengths)) + 1)
    layouts = [_fill_rows(lengths.tolist(), rows, multiple) for rows in counts]

    def cost(layout: tuple[list[int], list[int]]) -> float:
        row_of, widths = layout
        return (max(row_of) + 1) * sum(width * (1 + width / _WIDTH_THAT_DOUBLES_COST) for width in widths)

    return min(layouts, key=cost)


def _fill_rows(lengths: list[list[int]], rows: int, multiple: int) -> tuple[list[int], list[int]]:
    """Longest first, each into the row that is emptiest on the sides where it is long."""
    row_of, sources, targets = [0] * len(lengths), [0] * rows, [0] * rows
    for index in sorted(range(len(lengths)), key=lambda index: -sum(lengths[index])):
        source, target = lengths[index]
        crowding = [filled * source + other * target for filled, other in zip(sources, targets, strict=True)]
        row = row_of[index] = crowding.index(min(crowding))
        sources[row] += source
        targets[row] += target
    return row_of, [math.ceil(max(side) / multiple) * multiple for side in (sources, targets)]
