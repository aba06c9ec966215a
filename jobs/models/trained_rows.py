"""Training only the embedding rows that a corpus uses. NLLB's other 220,000 would take 3 GB to train."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from lrmt.jobs.tokenizers.examples import Tokens

_ROWS_AT_A_TIME = 4096


class TrainedRows:
    """fp32 copies of those rows receive the gradients. The frozen table is what the model reads."""

    def __init__(self, table: Tensor, tokens: Tokens, device: torch.device) -> None:
        self._table = table
        self.tokens = torch.from_numpy(tokens).long().to(device)
        # One more row absorbs the gradients of all other tokens.
        self._row_of = torch.full((len(table),), len(tokens), device=device)
        self._row_of[self.tokens] = torch.arange(len(tokens), device=device)
        self.rows = nn.Parameter(self.taken_from(table).to(device))

    def __call__(self, ids: Tensor) -> Tensor:
        apply: Callable[..., Tensor] = _Lookup.apply
        return apply(self.rows, self._table, ids, self._row_of[ids])

    def taken_from(self, table: Tensor) -> Tensor:
        return functional.pad(table.data[self.tokens.to(table.device)].float(), (0, 0, 0, 1))

    def write_back(self) -> None:
        self._table.data[self.tokens] = self.rows.data[:-1].to(self._table.dtype)


class _Lookup(torch.autograd.Function):
    """Adds straight into `rows.grad`: autograd would build a gradient of that whole size for each lookup."""

    @staticmethod
    def forward(context: Any, rows: Tensor, table: Tensor, ids: Tensor, row_of_id: Tensor) -> Tensor:
        context.rows = rows
        context.save_for_backward(row_of_id)
        return functional.embedding(ids, table)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, ...]:
        (row_of_id,) = context.saved_tensors
        for rows, part in zip(row_of_id.split(_ROWS_AT_A_TIME), gradient.split(_ROWS_AT_A_TIME), strict=True):
            context.rows.grad.index_add_(0, rows, part.float())
        context.rows.grad[-1].zero_()  # it would count in the norm that gradients are clipped by
        return None, None, None, None
