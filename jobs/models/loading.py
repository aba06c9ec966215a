"""Loading a translation model to train or to score, and saving what was trained."""

import shutil
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from lrmt.jobs.models import added_rows
from lrmt.jobs.models.architecture import Architecture
from lrmt.jobs.models.base_model import BaseModel
from lrmt.jobs.models.initialization import create_model
from lrmt.jobs.models.int8 import quantise_to_int8
from lrmt.jobs.models.lora import LoraAdapter, merge_lora
from lrmt.jobs.models.merging import open_trained, save_whole_model
from lrmt.jobs.models.placement import place, place_for_training, prepack, quantise
from lrmt.jobs.models.pretrained import open_pretrained
from lrmt.jobs.models.trained_rows import TrainedRows
from lrmt.jobs.models.transformer import Transformer
from lrmt.jobs.recipes.models import Model
from lrmt.jobs.runtime.hardware import Hardware
from lrmt.jobs.tokenizers.examples import Tokens

# The trained embedding rows in fp32. The model's own file holds them only in the precision of the frozen table.
_EXACT_ROWS_FILE = "trained_rows.state"


class TrainableModel:
    """A translation model on its device. Trained weights are fp32, and frozen ones NF4 or in the compute precision.

    Attributes:
        transformer: The forward pass.
        parameters: Everything that is trained.
        layer_matrices: The matrices among them that lie inside Transformer layers, which Muon can train.
        total_parameters: The size of the base model.
    """

    def __init__(
        self, base: BaseModel, settings: Model, hardware: Hardware, trained_tokens: Tokens | None = None
    ) -> None:
        """With `trained_tokens`, a full fine-tune trains only those rows of its one, tied embedding table."""
        self._family = family = base.text_family
        self._text_files = list(base.text_folder.iterdir()) if base.text_folder else []
        model, self.total_parameters = _starting_weights(base)
        self._model = model
        if base.additions:
            rows = added_rows.initial_rows(model, family, base.additions)
            added_rows.put_rows(model, family, base.additions.first_id, rows)

        self._lora = LoraAdapter(model, family, settings.lora) if settings.lora else None
        self._trained_rows = None
        if trained_tokens is not None:
            table = model.get_output_embeddings().weight.requires_grad_(False)
            self._trained_rows = TrainedRows(table, trained_tokens, hardware.device)
        self._added_rows = None
        if base.additions and self._lora:
            self._added_rows = added_rows.AddedRows(family.embedding_tables(model), base.additions, hardware.device)

        if settings.quantization == "nf4":
            quantise(model, family.unquantised_layers, hardware.device, hardware.dtype)
        place_for_training(model, hardware.device, hardware.dtype)

        architecture = family.describe(model)
        self.layer_matrices = [each for each in architecture.layer_parameters if each.requires_grad and each.ndim == 2]
        self.parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        if self._trained_rows:
            self.parameters.append(self._trained_rows.rows)
            architecture = _with_one_table(architecture, self._trained_rows)
        if self._added_rows:
            self.parameters += self._added_rows.parameters
            architecture = self._added_rows.wired_into(architecture)
        self.transformer = Transformer(architecture, hardware.dtype)

    def refresh(self) -> None:
        """Copies trained embedding rows into their tables, so that the forward pass sees the optimizer's last step."""
        if self._trained_rows:
            self._trained_rows.write_back()
        if self._added_rows:
            self._added_rows.write_back()

    def save(self, folder: Path) -> None:
        """Writes the adapter if there is one, or else the whole model, with the run's tokenizer and rules."""
        for path in self._text_files:
            shutil.copyfile(path, folder / path.name)
        if self._added_rows:
            self._added_rows.save(folder)
        if self._lora:
            self._lora.save(folder)
            return
        self.refresh()
        save_whole_model(self._model, folder)
        if self._trained_rows:
            save_file({"rows": self._trained_rows.rows.data}, folder / _EXACT_ROWS_FILE)

    def load(self, folder: Path, same_phase: bool) -> None:
        """Reads a checkpoint. One of another phase may have trained other embedding rows than this phase does."""
        if self._added_rows:
            self._added_rows.load(folder)
        if self._lora:
            self._lora.load(folder)
            return
        saved = open_pretrained(self._family, folder)
        self._model.load_state_dict(saved.state_dict())
        if self._trained_rows:
            if same_phase:
                rows = load_file(folder / _EXACT_ROWS_FILE)["rows"]
            else:
                rows = self._trained_rows.taken_from(saved.get_output_embeddings().weight)
            self._trained_rows.rows.data.copy_(rows)


def load_for_scoring(
    base: BaseModel,
    checkpoint: Path | None,
    hardware: Hardware,
    staged: bool = False,
    prepacks: bool = True,
    int8: bool = False,
) -> Transformer:
    """Returns the base model, or a checkpoint with its adapter merged as `export` merges it.

    When `staged`, the layers stay in main memory until the transformer asks for their stack. `prepacks` allows
    layers that decode faster on some processors, but cannot be saved. `int8` quantises the layers, for a CPU.
    """
    family = base.text_family
    model, adapter = open_trained(base, checkpoint)
    in_main_memory = set(family.describe(model).layer_parameters) if staged else set()

    def device_of(tensor: Tensor) -> torch.device:
        return torch.device("cpu") if tensor in in_main_memory else hardware.device

    if adapter:
        merge_lora(model, adapter, device_of, hardware.dtype)
    if int8:
        quantise_to_int8(model, hardware.dtype)
    elif prepacks:
        prepack(model, hardware.device, hardware.dtype)
    for tensor in chain(model.parameters(), model.buffers()):
        place(tensor, device_of(tensor), hardware.dtype)
    return Transformer(family.describe(model), hardware.dtype, staged)


def _starting_weights(base: BaseModel) -> tuple[Any, int]:
    """Returns the transformers model that training starts from, and its number of parameters."""
    family = base.text_family
    if base.is_pretrained:
        model = open_pretrained(family, base.folder)
        unused = []
    else:
        model = create_model(family, base.folder)
        unused = family.unused_parameters(model)
    for parameter in unused + family.fixed_parameters(model):
        parameter.requires_grad_(False)
    return model, model.num_parameters() - sum(parameter.numel() for parameter in unused)


def _with_one_table(architecture: Architecture, rows: TrainedRows) -> Architecture:
    """Returns the architecture with all its token lookups going through `rows`."""
    return replace(architecture.map_stacks(lambda stack: replace(stack, tokens=rows)), output_rows=rows)
