"""Finding the likeliest next tokens over the whole vocabulary.

NLLB's logits take 1 MB for each beam, so the vocabulary is taken in slices, and only each slice's best are kept.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from lrmt.jobs.models.architecture import Architecture
from lrmt.jobs.runtime.memory_planner import SEARCH_SLICE_LOGITS

GROUP = 32  # Slices are a multiple of this wide, and `top_k` compares groups of this many columns.
_LOG2_E = math.log2(math.e)
NEVER = -1e9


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
        """Takes hidden [sentences, beams, width], with each sentence's best beam first.

        Returns the log-probabilities and ids of each beam's best tokens, both [sentences * beams, count].
        """
        hidden = hidden.flatten(0, 1)
        rows = len(hidden)
        vocabulary = len(self._weight)
        slice_width = max(SEARCH_SLICE_LOGITS[self.device.type] // rows // GROUP, 2 * count) * GROUP
        # What is left after the last whole group is a slice of its own, because matrix kernels are slow at odd sizes.
        end_of_groups = vocabulary // GROUP * GROUP
        boundaries = sorted({*range(0, end_of_groups, slice_width), end_of_groups, vocabulary})
        buffer = torch.empty(rows * min(slice_width, vocabulary), device=self.device)

        maxima, exponential_sums, top_logits, top_ids = [], [], [], []
        for start, stop in pairwise(boundaries):
            logits = buffer[: rows * (stop - start)].view(rows, -1)
            bias = None if self._bias is None else self._bias[0, start:stop].to(hidden.dtype)
            logits.copy_(functional.linear(hidden, self._weight[start:stop].to(hidden.dtype), bias))
            if start <= self._pad < stop:
                logits[:, self._pad - start] = NEVER  # Marian models never learned not to write it.
            if changes:
                _change_logits(logits, start, changes)
            values, columns = top_k(logits, count)
            top_logits.append(values)
            top_ids.append(columns + start)
            maximum = values[:, :1]
            maxima.append(maximum)
            # This sums exp(logits - maximum), in place. On a CPU, exp2 is three times as quick as exp.
            exponential_sums.append(torch.add(maximum * -_LOG2_E, logits, alpha=_LOG2_E, out=logits).exp2_().sum(1))

        log_denominator = (torch.stack(exponential_sums, 1).log() + torch.cat(maxima, 1)).logsumexp(1, keepdim=True)
        values, columns = torch.cat(top_logits, 1).topk(count)
        return values - log_denominator, torch.cat(top_ids, 1).gather(1, columns)

    def logits(self, hidden: Tensor, tokens: Tensor) -> Tensor:
        """Returns the logits [rows, count] of tokens [rows, count] for hidden [rows, width], before any changes."""
        logits = (self._weight[tokens].float() * hidden.float()[:, None]).sum(2)
        return logits if self._bias is None else logits + self._bias[0, tokens]


def _change_logits(logits: Tensor, start: int, changes: LogitChanges) -> None:
    """Changes, in place, the logits [rows, tokens] of the slice of the vocabulary that begins at `start`."""
    stop = start + logits.shape[1]
    if start <= changes.end < stop:
        logits[:, changes.end - start] -= changes.length_reward
    if changes.banned is not None:
        rows, tokens = changes.banned[:, (start <= changes.banned[1]) & (changes.banned[1] < stop)]
        logits[rows, tokens - start] = NEVER


def top_k(logits: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Returns the values and columns that `logits.topk(count)` would, several times more quickly.

    The best values must lie in the groups of columns that have the best maxima, so only those groups are searched.
    """
    rows, width = logits.shape
    groups = width // GROUP
    if groups < count:
        return logits.topk(min(count, width))
    # A column belongs to the group numbered `column % groups`.
    grouped = logits.view(rows, GROUP, groups)
    best_groups = grouped.amax(1).topk(count, sorted=False).indices
    candidates = grouped.gather(2, best_groups[:, None, :].expand(-1, GROUP, -1))  # [rows, GROUP, count]
    values, places = candidates.flatten(1).topk(count)
    return values, places // count * groups + best_groups.gather(1, places % count)
