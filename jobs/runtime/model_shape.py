"""A model's sizes, from which memory and time are forecast. Each family reads them from its own config.json."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

# What a linear layer does in a Transformer layer. A gated feed-forward block has two "gated_up" layers and no "up".
LayerRole = Literal["attention", "up", "gated_up", "down"]


class LinearShape(NamedTuple):
    """How many linear layers of one kind a model has, and the widths of their input and output."""

    count: int  # type: ignore[assignment]
    inputs: int
    outputs: int


@dataclass(frozen=True)
class ModelShape:
    """The sizes of a text or speech model. An encoder or a decoder that it lacks has zero layers."""

    width: int
    attention_width: int  # The number of heads times the width of one.
    heads: int
    feed_forward: int
    gated: bool = False
    drops_activations: bool = False
    encoder_layers: int = 0
    decoder_layers: int = 0
    vocabulary: int = 0
    tables: int = 0  # The number of embedding tables. Tables that are tied count as one.
    front_end_weights: int = 0  # The weights of the convolutions that turn sound into frames.
    window_seconds: int | None = None  # Every clip is padded to this length, if the model needs that.

    # BRIDGE(engine, lead): use base.shape instead
    @classmethod
    def of(cls, config: Mapping[str, Any]) -> Self:
        tied = config.get("tie_word_embeddings", True)
        shared = config.get("share_encoder_decoder_embeddings", tied or config["model_type"] == "t5")
        common = {"width": config["d_model"], "vocabulary": config["vocab_size"], "tables": 3 - tied - shared}
        if config["model_type"] == "t5":
            return cls(
                attention_width=config["num_heads"] * config["d_kv"],
                heads=config["num_heads"],
                feed_forward=config["d_ff"],
                gated="gated" in config.get("feed_forward_proj", ""),
                drops_activations=True,
                encoder_layers=config["num_layers"],
                decoder_layers=config.get("num_decoder_layers") or config["num_layers"],
                **common,
            )
        return cls(
            attention_width=config["d_model"],
            heads=config["decoder_attention_heads"],
            feed_forward=config["decoder_ffn_dim"],
            gated=False,
            drops_activations=bool(config.get("activation_dropout")),
            encoder_layers=config["encoder_layers"],
            decoder_layers=config["decoder_layers"],
            **common,
        )

    # BRIDGE(engine): use base.family.lora_shapes(lora) instead
    def linear_layers(self, name: str) -> tuple[int, int, int]:
        if name in ("fc2", "wo"):
            return self.layers, self.feed_forward, self.width
        if name == "fc1" or name.startswith("wi"):
            return self.layers * (("_" in name) == self.gated), self.width, self.feed_forward
        return self.attention_blocks, self.width, self.attention_width

    @property
    def has_encoder(self) -> bool:
        return self.encoder_layers > 0

    @property
    def has_decoder(self) -> bool:
        return self.decoder_layers > 0

    @property
    def layers(self) -> int:
        return self.encoder_layers + self.decoder_layers

    @property
    def attention_blocks(self) -> int:
        return self.encoder_layers + self._attention_blocks_per_decoder_layer * self.decoder_layers

    @property
    def encoder_weights(self) -> int:
        return self.encoder_layers * self._weights_of_one_layer(attention_blocks=1)

    @property
    def decoder_weights(self) -> int:
        return self.decoder_layers * self._weights_of_one_layer(self._attention_blocks_per_decoder_layer)

    @property
    def layer_weights(self) -> int:
        return self.encoder_weights + self.decoder_weights

    @property
    def embedding_weights(self) -> int:
        return self.vocabulary * self.width * self.tables

    @property
    def weights(self) -> int:
        """The size of the whole model, leaving out its biases, norms and position tables."""
        return self.layer_weights + self.embedding_weights + self.front_end_weights

    def linear_shape(self, role: LayerRole) -> LinearShape:
        """Returns the number and size of the linear layers that share one name, given the role of that name."""
        if role == "attention":
            return LinearShape(self.attention_blocks, self.width, self.attention_width)
        if role == "down":
            return LinearShape(self.layers, self.feed_forward, self.width)
        role_in_use = "gated_up" if self.gated else "up"
        return LinearShape(self.layers if role == role_in_use else 0, self.width, self.feed_forward)

    @property
    def _attention_blocks_per_decoder_layer(self) -> int:
        """A decoder layer has cross-attention only if there is an encoder to attend to."""
        return 2 if self.has_encoder else 1

    def _weights_of_one_layer(self, attention_blocks: int) -> int:
        feed_forward_matrices = 3 if self.gated else 2
        return self.width * (4 * attention_blocks * self.attention_width + feed_forward_matrices * self.feed_forward)
