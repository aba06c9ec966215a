"""One description of an encoder-decoder, filled with the modules of a transformers model.

The weights stay where transformers and PEFT expect them, so saving and loading are theirs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

Activation = Callable[[Tensor], Tensor]
Lookup = Callable[[Tensor], Tensor]  # [n] indexes -> [n, width]


class Rows:
    """A lookup in a module's table, which may be moved or resized later."""

    def __init__(self, module: Any, attribute: str = "weight", offset: int = 0) -> None:
        self._module, self._attribute, self.offset = module, attribute, offset

    @property
    def table(self) -> Tensor:
        table: Tensor = getattr(self._module, self._attribute)
        return table

    def __call__(self, ids: Tensor) -> Tensor:
        shifted = ids + self.offset if self.offset else ids
        return nn.functional.embedding(shifted, self.table, getattr(self._module, "padding_idx", None))


@dataclass(frozen=True)
class Attention:
    norm: nn.Module
    query: nn.Module
    key: nn.Module
    value: nn.Module
    output: nn.Module


@dataclass(frozen=True)
class Adapter:
    down: nn.Module
    up: nn.Module
    dropout: float


@dataclass(frozen=True)
class FeedForward:
    norm: nn.Module
    up: nn.Module
    activation: Activation
    down: nn.Module
    gate: nn.Module | None = None
    adapter: Adapter | None = None


@dataclass(frozen=True)
class Layer:
    self_attention: Attention
    cross_attention: Attention | None
    feed_forward: FeedForward


@dataclass(frozen=True)
class Stack:
    tokens: Lookup
    layers: list[Layer]
    layer_parameters: list[nn.Parameter]
    heads: int
    token_scale: float = 1.0
    positions: Lookup | None = None  # from 0
    position_bias: Callable[[int], Tensor] | None = None  # length -> [1, heads, length, length]
    embedding_norm: nn.Module | None = None
    final_norm: nn.Module | None = None


@dataclass(frozen=True)
class Architecture:
    encoder: Stack
    decoder: Stack
    norm_first: bool
    attention_scale: float
    output: nn.Linear  # shares its weight with `decoder.tokens` when the model ties them
    output_rows: Lookup
    output_bias: Tensor | None = None  # [1, vocabulary]
    output_scale: float = 1.0
    dropout: float = 0.0
    attention_dropout: float = 0.0
    activation_dropout: float = 0.0
    final_dropout: float = 0.0
    trained_output: tuple[Tensor, Tensor] | None = None  # ids, and the fp32 rows that take a frozen layer's gradient


def describe(model: Any) -> Architecture:
    """`model` is a transformers model of a supported family, with any LoRA layers already in place."""
    return _describe_t5(model) if model.config.model_type == "t5" else _describe_bart_like(model)


def _describe_bart_like(model: Any) -> Architecture:
    config = model.config

    def attention(norm: nn.Module, module: Any) -> Attention:
        return Attention(norm, module.q_proj, module.k_proj, module.v_proj, module.out_proj)

    def layer(module: Any) -> Layer:
        crosses = hasattr(module, "encoder_attn")
        return Layer(
            attention(module.self_attn_layer_norm, module.self_attn),
            attention(module.encoder_attn_layer_norm, module.encoder_attn) if crosses else None,
            FeedForward(module.final_layer_norm, module.fc1, module.activation_fn, module.fc2),
        )

    def stack(module: Any, heads: int) -> Stack:
        table = module.embed_positions
        attribute = "weights" if config.model_type == "m2m_100" else "weight"
        offset = getattr(table, "offset", 0)
        return Stack(
            Rows(getattr(module, "embed_tokens", None)),  # Whisper's encoder has none
            [layer(each) for each in module.layers],
            list(module.layers.parameters()),
            heads,
            token_scale=config.d_model**0.5 if config.scale_embedding else 1.0,
            positions=Rows(table, attribute, offset),
            embedding_norm=getattr(module, "layernorm_embedding", None),
            final_norm=getattr(module, "layer_norm", None),
        )

    return Architecture(
        stack(model.model.encoder, config.encoder_attention_heads),
        stack(model.model.decoder, config.decoder_attention_heads),
        norm_first=config.model_type != "marian",
        attention_scale=(config.d_model // config.encoder_attention_heads) ** -0.5,
        output=model.get_output_embeddings(),
        output_rows=Rows(model.get_output_embeddings()),
        output_bias=getattr(model, "final_logits_bias", None),
        dropout=config.dropout,
        attention_dropout=config.attention_dropout,
        activation_dropout=config.activation_dropout,
    )


def _describe_t5(model: Any) -> Architecture:
    config = model.config

    def attention(norm: nn.Module, module: Any) -> Attention:
        return Attention(norm, module.q, module.k, module.v, module.o)

    def layer(first: Any, *others: Any) -> Layer:
        *cross, last = others
        dense = last.DenseReluDense
        up, gate = (dense.wi_0, dense.wi_1) if config.is_gated_act else (dense.wi, None)
        return Layer(
            attention(first.layer_norm, first.SelfAttention),
            attention(cross[0].layer_norm, cross[0].EncDecAttention) if cross else None,
            FeedForward(last.layer_norm, up, dense.act, dense.wo, gate),
        )

    def stack(module: Any) -> Stack:
        relative = module.block[0].layer[0].SelfAttention
        return Stack(
            Rows(module.embed_tokens),
            [layer(*block.layer) for block in module.block],
            list(module.block.parameters()),
            config.num_heads,
            position_bias=lambda length: relative.compute_bias(length, length),
            final_norm=module.final_layer_norm,
        )

    scaled = getattr(config, "scale_decoder_outputs", config.tie_word_embeddings)
    return Architecture(
        stack(model.encoder),
        stack(model.decoder),
        norm_first=True,
        attention_scale=1.0,
        output=model.lm_head,
        output_rows=Rows(model.lm_head),
        output_scale=config.d_model**-0.5 if scaled else 1.0,
        dropout=config.dropout_rate,
        attention_dropout=config.dropout_rate,
        activation_dropout=config.dropout_rate,
        final_dropout=config.dropout_rate,
    )
