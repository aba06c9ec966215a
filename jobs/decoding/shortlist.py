"""Choosing next tokens from a shortlist, so that most beams never meet most of the vocabulary.

At each step, a sentence's best beam scores the whole vocabulary roughly, in int8, and its likeliest tokens join the
batch's shortlist. Every beam then scores the shortlist exactly, and the softmax is taken over that. The shortlist
starts with the sources' own tokens, so that a name or a number can always be copied.
"""

import numpy as np
import torch
from torch import Tensor

from lrmt.jobs.decoding.next_tokens import GROUP, NEVER, LogitChanges, NextTokens, top_k
from lrmt.jobs.models.architecture import Architecture

# A scanning beam adds this many tokens. The other beams want mostly its runners-up, and with 8 they missed enough of
# them to cost half a point of chrF++.
_CANDIDATES = 64
_USUAL_SIZE = 12_000  # A shortlist beyond this size takes only what the search needs, which bounds its cost.
# Scanning for up to this many beams takes hardly longer than for one, since the time goes to reading the weights.
_FREE_SCANS = 48
# The shortlist is padded to a multiple of this, because oneDNN compiles a kernel for each new shape.
_SIZE_MULTIPLE = 512


class ShortlistedNextTokens(NextTokens):
    """Serves one batch, on a CPU. `first_tokens` are on the shortlist from the start."""

    def __init__(self, architecture: Architecture, pad: int, first_tokens: list[int]) -> None:
        super().__init__(architecture, pad)
        assert architecture.output_screen
        self._screen = architecture.output_screen
        self._rows_of = architecture.output_rows
        vocabulary, width = self._weight.shape
        self._column_of_token = np.full(vocabulary, -1)
        self._count = 0
        self._rough_logits = self._weight.new_empty(0, 0)
        # These three have room to grow. The bias of an unused place keeps it from being chosen.
        self._ids = torch.empty(0, dtype=torch.int64)
        self._shortlist_weight = self._weight.new_empty(0, width)
        self._shortlist_bias = self._weight.new_empty(0)
        self._admit(np.array(first_tokens))

    def best(self, hidden: Tensor, count: int, changes: LogitChanges | None = None) -> tuple[Tensor, Tensor]:
        scanning = hidden[:, : max(1, _FREE_SCANS // len(hidden))].flatten(0, 1)
        candidates = max(2 * count, _CANDIDATES if self._count < _USUAL_SIZE else 0)
        self._admit(self._likeliest_tokens(scanning, candidates).numpy())

        size = _padded(self._count)
        logits = torch.addmm(self._shortlist_bias[:size], hidden.flatten(0, 1), self._shortlist_weight[:size].t())
        if changes:
            logits[:, self._column_of_token[changes.end]] -= changes.length_reward
            if changes.banned is not None:
                # A banned token has been written already, so it is on the shortlist.
                rows, tokens = changes.banned
                logits[rows, self._column_of_token[tokens.numpy()]] = NEVER
        log_probabilities, columns = top_k(logits.log_softmax(1), count)
        return log_probabilities.float(), self._ids[columns]

    def _likeliest_tokens(self, hidden: Tensor, count: int) -> Tensor:
        """Returns the ids [rows, count] that the screen ranks highest for hidden [rows, width]."""
        screened = len(self._screen.ids)
        if len(hidden) > len(self._rough_logits):
            self._rough_logits = hidden.new_full((len(hidden), screened + -screened % GROUP), -torch.inf)
        logits = self._rough_logits[: len(hidden)]
        start = 0
        for layer in self._screen.slices:
            part = layer.forward(hidden)
            logits[:, start : start + part.shape[1]] = part
            start += part.shape[1]
        return self._screen.ids[top_k(logits, min(count, screened))[1]]

    def _admit(self, tokens: np.ndarray) -> None:
        """Adds those of the tokens that are not on the shortlist yet."""
        new = np.unique(tokens[(self._column_of_token[tokens] < 0) & (tokens != self._pad)])
        if not len(new):
            return
        places = slice(self._count, self._count + len(new))
        if places.stop > len(self._ids):
            self._make_room(_padded(2 * places.stop))
        ids = torch.from_numpy(new)
        self._column_of_token[new] = np.arange(places.start, places.stop)
        self._ids[places] = ids
        self._shortlist_weight[places] = self._rows_of(ids)
        self._shortlist_bias[places] = 0 if self._bias is None else self._bias[0, ids]
        self._count = places.stop

    def _make_room(self, size: int) -> None:
        extra = size - len(self._ids)
        self._ids = torch.nn.functional.pad(self._ids, (0, extra), value=self._pad)
        self._shortlist_weight = torch.nn.functional.pad(self._shortlist_weight, (0, 0, 0, extra))
        self._shortlist_bias = torch.nn.functional.pad(self._shortlist_bias, (0, extra), value=NEVER)


def _padded(count: int) -> int:
    return -(-count // _SIZE_MULTIPLE) * _SIZE_MULTIPLE
