"""LoRA adapters: adding one to a model through PEFT, reading its weights back, and merging it into the model."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor

from lrmt.jobs.core import files
from lrmt.jobs.core.private_api import import_bitsandbytes
from lrmt.jobs.models.families.base import Family
from lrmt.jobs.models.model_files import ADAPTER_CONFIG, ADAPTER_WEIGHTS
from lrmt.jobs.models.placement import place
from lrmt.jobs.recipes.models import Lora

# In an adapter's file, PEFT puts this before the name that a weight has in the model.
PEFT_PREFIX = "base_model.model."


class LoraAdapter:
    """A new adapter. Making it puts LoRA layers into `model` and freezes all the model's own weights."""

    def __init__(self, model: Any, family: Family, settings: Lora) -> None:
        import_bitsandbytes()  # PEFT would import it without our precautions.
        from peft import LoraConfig, get_peft_model  # It is slow to import, and translation is scored without it.

        config = LoraConfig(
            task_type=family.peft_task_type,
            r=settings.rank,
            lora_alpha=settings.alpha,
            lora_dropout=settings.dropout,
            target_modules=family.lora_targets(settings),
        )
        self._peft_model = get_peft_model(model, config)
        config.base_model_name_or_path = family.files.name
        config.revision = family.files.commit

    def save(self, folder: Path) -> None:
        self._peft_model.save_pretrained(folder, save_embedding_layers=False)

    def load(self, folder: Path) -> None:
        for name, tensor in load_file(folder / ADAPTER_WEIGHTS).items():
            # The file leaves out the adapter's own name, which is "default".
            self._peft_model.get_parameter(name.removesuffix("weight") + "default.weight").data.copy_(tensor)


def merge_lora(model: Any, folder: Path, device_of: Callable[[Tensor], torch.device], dtype: torch.dtype) -> None:
    """Adds the adapter in `folder` to the weights of `model`, leaving each on `device_of(weight)` and in `dtype`."""
    config = files.read_json(folder / ADAPTER_CONFIG)
    adapter = load_file(folder / ADAPTER_WEIGHTS)
    for name in adapter:
        if ".lora_A." not in name:
            continue
        weight = model.get_parameter(name.removeprefix(PEFT_PREFIX).replace(".lora_A", ""))
        device = device_of(weight)
        lora_a = adapter[name].to(device)  # [rank, inputs]
        lora_b = adapter[name.replace("lora_A", "lora_B")].to(device)  # [outputs, rank]
        place(weight, device, torch.float32)  # Half precision would round small updates away.
        weight.data.addmm_(lora_b, lora_a, alpha=config["lora_alpha"] / config["r"])
        place(weight, device, dtype)
