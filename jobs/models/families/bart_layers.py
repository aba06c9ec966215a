"""The layers that NLLB, M2M-100, mBART, Marian and Whisper share, since transformers copied them all from BART."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from lrmt.jobs.models.architecture import Architecture, Attention, FeedForward, Layer, Rows, Stack
from lrmt.jobs.models.families.text_base import TextFamily
from lrmt.jobs.runtime.model_shape import LayerRole, ModelShape

LINEAR_LAYERS: Mapping[str, LayerRole] = {
    "q_proj": "attention",
    "k_proj": "attention",
    "v_proj": "attention",
    "out_proj": "attention",
    "fc1": "up",
    "fc2": "down",
}


class BartStyleFamily(TextFamily):
    """A family of translators with BART's layers and BART's keys in config.json."""

    linear_layers = LINEAR_LAYERS
    norm_first: ClassVar[bool] = True
    normalises_embeddings: ClassVar[bool] = False
    # The attribute of the position module that holds its table.
    position_table: ClassVar[str] = "weight"

    @property
    def shape(self) -> ModelShape:
        config = self.files.config
        is_output_tied = config.get("tie_word_embeddings", True)
        tables = 1 if is_output_tied else 2
        if not config.get("share_encoder_decoder_embeddings", is_output_tied):
            tables += 1
        return ModelShape(
            width=config["d_model"],
            attention_width=config["d_model"],
            heads=config["decoder_attention_heads"],
            feed_forward=config["decoder_ffn_dim"],
            drops_activations=bool(config.get("activation_dropout")),
            encoder_layers=config["encoder_layers"],
            decoder_layers=config["decoder_layers"],
            vocabulary=config["vocab_size"],
            tables=tables,
        )

    def describe(self, model: Any) -> Architecture:
        return describe_bart(model, self.norm_first, self.position_table)

    def unused_parameters(self, model: Any) -> list[Any]:
        """A model whose tables are not tied may still keep a shared table, which nothing reads."""
        shared = getattr(model.model, "shared", None)
        if shared is None or shared.weight is model.model.encoder.embed_tokens.weight:
            return []
        return [shared.weight]

    def set_vocabulary_size(self, model: Any, size: int) -> None:
        from torch.nn import functional

        super().set_vocabulary_size(model, size)
        if hasattr(model.config, "decoder_vocab_size"):
            model.config.decoder_vocab_size = size
        if hasattr(model, "final_logits_bias"):
            bias = model.final_logits_bias  # [1, vocabulary]
            model.final_logits_bias = functional.pad(bias, (0, size - bias.shape[1]))

    def keep_tokens(self, model: Any, ids: Sequence[int]) -> None:
        super().keep_tokens(model, ids)
        size = len(model.get_output_embeddings().weight)
        if hasattr(model.config, "decoder_vocab_size"):
            model.config.decoder_vocab_size = size
        if hasattr(model, "final_logits_bias"):
            model.final_logits_bias = model.final_logits_bias[:, ids[:size]]

    def prepare_for_ctranslate2(self, model: Any) -> float:
        model.config.normalize_before = self.norm_first
        model.config.normalize_embedding = self.normalises_embeddings
        return super().prepare_for_ctranslate2(model)


def describe_bart(model: Any, norm_first: bool, position_table: str = "weight") -> Architecture:
    """Returns the architecture of an encoder-decoder whose modules have BART's names."""
    config = model.config
    return Architecture(
        encoder=_stack(model.model.encoder, config, config.encoder_attention_heads, position_table),
        decoder=_stack(model.model.decoder, config, config.decoder_attention_heads, position_table),
        norm_first=norm_first,
        attention_scale=(config.d_model // config.encoder_attention_heads) ** -0.5,
        output=model.get_output_embeddings(),
        output_rows=Rows(model.get_output_embeddings()),
        output_bias=getattr(model, "final_logits_bias", None),
        dropout=config.dropout,
        attention_dropout=config.attention_dropout,
        activation_dropout=config.activation_dropout,
    )


def _attention(norm: Any, module: Any) -> Attention:
    return Attention(norm, module.q_proj, module.k_proj, module.v_proj, module.out_proj)


def _stack(module: Any, config: Any, heads: int, position_table: str) -> Stack:
    positions = module.embed_positions
    return Stack(
        layers=[_layer(layer, config) for layer in module.layers],
        layer_parameters=list(module.layers.parameters()),
        heads=heads,
        tokens=Rows(module.embed_tokens) if hasattr(module, "embed_tokens") else None,
        token_scale=config.d_model**0.5 if config.scale_embedding else 1.0,
        positions=Rows(positions, position_table, offset=getattr(positions, "offset", 0)),
        embedding_norm=getattr(module, "layernorm_embedding", None),
        final_norm=getattr(module, "layer_norm", None),
    )


def _layer(module: Any, config: Any) -> Layer:
    cross_attention = None
    if hasattr(module, "encoder_attn"):
        cross_attention = _attention(module.encoder_attn_layer_norm, module.encoder_attn)
    feed_forward = FeedForward(
        norm=module.final_layer_norm,
        up=module.fc1,
        activation=module.activation_fn,
        activation_name=config.activation_function,
        down=module.fc2,
    )
    return Layer(_attention(module.self_attn_layer_norm, module.self_attn), cross_attention, feed_forward)
