"""Embedding rows for the tokens that a run adds: where they start, and training them beside an adapter."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from lrmt.jobs.models.architecture import Architecture, Rows, Stack
from lrmt.jobs.models.families.text_base import TextFamily
from lrmt.jobs.models.model_files import ADDED_ROWS_FILE
from lrmt.jobs.models.placement import place
from lrmt.jobs.models.trained_rows import TrainedRows
from lrmt.jobs.tokenizers.added_tokens import Additions

# Adam moves a weight by about the learning rate, and some models' embeddings are far larger than others'. So the
# rows' learning rate is multiplied by this for each unit of their table's standard deviation.
_RATE_PER_UNIT_OF_SPREAD = 30
_ROWS_FOR_SPREAD = 2000


def initial_rows(model: Any, family: TextFamily, additions: Additions) -> dict[str, Tensor]:
    """Returns the first values [added tokens, width] of the new rows, for each embedding table by name.

    A token with one relative starts as a copy of it. A token with several starts near their mean, with enough noise
    to tell it from the other new tokens.
    """
    generator = torch.Generator().manual_seed(0)

    def near(relatives: Tensor) -> Tensor:
        noise = torch.randn(relatives.shape[1], generator=generator)
        return relatives.mean(0) + 0.5 * relatives.std(0, correction=0) * noise

    return {
        name: torch.stack([near(table.data[ids].float()) for ids in additions.relatives])
        for name, table in family.embedding_tables(model).items()
    }


def put_rows(model: Any, family: TextFamily, first_id: int, rows: Mapping[str, Tensor]) -> None:
    """Writes `rows` into each table from `first_id` on. A table uses its spare rows first, and never shrinks."""
    for name, table in family.embedding_tables(model).items():
        end = first_id + len(rows[name])
        place(table, table.device, table.dtype, extra_rows=max(0, end - len(table)))
        table.data[first_id:end] = rows[name]
    family.set_vocabulary_size(model, len(model.get_output_embeddings().weight))


class AddedRows:
    """The added tokens' rows, as parameters of their own, in a model whose embedding tables are frozen."""

    def __init__(self, tables: Mapping[str, Tensor], additions: Additions, device: torch.device) -> None:
        ids = np.array(additions.ids, np.int32)
        self._by_name = {name: TrainedRows(table, ids, device) for name, table in tables.items()}
        self._by_table = {tables[name]: trained for name, trained in self._by_name.items()}
        self.parameters = [trained.rows for trained in self._by_name.values()]
        for table, trained in self._by_table.items():
            spread = float(table.data[:_ROWS_FOR_SPREAD].float().std())
            vars(trained.rows)["rate_scale"] = max(1.0, _RATE_PER_UNIT_OF_SPREAD * spread)  # The optimizer reads it.

    def wired_into(self, architecture: Architecture) -> Architecture:
        """Returns the architecture with its token lookups and its output layer sending gradients to these rows."""

        def with_trained_rows(stack: Stack) -> Stack:
            assert isinstance(stack.tokens, Rows)
            return replace(stack, tokens=self._by_table[stack.tokens.table])

        output = self._by_table[architecture.output.weight]
        return replace(architecture.map_stacks(with_trained_rows), trained_output=(output.tokens, output.rows))

    def write_back(self) -> None:
        """Copies the rows into the frozen tables, which the forward pass reads."""
        for trained in self._by_name.values():
            trained.write_back()

    def save(self, folder: Path) -> None:
        save_file({name: trained.values.clone() for name, trained in self._by_name.items()}, folder / ADDED_ROWS_FILE)

    def load(self, folder: Path) -> None:
        for name, values in load_file(folder / ADDED_ROWS_FILE).items():
            self._by_name[name].values.copy_(values)
        self.write_back()
