"""T5 and Flan-T5, which are asked to translate by an instruction in English."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.core.files import read_json
from lrmt.jobs.languages.codes import english_name
from lrmt.jobs.models.architecture import Architecture, Attention, FeedForward, Layer, Rows, Stack
from lrmt.jobs.models.families.text_base import Prompts, TextFamily
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.runtime.model_shape import LayerRole, ModelShape
from lrmt.jobs.tokenizers.text_tokenizer import PretrainedTokenizer, PromptTemplate


class T5(TextFamily):
    model_type = "t5"
    linear_layers: ClassVar[Mapping[str, LayerRole]] = {
        "q": "attention",
        "k": "attention",
        "v": "attention",
        "o": "attention",
        "wi": "up",
        "wi_0": "gated_up",
        "wi_1": "gated_up",
        "wo": "down",
    }
    default_lora_targets = ("q", "v")
    overflows_in_fp16 = True
    unquantised_layers = ("wo",)  # transformers does not quantise it either.
    ctranslate2_loader = "T5Loader"

    @property
    def prompts(self) -> Prompts:
        return EnglishInstruction(self.files)

    @property
    def shape(self) -> ModelShape:
        config = self.files.config
        return ModelShape(
            width=config["d_model"],
            attention_width=config["num_heads"] * config["d_kv"],
            heads=config["num_heads"],
            feed_forward=config["d_ff"],
            gated="gated" in config.get("feed_forward_proj", ""),
            drops_activations=True,
            encoder_layers=config["num_layers"],
            decoder_layers=config.get("num_decoder_layers") or config["num_layers"],
            vocabulary=config["vocab_size"],
            tables=1 if config.get("tie_word_embeddings", True) else 2,
        )

    def describe(self, model: Any) -> Architecture:
        config = model.config
        scales_output = getattr(config, "scale_decoder_outputs", config.tie_word_embeddings)
        return Architecture(
            encoder=_stack(model.encoder, config),
            decoder=_stack(model.decoder, config),
            norm_first=True,
            attention_scale=1.0,
            output=model.lm_head,
            output_rows=Rows(model.lm_head),
            output_scale=config.d_model**-0.5 if scales_output else 1.0,
            dropout=config.dropout_rate,
            attention_dropout=config.dropout_rate,
            activation_dropout=config.dropout_rate,
            final_dropout=config.dropout_rate,
        )

    def mend_missing_weights(self, model: Any, folder: Path, missing: set[str]) -> set[str]:
        """transformers ties the output layer to the embedding whenever one is absent, even if the model has both."""
        should_be_tied = read_json(folder / "config.json").get("tie_word_embeddings", True)
        if not should_be_tied and model.lm_head.weight is model.shared.weight:
            return missing | {"lm_head.weight or shared.weight"}
        return missing

    def prepare_for_ctranslate2(self, model: Any) -> float:
        return float(model.config.layer_norm_epsilon)


class EnglishInstruction(Prompts):
    """The source begins with an instruction that names both languages."""

    def template(self, tokenizer: PretrainedTokenizer, direction: Direction) -> PromptTemplate:
        (instruction,) = tokenizer.encode([self.source_prefix(tokenizer, direction)])
        return PromptTemplate(instruction, [tokenizer.end], [self.decoder_start(tokenizer)])

    def check_directions(self, directions: Sequence[Direction], new_languages: Mapping[str, str]) -> None:
        for direction in directions:
            task_prefix(direction)  # It refuses a language that has no English name.

    def source_prefix(self, tokenizer: PretrainedTokenizer, direction: Direction) -> str:
        return task_prefix(direction)


def task_prefix(direction: Direction) -> str:
    """Returns T5's instruction, such as `translate English to German:`."""
    return f"translate {_english_name(direction.source)} to {_english_name(direction.target)}:"


def _english_name(code: str) -> str:
    name = english_name(code)
    if name is None:
        raise InputError(f"languages: '{code}' is not an ISO 639 code; write one such as eng_Latn, deu or fr")
    return name


def _stack(module: Any, config: Any) -> Stack:
    first_attention = module.block[0].layer[0].SelfAttention  # Its position bias serves every layer.
    return Stack(
        layers=[_layer(block.layer, config) for block in module.block],
        layer_parameters=list(module.block.parameters()),
        heads=config.num_heads,
        tokens=Rows(module.embed_tokens),
        position_bias=lambda length: first_attention.compute_bias(length, length),
        final_norm=module.final_layer_norm,
    )


def _layer(blocks: Any, config: Any) -> Layer:
    """`blocks` holds self-attention, then cross-attention if it is a decoder's, and then the feed-forward block."""
    self_attention = _attention(blocks[0].layer_norm, blocks[0].SelfAttention)
    cross_attention = _attention(blocks[1].layer_norm, blocks[1].EncDecAttention) if len(blocks) == 3 else None
    dense = blocks[-1].DenseReluDense
    feed_forward = FeedForward(
        norm=blocks[-1].layer_norm,
        up=dense.wi_0 if config.is_gated_act else dense.wi,
        activation=dense.act,
        activation_name=config.dense_act_fn,
        down=dense.wo,
        gate=dense.wi_1 if config.is_gated_act else None,
    )
    return Layer(self_attention, cross_attention, feed_forward)


def _attention(norm: Any, module: Any) -> Attention:
    return Attention(norm, module.q, module.k, module.v, module.o)
