"""The likeliest next tokens, over the whole vocabulary. It goes by in slices: NLLB's logits take 1 MB a row."""

import math
from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor
from torch.nn import functional

from lrmt.jobs.models.architecture import Architecture
from lrmt.jobs.models.placement import allocate
from lrmt.jobs.runtime.memory_planner import SEARCH_SLICE_LOGITS

_GROUP = 32
_LOG2_E = math.log2(math.e)
_NEVER = -1e9
_SPARE_CANDIDATES = 3  # for tokens that int8 ranks a few places too low
_ROWS_QUANTISED_TOGETHER = 1024


class NextTokens:
    def __init__(self, architecture: Architecture, pad: int) -> None:
        self._weight = architecture.output.weight
        self._bias = architecture.output_bias
        self._pad = pad
        self.device = self._weight.device

    def best(self, hidden: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Log-probabilities and ids, both [rows, count], for hidden [rows, width]."""

        def fill(logits: Tensor, span: slice) -> None:
            bias = None if self._bias is None else self._bias[0, span].to(hidden.dtype)
            logits.copy_(functional.linear(hidden, self._weight[span].to(hidden.dtype), bias))

        return self._sweep(len(hidden), count, fill)[:2]

    def _sweep(self, rows: int, count: int, fill: Callable[[Tensor, slice], None]) -> tuple[Tensor, Tensor, Tensor]:
        """As `best`, and the log of each row's softmax denominator [rows, 1]. `fill` writes a slice's logits."""
        vocabulary = len(self._weight)
        size = max(SEARCH_SLICE_LOGITS[self.device.type] // rows // _GROUP, 2 * count) * _GROUP
        even = vocabulary // _GROUP * _GROUP  # the remainder is its own slice: matrix kernels dislike odd sizes
        scratch = torch.empty(rows * min(size, vocabulary), device=self.device)
        peaks, masses, values, ids = [], [], [], []
        for start, stop in pairwise(sorted({*range(0, even, size), even, vocabulary})):
            logits = scratch[: rows * (stop - start)].view(rows, -1)
            fill(logits, slice(start, stop))
            if start <= self._pad < stop:
                logits[:, self._pad - start] = _NEVER  # Marian never learned not to write it
            best, columns = _top(logits, count)
            peaks.append(best[:, :1])
            # exp2 is three times as quick as exp on a CPU.
            masses.append(torch.add(peaks[-1] * -_LOG2_E, logits, alpha=_LOG2_E, out=logits).exp2_().sum(1))
            values.append(best)
            ids.append(columns + start)
        log_total = (torch.stack(masses, 1).log() + torch.cat(peaks, 1)).logsumexp(1, keepdim=True)
        best, columns = torch.cat(values, 1).topk(count)
        return best - log_total, torch.cat(ids, 1).gather(1, columns), log_total


class ScreenedNextTokens(NextTokens):
    """Sweeps in int8, then computes the likeliest tokens' logits in fp32. Only the unlikely rest stays rough."""

    def __init__(self, architecture: Architecture, pad: int) -> None:
        super().__init__(architecture, pad)
        self._rough = allocate(self._weight.shape, self.device, torch.int8)
        self._scales = torch.empty(len(self._weight), device=self.device)
        for start in range(0, len(self._weight), _ROWS_QUANTISED_TOGETHER):
            span = slice(start, start + _ROWS_QUANTISED_TOGETHER)
            self._rough[span], self._scales[span] = _to_int8(self._weight.data[span])

    def best(self, hidden: Tensor, count: int) -> tuple[Tensor, Tensor]:
        levels, scales = _to_int8(hidden)

        def fill(logits: Tensor, span: slice) -> None:
            logits.copy_(torch._int_mm(levels, self._rough[span].t())).mul_(self._scales[span]).mul_(scales[:, None])
            if self._bias is not None:
                logits += self._bias[0, span]

        rough, ids, log_total = self._sweep(len(hidden), count + _SPARE_CANDIDATES, fill)
        exact = functional.embedding(ids, self._weight).float().mul_(hidden.float()[:, None]).sum(2) - log_total
        if self._bias is not None:
            exact += self._bias[0, ids]
        log_rest = (1 - rough.exp().sum(1, keepdim=True)).clamp_min(0).log()
        best, columns = torch.cat([exact, log_rest], 1).log_softmax(1)[:, :-1].topk(count)
        return best, ids.gather(1, columns)


def _to_int8(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Levels [rows, width] and the size of one level in each row."""
    scales = rows.abs().amax(1).float().clamp_min(1e-20) / 127
    return rows.to(torch.float32, copy=True).div_(scales[:, None]).round_().to(torch.int8), scales


def _top(logits: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`topk`, several times quicker: the best values lie in the groups with the best maxima."""
    rows, width = logits.shape
    groups = width // _GROUP
    if groups < count:
        return logits.topk(min(count, width))
    grouped = logits.view(rows, _GROUP, groups)
    chosen = grouped.amax(1).topk(count, sorted=False).indices
    best, within = grouped.gather(2, chosen[:, None, :].expand(-1, _GROUP, -1)).flatten(1).topk(count)
    return best, within // count * groups + chosen.gather(1, within % count)
