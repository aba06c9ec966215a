"""A model's sizes, from which memory and time are forecast. Each family reads them from its own config.json."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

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
    front_end_bytes_per_frame: int = 0  # The memory that those convolutions take while they work on one clip.
    window_seconds: int | None = None  # Every clip is padded to this length, if the model needs that.

    @property
    def has_encoder(self) -> bool:
        return self.encoder_layers > 0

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
