"""What differs between the supported model families, as far as it can be known without torch."""

from dataclasses import dataclass
from typing import Literal

from lrmt.jobs.core.errors import InputError, suggest
from lrmt.jobs.recipes.models import Lora

MAX_SOURCE_TOKENS = 512  # Marian's position table ends here, and no supported model was trained on more


@dataclass(frozen=True)
class Family:
    # "tags": a token on each side; "prefix": an English instruction; "target-tag": a source token, if the model has any
    languages: Literal["tags", "prefix", "target-tag"]
    linear_layers: tuple[str, ...] = ("q_proj", "k_proj", "v_proj", "out_proj", "fc1", "fc2")
    default_targets: tuple[str, ...] = ("q_proj", "v_proj")
    overflows_in_fp16: bool = False

    def check_precision(self, precision: str) -> None:
        if precision == "fp16" and self.overflows_in_fp16:
            raise InputError("training.precision: this model overflows in fp16; use auto, bf16 or fp32")

    def lora_targets(self, adapter: Lora) -> list[str]:
        if adapter.targets == ["all-linear"]:
            return list(self.linear_layers)
        for target in adapter.targets or ():
            if target not in self.linear_layers:
                hint = suggest(target, [*self.linear_layers, "all-linear"])
                raise InputError(f"model.adapter.targets: this model has no layer '{target}'. {hint}")
        return adapter.targets or list(self.default_targets)


_T5 = Family("prefix", ("q", "k", "v", "o", "wi", "wi_0", "wi_1", "wo"), ("q", "v"), overflows_in_fp16=True)

# Keyed by `model_type` in config.json. NLLB is an m2m_100.
FAMILIES = {"m2m_100": Family("tags"), "mbart": Family("tags"), "marian": Family("target-tag"), "t5": _T5}
