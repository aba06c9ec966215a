"""Loading a model to train or to score, and saving what was trained."""

from pathlib import Path
from typing import Any

import torch
import transformers
from peft import LoraConfig, PeftModel, get_peft_model, set_peft_model_state_dict
from safetensors.torch import load_file
from transformers import AutoModelForSeq2SeqLM, BitsAndBytesConfig

from lrmt.jobs.recipes.schema import Model
from lrmt.jobs.training.hardware import Hardware
from lrmt.jobs.translation.architecture import describe
from lrmt.jobs.translation.base_model import BaseModel
from lrmt.jobs.translation.transformer import Transformer

transformers.logging.disable_progress_bar()


class TrainableModel:
    """Frozen weights are NF4 or in the compute precision; trained weights are fp32."""

    def __init__(self, base: BaseModel, settings: Model, hardware: Hardware) -> None:
        model = _load(
            base.folder,
            dtype=hardware.dtype if settings.adapter else torch.float32,
            device_map={"": hardware.device},
            quantization_config=_nf4(hardware.dtype) if settings.quantization == "nf4" else None,
        )
        for module in model.modules():
            if hasattr(module, "support_avx512bf16_for_cpu"):
                # Otherwise the first dev check repacks the weights into a form that has no backward pass.
                module.support_avx512bf16_for_cpu = False
        for name in model._keys_to_ignore_on_save or ():
            model.get_parameter(name).requires_grad_(False)  # Marian's sinusoids would be trained, then not saved
        self._saved = model
        if adapter := settings.adapter:
            lora = LoraConfig(
                task_type="SEQ_2_SEQ_LM",
                r=adapter.rank,
                lora_alpha=adapter.alpha,
                lora_dropout=adapter.dropout,
                target_modules=base.family.lora_targets(adapter),
            )
            self._saved = get_peft_model(model, lora)
            lora.base_model_name_or_path, lora.revision = base.name, base.commit
        self.transformer = Transformer(describe(model), hardware.dtype)
        self.parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.total_parameters: int = model.num_parameters()

    def save(self, folder: Path) -> None:
        options = {"save_embedding_layers": False} if isinstance(self._saved, PeftModel) else {}
        self._saved.save_pretrained(folder, **options)

    def load(self, folder: Path) -> None:
        if isinstance(self._saved, PeftModel):
            set_peft_model_state_dict(self._saved, load_file(folder / "adapter_model.safetensors"))
        else:
            self._saved.load_state_dict(_load(folder, dtype=torch.float32).state_dict())


def load_for_scoring(base: BaseModel, checkpoint: Path | None, hardware: Hardware) -> Transformer:
    """The base model, or what a checkpoint exports as. Never quantised."""
    has_adapter = checkpoint is not None and (checkpoint / "adapter_config.json").exists()
    # Merging in half precision would round small updates away.
    model = _load(checkpoint if checkpoint and not has_adapter else base.folder, dtype=torch.float32)
    if has_adapter:
        model = PeftModel.from_pretrained(model, str(checkpoint), torch_device="cpu").merge_and_unload()
    return Transformer(describe(model.to(hardware.device, hardware.dtype)), hardware.dtype)


def _load(folder: Path, **options: Any) -> Any:
    return AutoModelForSeq2SeqLM.from_pretrained(folder, **options)


def _nf4(dtype: torch.dtype) -> Any:
    return BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True, bnb_4bit_compute_dtype=dtype
    )
