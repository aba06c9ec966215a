"""Loading a model to train or to score, and saving what was trained."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file, save_file

from lrmt.jobs.core import files
from lrmt.jobs.models import added_rows
from lrmt.jobs.models.architecture import describe
from lrmt.jobs.models.base_model import BaseModel
from lrmt.jobs.models.initialization import create_model
from lrmt.jobs.models.placement import place, prepack, quantise, separate_aliases
from lrmt.jobs.models.pretrained import open_pretrained
from lrmt.jobs.models.trained_rows import TrainedRows
from lrmt.jobs.models.transformer import Transformer
from lrmt.jobs.recipes.models import Lora, Model
from lrmt.jobs.runtime.bitsandbytes_import import import_bitsandbytes
from lrmt.jobs.runtime.hardware import Hardware
from lrmt.jobs.tokenizers.examples import Tokens

_CPU = torch.device("cpu")
ADAPTER_WEIGHTS = "adapter_model.safetensors"
_EXACT_ROWS = "trained_rows.state"  # the model file holds them in the frozen table's precision

transformers.logging.disable_progress_bar()


class TrainableModel:
    """Frozen weights are NF4 or in the compute precision; trained weights are fp32."""

    def __init__(
        self, base: BaseModel, settings: Model, hardware: Hardware, trained_tokens: Tokens | None = None
    ) -> None:
        self._model = model = create_model(base.folder) if settings.scratch else _open(base.folder)
        idle = _idle_table(model) if settings.scratch else []
        self.total_parameters: int = model.num_parameters() - sum(each.requires_grad_(False).numel() for each in idle)
        for name in model._keys_to_ignore_on_save or ():
            model.get_parameter(name).requires_grad_(False)  # Marian's sinusoids would be trained, then not saved
        self._text_files = list(base.text_folder.iterdir()) if base.text_folder else []
        if base.additions:
            added_rows.put_rows(model, base.additions.first_id, added_rows.first_values(model, base.additions))
        self._adapted = add_lora(model, base, lora, base.family.lora_targets(lora)) if (lora := settings.lora) else None
        self._rows = None
        if trained_tokens is not None:
            self._rows = TrainedRows(model.lm_head.weight.requires_grad_(False), trained_tokens, hardware.device)
        self._added = None
        if base.additions and self._adapted:
            self._added = added_rows.AddedRows(model, base.additions, hardware.device)
        if settings.quantization == "nf4":
            quantise(model, hardware.device, hardware.dtype)
        for tensor in chain(model.parameters(), model.buffers()):
            place(tensor, hardware.device, torch.float32 if tensor.requires_grad else hardware.dtype)

        self.parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        architecture = describe(model)
        in_layers = chain(architecture.encoder.layer_parameters, architecture.decoder.layer_parameters)
        self.layer_matrices = [each for each in in_layers if each.requires_grad and each.ndim == 2]
        if rows := self._rows:
            self.parameters.append(rows.rows)
            encoder, decoder = (replace(stack, tokens=rows) for stack in (architecture.encoder, architecture.decoder))
            architecture = replace(architecture, encoder=encoder, decoder=decoder, output_rows=rows)
        if self._added:
            self.parameters += self._added.parameters
            architecture = self._added.wired_into(architecture)
        self.transformer = Transformer(architecture, hardware.dtype)

    def refresh(self) -> None:
        """Make the forward pass see the optimizer's last step."""
        if rows := self._rows or self._added:
            rows.write_back()

    def save(self, folder: Path) -> None:
        for path in self._text_files:
            shutil.copyfile(path, folder / path.name)
        if self._added:
            self._added.save(folder)
        if self._adapted:
            self._adapted.save_pretrained(folder, save_embedding_layers=False)
            return
        self.refresh()
        _save_whole(self._model, folder)
        if self._rows:
            save_file({"rows": self._rows.rows.data}, folder / _EXACT_ROWS)

    def load(self, folder: Path, same_phase: bool) -> None:
        if self._added:
            self._added.load(folder)
        if self._adapted:
            load_lora(self._adapted, folder)
            return
        saved = _open(folder)
        self._model.load_state_dict(saved.state_dict())
        if rows := self._rows:
            rows.rows.data.copy_(
                load_file(folder / _EXACT_ROWS)["rows"] if same_phase else rows.taken_from(saved.lm_head.weight)
            )


def load_for_scoring(
    base: BaseModel, checkpoint: Path | None, hardware: Hardware, staged: bool = False, prepacks: bool = True
) -> Transformer:
    """The base model, or what a checkpoint exports as. Never quantised.

    When `staged`, the layers stay in main memory until the transformer asks for their stack.
    """
    model, adapter = open_trained(base, checkpoint)
    stacks = (describe(model).encoder, describe(model).decoder) if staged else ()
    parked = {parameter for stack in stacks for parameter in stack.layer_parameters}

    def device_of(tensor: torch.Tensor) -> torch.device:
        return _CPU if tensor in parked else hardware.device

    if adapter:
        _merge(model, adapter, device_of, hardware.dtype)
    if prepacks:
        prepack(model, hardware.device, hardware.dtype)
    for tensor in chain(model.parameters(), model.buffers()):
        place(tensor, device_of(tensor), hardware.dtype)
    return Transformer(describe(model), hardware.dtype, staged)


def save_merged(base: BaseModel, checkpoint: Path, folder: Path) -> None:
    _save_whole(open_merged(base, checkpoint), folder)


def open_merged(base: BaseModel, checkpoint: Path) -> Any:
    """A checkpoint as a plain transformers model."""
    model, adapter = open_trained(base, checkpoint)
    if adapter:
        _merge(model, adapter, lambda _: _CPU, torch.float32)
    return model


def open_trained(base: BaseModel, checkpoint: Path | None) -> tuple[Any, Path | None]:
    """The model, and the adapter that is still to be merged into it."""
    if checkpoint and not (checkpoint / ADAPTER_WEIGHTS).exists():
        return _open(checkpoint), None
    model = _open(base.folder)
    if checkpoint and (additions := replace(base, text_folder=checkpoint).additions):
        added_rows.put_rows(model, additions.first_id, load_file(checkpoint / added_rows.ROWS_FILE))
    return model, checkpoint


def _merge(model: Any, folder: Path, device_of: Callable[[torch.Tensor], torch.device], dtype: torch.dtype) -> None:
    config, adapter = files.read_json(folder / "adapter_config.json"), load_file(folder / ADAPTER_WEIGHTS)
    for name in (name for name in adapter if ".lora_A." in name):
        weight = model.get_parameter(name.removeprefix("base_model.model.").replace(".lora_A", ""))
        narrow, widen = (adapter[key].to(device_of(weight)) for key in (name, name.replace("lora_A", "lora_B")))
        place(weight, device_of(weight), torch.float32)  # half precision would round small updates away
        weight.data.addmm_(widen, narrow, alpha=config["lora_alpha"] / config["r"])
        place(weight, device_of(weight), dtype)


def _save_whole(model: Any, folder: Path) -> None:
    model.save_pretrained(folder)
    # transformers records the first tensor's precision, and would load the fp32 ones in that.
    files.write_json(folder / "config.json", files.read_json(folder / "config.json") | {"dtype": "float32"})


def _open(folder: Path) -> Any:
    model = open_pretrained(transformers.AutoModelForSeq2SeqLM, folder)
    separate_aliases(chain(model.parameters(), model.buffers()))
    return model


def _idle_table(model: Any) -> list[torch.nn.Parameter]:
    """An untied M2M100 keeps a shared table that nothing reads."""
    shared = getattr(model.base_model, "shared", None)
    return [] if shared is None or shared.weight is model.get_encoder().embed_tokens.weight else [shared.weight]


def load_lora(adapted: Any, folder: Path) -> None:
    for name, tensor in load_file(folder / ADAPTER_WEIGHTS).items():
        adapted.get_parameter(name.removesuffix("weight") + "default.weight").data.copy_(tensor)


def add_lora(model: Any, base: BaseModel, adapter: Lora, targets: list[str], task: str | None = "SEQ_2_SEQ_LM") -> Any:
    import_bitsandbytes()  # before PEFT does
    from peft import LoraConfig, get_peft_model  # slow to import, and scoring does without it

    config = LoraConfig(
        task_type=task,
        r=adapter.rank,
        lora_alpha=adapter.alpha,
        lora_dropout=adapter.dropout,
        target_modules=targets,
    )
    adapted = get_peft_model(model, config)
    config.base_model_name_or_path, config.revision = base.name, base.commit
    return adapted
