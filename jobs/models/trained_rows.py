"""Training only the embedding rows that a corpus uses. NLLB's other 220,000 would take 3 GB to train."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from lrmt.jobs.tokenizers.examples import Tokens

_ROWS_AT_A_TIME = 4096


class TrainedRows:
    """A lookup that reads a frozen table, and sends the gradients of some tokens to fp32 copies of their rows.

    Attributes:
        tokens: The ids [n] of the tokens that are trained.
        rows: The parameter [n + 1, width]. Its last row absorbs the gradients of all other tokens.
    """

    def __init__(self, table: Tensor, tokens: Tokens, device: torch.device) -> None:
        self._table = table
        self.tokens = torch.from_numpy(tokens).long().to(device)
        self._row_of_token = torch.full((len(table),), len(tokens), device=device)
        self._row_of_token[self.tokens] = torch.arange(len(tokens), device=device)
        self.rows = nn.Parameter(self.taken_from(table).to(device))

    def __call__(self, ids: Tensor) -> Tensor:
        """Returns the vectors [n, width] of the token ids [n]."""
        apply: Callable[..., Tensor] = _Lookup.apply
        return apply(self.rows, self._table, ids, self._row_of_token[ids])

    @property
    def values(self) -> Tensor:
        """A view [n, width] of the trained tokens' rows."""
        return self.rows.data[:-1]

    def taken_from(self, table: Tensor) -> Tensor:
        """Returns the value that `rows` would have if it were copied from `table` [vocabulary, width]."""
        return functional.pad(table.data[self.tokens.to(table.device)].float(), (0, 0, 0, 1))

    def write_back(self) -> None:
        """Copies the rows into the frozen table, which the forward pass reads."""
        self._table.data[self.tokens] = self.values.to(self._table.dtype)


class _Lookup(torch.autograd.Function):
    """It adds straight into `rows.grad`, since autograd would build a gradient of that whole size for each lookup."""

    @staticmethod
    def forward(context: Any, rows: Tensor, table: Tensor, ids: Tensor, row_indexes: Tensor) -> Tensor:
        context.rows = rows
        context.save_for_backward(row_indexes)
        return functional.embedding(ids, table)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, ...]:
        (row_indexes,) = context.saved_tensors
        for indexes, part in zip(row_indexes.split(_ROWS_AT_A_TIME), gradient.split(_ROWS_AT_A_TIME), strict=True):
            context.rows.grad.index_add_(0, indexes, part.float())
        # Otherwise the other tokens' gradients would count in the norm that gradients are clipped by.
        context.rows.grad[-1].zero_()
        return None, None, None, None
