"""Laying several sentences end to end in each row, so that almost no arithmetic goes to padding."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lrmt.jobs.runtime.memory_planner import ROW_TOKENS
from lrmt.jobs.tokenizers.examples import Example

# Attention makes each token of a row this wide cost twice as much as one of a very narrow row.
_WIDTH_THAT_DOUBLES_COST = 1024
# This many more and fewer rows than the usual number are tried too.
_ROW_COUNTS_TRIED_EACH_WAY = 2


class Batch(NamedTuple):
    """Packed examples. Zero is padding in every plane. Sentence numbers start at 1 and link a target to its source."""

    source: Tensor  # [3, rows, source width]: token ids, positions and sentence numbers.
    target: Tensor  # [4, rows, target width]: the same for the decoder's inputs, and then the labels.

    def to(self, device: torch.device) -> "Batch":
        return Batch(self.source.to(device), self.target.to(device))


class _Layout(NamedTuple):
    row_of_example: list[int]
    source_width: int
    target_width: int

    @property
    def rows(self) -> int:
        return max(self.row_of_example) + 1

    @property
    def cost(self) -> float:
        widths = (self.source_width, self.target_width)
        return self.rows * sum(width * (1 + width / _WIDTH_THAT_DOUBLES_COST) for width in widths)


def pack(examples: Sequence[Example], width_multiple: int = 4, row_tokens: int = ROW_TOKENS) -> Batch:
    """Returns the examples in rows of about `row_tokens` on each side. Each side's width is a multiple as given."""
    lengths = [(len(example.source), len(example.target) - 1) for example in examples]
    layout = _cheapest_layout(lengths, width_multiple, row_tokens)
    source = np.zeros((3, layout.rows, layout.source_width), np.int64)
    target = np.zeros((4, layout.rows, layout.target_width), np.int64)
    source_filled = [0] * layout.rows
    target_filled = [0] * layout.rows
    for number, (example, row) in enumerate(zip(examples, layout.row_of_example, strict=True), start=1):
        source_span = _write_sentence(source[:, row], source_filled[row], example.source, number)
        target_span = _write_sentence(target[:, row], target_filled[row], example.target[:-1], number)
        target[3, row, target_span] = example.target[1:]
        source_filled[row] = source_span.stop
        target_filled[row] = target_span.stop
    return Batch(torch.from_numpy(source), torch.from_numpy(target))


def _write_sentence(row: np.ndarray, start: int, ids: np.ndarray, number: int) -> slice:
    """Fills the first three planes of one row [planes, width] from `start` on, and returns the slots that it took."""
    span = slice(start, start + len(ids))
    row[0, span] = ids
    row[1, span] = np.arange(len(ids))
    row[2, span] = number
    return span


def _cheapest_layout(lengths: list[tuple[int, int]], width_multiple: int, row_tokens: int) -> _Layout:
    """`lengths` holds the number of source tokens and of labels of each example."""
    sources, targets = zip(*lengths, strict=True)
    usual_width = max(row_tokens, *sources, *targets)
    usual_rows = max(1, round(max(sum(sources), sum(targets)) / usual_width))
    fewest = max(1, min(usual_rows, len(lengths)) - _ROW_COUNTS_TRIED_EACH_WAY)
    most = min(usual_rows + _ROW_COUNTS_TRIED_EACH_WAY, len(lengths))
    layouts = [_fill_rows(lengths, rows, width_multiple) for rows in range(fewest, most + 1)]
    return min(layouts, key=lambda layout: layout.cost)


def _fill_rows(lengths: list[tuple[int, int]], rows: int, width_multiple: int) -> _Layout:
    """Takes the examples longest first, and puts each into the row that is emptiest on the sides where it is long."""
    row_of_example = [0] * len(lengths)
    source_filled = [0] * rows
    target_filled = [0] * rows
    for index in sorted(range(len(lengths)), key=lambda index: -sum(lengths[index])):
        source, target = lengths[index]
        filled = zip(source_filled, target_filled, strict=True)
        crowding = [in_source * source + in_target * target for in_source, in_target in filled]
        row = crowding.index(min(crowding))
        row_of_example[index] = row
        source_filled[row] += source
        target_filled[row] += target
    source_width = math.ceil(max(source_filled) / width_multiple) * width_multiple
    target_width = math.ceil(max(target_filled) / width_multiple) * width_multiple
    return _Layout(row_of_example, source_width, target_width)
