"""A model's sizes, from its config.json: what memory and time are forecast from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True)
class ModelShape:
    width: int
    attention_width: int  # heads * head width
    heads: int
    feed_forward: int
    gated: bool
    drops_activations: bool
    encoder_layers: int
    decoder_layers: int
    vocabulary: int
    tables: int  # of embeddings: the encoder's, the decoder's and the output layer's, less those that are tied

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

    @property
    def attention_blocks(self) -> int:
        return self.encoder_layers + 2 * self.decoder_layers

    @property
    def layers(self) -> int:
        return self.encoder_layers + self.decoder_layers

    @property
    def encoder_weights(self) -> int:
        return self.encoder_layers * self._layer_weights(attention_blocks=1)

    @property
    def decoder_weights(self) -> int:
        return self.decoder_layers * self._layer_weights(attention_blocks=2)

    @property
    def layer_weights(self) -> int:
        return self.encoder_weights + self.decoder_weights

    @property
    def embedding_weights(self) -> int:
        return self.vocabulary * self.width * self.tables

    def linear_layers(self, name: str) -> tuple[int, int, int]:
        """(how many, inputs, outputs) of the layers with this name, as LoRA targets them."""
        if name in ("fc2", "wo"):
            return self.layers, self.feed_forward, self.width
        if name == "fc1" or name.startswith("wi"):
            return self.layers * (("_" in name) == self.gated), self.width, self.feed_forward
        return self.attention_blocks, self.width, self.attention_width

    def _layer_weights(self, attention_blocks: int) -> int:
        return self.width * (4 * attention_blocks * self.attention_width + (2 + self.gated) * self.feed_forward)
