"""Embedding rows for the tokens that a run adds: where they start, and training them beside an adapter."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

from lrmt.jobs.models.architecture import Architecture
from lrmt.jobs.models.base_model import Additions
from lrmt.jobs.models.placement import place
from lrmt.jobs.models.trained_rows import TrainedRows

ROWS_FILE = "rows_of_added.safetensors"
TABLE_NAMES = ("shared.weight", "embed_tokens.weight", "lm_head.weight")
# Adam moves a weight by about the learning rate, and some models' embeddings are far larger than others'.
_RATE_PER_UNIT_OF_SPREAD = 30
_ROWS_FOR_SPREAD = 2000


def _tables(model: Any) -> dict[str, nn.Parameter]:
    """One where the model ties them."""
    return {name: table for name, table in model.named_parameters() if name.endswith(TABLE_NAMES)}


def first_values(model: Any, additions: Additions) -> dict[str, Tensor]:
    """With one relative, a token starts as a copy. With several, as a typical one of them that is still distinct."""
    generator = torch.Generator().manual_seed(0)

    def row(relatives: Tensor) -> Tensor:
        noise = torch.randn(relatives.shape[1], generator=generator)
        return relatives.mean(0) + 0.5 * relatives.std(0, correction=0) * noise

    tables = _tables(model).items()
    return {name: torch.stack([row(table.data[ids].float()) for ids in additions.relatives]) for name, table in tables}


def put_rows(model: Any, first_id: int, values: Mapping[str, Tensor]) -> None:
    """Spare rows are used first. A table never shrinks."""
    for name, table in _tables(model).items():
        end = first_id + len(values[name])
        extra = max(0, end - len(table))
        place(table, table.device, table.dtype, extra)
        table.data[first_id:end] = values[name]
    if hasattr(model, "final_logits_bias"):
        model.final_logits_bias = functional.pad(model.final_logits_bias, (0, extra))
    for size in ("vocab_size", "decoder_vocab_size"):
        if hasattr(model.config, size):
            setattr(model.config, size, len(table))


class AddedRows:
    def __init__(self, model: Any, additions: Additions, device: torch.device) -> None:
        tables, ids = _tables(model), np.array(additions.ids, np.int32)
        self._rows = {name: TrainedRows(table, ids, device) for name, table in tables.items()}
        self.parameters = [each.rows for each in self._rows.values()]
        for parameter, table in zip(self.parameters, tables.values(), strict=True):
            spread = float(table.data[:_ROWS_FOR_SPREAD].float().std())
            vars(parameter)["rate_scale"] = max(1.0, _RATE_PER_UNIT_OF_SPREAD * spread)
        by_table = dict(zip(tables.values(), self._rows.values(), strict=True))
        users = (model.get_encoder().embed_tokens, model.get_decoder().embed_tokens, model.lm_head)
        self._encoder, self._decoder, self._output = (by_table[each.weight] for each in users)

    def wired_into(self, architecture: Architecture) -> Architecture:
        return replace(
            architecture,
            encoder=replace(architecture.encoder, tokens=self._encoder),
            decoder=replace(architecture.decoder, tokens=self._decoder),
            trained_output=(self._output.tokens, self._output.rows),
        )

    def write_back(self) -> None:
        for rows in self._rows.values():
            rows.write_back()

    def save(self, folder: Path) -> None:
        save_file({name: each.rows.data[:-1].clone() for name, each in self._rows.items()}, folder / ROWS_FILE)

    def load(self, folder: Path) -> None:
        for name, values in load_file(folder / ROWS_FILE).items():
            self._rows[name].rows.data[:-1] = values
        self.write_back()
