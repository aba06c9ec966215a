"""Training only the embedding rows that a corpus uses. NLLB's other 220,000 would take 3 GB to train."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lrmt.jobs.translation.examples import Tokens


class TrainedRows:
    def __init__(self, table: Tensor, tokens: Tokens, device: torch.device) -> None:
        """`table` is the frozen, tied embedding, still in the precision of its file."""
        self._table = table
        self._tokens = torch.from_numpy(tokens).long().to(device)
        self._row_of = torch.full((len(table),), -1, device=device)
        self._row_of[self._tokens] = torch.arange(len(tokens), device=device)
        self.rows = nn.Parameter(self.taken_from(table).to(device))

    def __call__(self, ids: Tensor) -> Tensor:
        row = self._row_of[ids]
        trained = functional.embedding(row.clamp(min=0), self.rows).to(self._table.dtype)
        return torch.where(row[:, None] >= 0, trained, functional.embedding(ids, self._table))

    def taken_from(self, table: Tensor) -> Tensor:
        return table.data[self._tokens.to(table.device)].float()

    def write_back(self) -> None:
        """For decoding and saving, which read the whole table."""
        self._table.data[self._tokens] = self.rows.data.to(self._table.dtype)
