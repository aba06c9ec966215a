"""The random weights that a model from scratch starts with. docs/performance.md has the trials behind them."""

from pathlib import Path
from typing import Any

import torch
import transformers
from torch.nn import init

from lrmt.jobs.models.added_rows import TABLE_NAMES
from lrmt.jobs.models.families import MAX_SOURCE_TOKENS

_LAYER_GAIN = 0.5
EMBEDDING_INIT_SCALE = 0.5  # a little under that of the positions, once scaled by the root of the width
_SELF_ATTENTION_GAIN = 0.7


@torch.no_grad()
def create_model(folder: Path) -> Any:
    """Drawn from torch's seed."""
    model = transformers.AutoModelForSeq2SeqLM.from_config(transformers.AutoConfig.from_pretrained(folder))
    model.generation_config.max_length = MAX_SOURCE_TOKENS  # transformers' default would cut outputs at 20 tokens
    for name, parameter in model.named_parameters():
        if name.endswith(TABLE_NAMES):
            init.normal_(parameter, std=EMBEDDING_INIT_SCALE * model.config.d_model**-0.5)
        elif parameter.ndim == 2 and "embed_positions" not in name:
            init.xavier_uniform_(parameter, gain=_LAYER_GAIN)
    # With queries and keys alike, attention starts out on similar positions. Across the two sides it also passes on
    # what it finds there unchanged, so the model begins near a word-for-word translator.
    for name, block in model.named_modules():
        if name.endswith(("self_attn", "encoder_attn")):
            gain = _SELF_ATTENTION_GAIN if name.endswith("self_attn") else 1.0
            block.k_proj.weight.copy_(init.orthogonal_(block.q_proj.weight, gain))
        if name.endswith("encoder_attn"):
            block.out_proj.weight.copy_(init.orthogonal_(block.v_proj.weight).t())
    return model
