"""The random weights that a model from scratch starts with. docs/performance.md gives the reasons for them."""

from pathlib import Path
from typing import Any

import torch
import transformers
from torch.nn import init

from lrmt.jobs.models.families.text_base import MAX_SOURCE_TOKENS, TextFamily

# Once it has been scaled by the root of the width, a token's embedding is a little smaller than a position's.
EMBEDDING_INIT_SCALE = 0.5
_LAYER_GAIN = 0.5
_SELF_ATTENTION_GAIN = 0.7
_CROSS_ATTENTION_GAIN = 1.0


@torch.no_grad()
def create_model(family: TextFamily, folder: Path) -> Any:
    """Returns a transformers model with the configuration in `folder`, and weights drawn from torch's generator."""
    model = getattr(transformers, family.transformers_class).from_config(
        transformers.AutoConfig.from_pretrained(folder)
    )
    model.generation_config.max_length = MAX_SOURCE_TOKENS  # transformers' default would cut outputs at 20 tokens.
    tables = set(family.embedding_tables(model).values())
    fixed = set(family.fixed_parameters(model))
    for parameter in model.parameters():
        if parameter in tables:
            init.normal_(parameter, std=EMBEDDING_INIT_SCALE * family.shape.width**-0.5)
        elif parameter.ndim == 2 and parameter not in fixed:
            init.xavier_uniform_(parameter, gain=_LAYER_GAIN)

    # With queries and keys alike, attention starts out on similar positions. Cross-attention also passes on what it
    # finds there unchanged, so the model begins near a word-for-word translator.
    for stack in family.describe(model).stacks:
        for layer in stack.layers:
            _match_keys_to_queries(layer.self_attention, _SELF_ATTENTION_GAIN)
            if layer.cross_attention:
                _match_keys_to_queries(layer.cross_attention, _CROSS_ATTENTION_GAIN)
                _pass_values_unchanged(layer.cross_attention)
    return model


def _match_keys_to_queries(block: Any, gain: float) -> None:
    init.orthogonal_(block.query.weight, gain)
    block.key.weight.copy_(block.query.weight)


def _pass_values_unchanged(block: Any) -> None:
    """The transpose of an orthogonal matrix is its inverse."""
    init.orthogonal_(block.value.weight)
    block.output.weight.copy_(block.value.weight.t())
