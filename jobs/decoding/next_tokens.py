"""Finding the likeliest next tokens over the whole vocabulary.

NLLB's logits take 1 MB for each beam, so the vocabulary is taken in slices, and only each slice's best are kept.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from lrmt.jobs.core.private_api import int8_matmul
from lrmt.jobs.models.architecture import Architecture
from lrmt.jobs.models.placement import allocate
from lrmt.jobs.runtime.memory_planner import SEARCH_SLICE_LOGITS

_GROUP = 32  # Slices are a multiple of this wide, and `_top_k` compares groups of this many columns.
_LOG2_E = math.log2(math.e)
_NEVER = -1e9
_SPARE_CANDIDATES = 3  # These allow for tokens that int8 ranks a few places too low.
_ROWS_QUANTISED_TOGETHER = 1024


class _TopTokens(NamedTuple):
    log_probabilities: Tensor  # [rows, count]
    ids: Tensor  # [rows, count]
    log_denominator: Tensor  # [rows, 1], of the softmax over the whole vocabulary


class LogitChanges(NamedTuple):
    """What one step of a search changes before the softmax."""

    end: int  # This is the id of the end token, whose logit is lowered by the next field.
    length_reward: float
    banned: Tensor | None  # [2, bans]: rows, and for each a token that the row may not write.


class NextTokens:
    """Applies the output layer and the softmax, and picks the best tokens. It never picks the token `pad`."""

    def __init__(self, architecture: Architecture, pad: int) -> None:
        self._weight = architecture.output.weight
        self._bias = architecture.output_bias
        self._pad = pad
        self.device = self._weight.device

    def best(self, hidden: Tensor, count: int, changes: LogitChanges | None = None) -> tuple[Tensor, Tensor]:
        """Returns the log-probabilities and ids of the best tokens, both [rows, count], for hidden [rows, width]."""

        def write_logits(logits: Tensor, tokens: slice) -> None:
            bias = None if self._bias is None else self._bias[0, tokens].to(hidden.dtype)
            logits.copy_(functional.linear(hidden, self._weight[tokens].to(hidden.dtype), bias))

        top = self._scan_vocabulary(len(hidden), count, write_logits, changes)
        return top.log_probabilities, top.ids

    def _scan_vocabulary(
        self, rows: int, count: int, write_logits: Callable[[Tensor, slice], None], changes: LogitChanges | None
    ) -> _TopTokens:
        """Finds each row's best tokens. `write_logits(logits, tokens)` fills in one slice's logits, in fp32."""
        vocabulary = len(self._weight)
        slice_width = max(SEARCH_SLICE_LOGITS[self.device.type] // rows // _GROUP, 2 * count) * _GROUP
        # What is left after the last whole group is a slice of its own, because matrix kernels are slow at odd sizes.
        end_of_groups = vocabulary // _GROUP * _GROUP
        boundaries = sorted({*range(0, end_of_groups, slice_width), end_of_groups, vocabulary})
        buffer = torch.empty(rows * min(slice_width, vocabulary), device=self.device)

        maxima, exponential_sums, top_logits, top_ids = [], [], [], []
        for start, stop in pairwise(boundaries):
            logits = buffer[: rows * (stop - start)].view(rows, -1)
            write_logits(logits, slice(start, stop))
            if start <= self._pad < stop:
                logits[:, self._pad - start] = _NEVER  # Marian models never learned not to write it.
            if changes:
                _change_logits(logits, start, changes)
            values, columns = _top_k(logits, count)
            top_logits.append(values)
            top_ids.append(columns + start)
            maximum = values[:, :1]
            maxima.append(maximum)
            # This sums exp(logits - maximum), in place. On a CPU, exp2 is three times as quick as exp.
            exponential_sums.append(torch.add(maximum * -_LOG2_E, logits, alpha=_LOG2_E, out=logits).exp2_().sum(1))

        log_denominator = (torch.stack(exponential_sums, 1).log() + torch.cat(maxima, 1)).logsumexp(1, keepdim=True)
        values, columns = torch.cat(top_logits, 1).topk(count)
        return _TopTokens(values - log_denominator, torch.cat(top_ids, 1).gather(1, columns), log_denominator)


class ScreenedNextTokens(NextTokens):
    """Scans the vocabulary in int8, and then computes the likeliest tokens' logits again in fp32.

    Only the total probability of the unlikely rest stays approximate.
    """

    def __init__(self, architecture: Architecture, pad: int) -> None:
        super().__init__(architecture, pad)
        self._int8_weight = allocate(self._weight.shape, self.device, torch.int8)
        self._weight_scales = torch.empty(len(self._weight), device=self.device)
        for start in range(0, len(self._weight), _ROWS_QUANTISED_TOGETHER):
            rows = slice(start, start + _ROWS_QUANTISED_TOGETHER)
            self._int8_weight[rows], self._weight_scales[rows] = _quantise_rows(self._weight.data[rows])

    def best(self, hidden: Tensor, count: int, changes: LogitChanges | None = None) -> tuple[Tensor, Tensor]:
        int8_hidden, hidden_scales = _quantise_rows(hidden)

        def write_logits(logits: Tensor, tokens: slice) -> None:
            logits.copy_(int8_matmul(int8_hidden, self._int8_weight[tokens].t()))
            logits.mul_(self._weight_scales[tokens]).mul_(hidden_scales[:, None])
            if self._bias is not None:
                logits += self._bias[0, tokens]

        rough = self._scan_vocabulary(len(hidden), count + _SPARE_CANDIDATES, write_logits, changes)
        candidate_weights = functional.embedding(rough.ids, self._weight).float()
        exact = candidate_weights.mul_(hidden.float()[:, None]).sum(2) - rough.log_denominator
        if self._bias is not None:
            exact += self._bias[0, rough.ids]
        if changes:
            exact -= changes.length_reward * (rough.ids == changes.end)
        # The softmax is taken again over the candidates' exact logits, with one more column for all other tokens.
        log_rest = (1 - rough.log_probabilities.exp().sum(1, keepdim=True)).clamp_min(0).log()
        log_probabilities, columns = torch.cat([exact, log_rest], 1).log_softmax(1)[:, :-1].topk(count)
        return log_probabilities, rough.ids.gather(1, columns)


def _change_logits(logits: Tensor, start: int, changes: LogitChanges) -> None:
    """Changes, in place, the logits [rows, tokens] of the slice of the vocabulary that begins at `start`."""
    stop = start + logits.shape[1]
    if start <= changes.end < stop:
        logits[:, changes.end - start] -= changes.length_reward
    if changes.banned is not None:
        rows, tokens = changes.banned[:, (start <= changes.banned[1]) & (changes.banned[1] < stop)]
        logits[rows, tokens - start] = _NEVER


def _quantise_rows(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """Returns a matrix [rows, width] in int8, and the scale [rows] that brings each row back to its size."""
    scales = matrix.abs().amax(1).float().clamp_min(1e-20) / 127
    return matrix.to(torch.float32, copy=True).div_(scales[:, None]).round_().to(torch.int8), scales


def _top_k(logits: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Returns the values and columns that `logits.topk(count)` would, several times more quickly.

    The best values must lie in the groups of columns that have the best maxima, so only those groups are searched.
    """
    rows, width = logits.shape
    groups = width // _GROUP
    if groups < count:
        return logits.topk(min(count, width))
    # A column belongs to the group numbered `column % groups`.
    grouped = logits.view(rows, _GROUP, groups)
    best_groups = grouped.amax(1).topk(count, sorted=False).indices
    candidates = grouped.gather(2, best_groups[:, None, :].expand(-1, _GROUP, -1))  # [rows, _GROUP, count]
    values, places = candidates.flatten(1).topk(count)
    return values, places // count * groups + best_groups.gather(1, places % count)
