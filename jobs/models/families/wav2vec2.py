"""wav2vec2 and XLS-R: convolutions over the waveform, then an encoder, and no decoder."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.models.architecture import Architecture, Attention, FeedForward, Layer, Rows, Stack
from lrmt.jobs.models.families.speech_base import CtcFamily, CtcHead
from lrmt.jobs.models.model_files import ModelFiles
from lrmt.jobs.recipes.models import Model
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.runtime.model_shape import LayerRole, ModelShape
from lrmt.jobs.tokenizers.alphabet import ALPHABET_FILE, Alphabet

if TYPE_CHECKING:
    import torch
    from torch import Tensor, nn

    from lrmt.jobs.data.audio.waveforms import Samples

_MASK_VECTOR = "masked_spec_embed"
# Convolving a waveform holds three fp32 copies of the first layer's output, which is 64 steps of 512 channels a frame.
_CONVOLUTION_BYTES_PER_FRAME = 3 * 512 * 64 * 4


class Wav2Vec2(CtcFamily):
    model_type = "wav2vec2"
    linear_layers: ClassVar[Mapping[str, LayerRole]] = {
        "q_proj": "attention",
        "k_proj": "attention",
        "v_proj": "attention",
        "out_proj": "attention",
        "intermediate_dense": "up",
        "output_dense": "down",
    }

    @classmethod
    def has_tokenizer(cls, files: ModelFiles) -> bool:
        """It needs none, because its alphabet comes from the training transcripts."""
        return True

    @property
    def has_head(self) -> bool:
        classes = self.files.config.get("architectures") or ()
        return any(name.endswith("ForCTC") for name in classes) and bool(self.files.read_json(ALPHABET_FILE))

    @property
    def transformers_class(self) -> str:
        return "Wav2Vec2ForCTC" if self.has_head else "Wav2Vec2Model"

    @property
    def shape(self) -> ModelShape:
        config = self.files.config
        width = config["hidden_size"]
        return ModelShape(
            width=width,
            attention_width=width,
            heads=config["num_attention_heads"],
            feed_forward=config["intermediate_size"],
            encoder_layers=config["num_hidden_layers"],
            front_end_weights=12 * width**2,  # This estimate is near enough for a forecast.
            front_end_bytes_per_frame=_CONVOLUTION_BYTES_PER_FRAME,
        )

    def settle(self, recipe: Recipe) -> Model:
        if self.files.config.get("add_adapter") or self.files.config.get("adapter_attn_dim"):
            raise InputError(f"model.base: {self.files.name} has adapters of its own, as MMS has; use a model without")
        return super().settle(recipe)

    def mend_missing_weights(self, model: Any, folder: Path, missing: set[str]) -> set[str]:
        """wav2vec2-base-960h has no mask vector, and transformers would leave its memory unset."""
        mask_vectors = {name for name in missing if name.endswith(_MASK_VECTOR)}
        for name in mask_vectors:
            model.get_parameter(name).data.zero_()
        return missing - mask_vectors

    def split_head(self, opened: Any) -> tuple[Any, CtcHead | None]:
        from torch.nn.utils import parametrize

        model = opened.base_model
        # This computes the convolution's weight from its weight norm once, while it is still in fp32.
        parametrize.remove_parametrizations(model.encoder.pos_conv_embed.conv, "weight")
        if not self.has_head:
            return model, None
        alphabet = Alphabet.load(self.files.folder, blank=self.files.config.get("pad_token_id", 0))
        return model, CtcHead(opened.lm_head.float().requires_grad_(False), alphabet)

    def describe(self, model: Any, head: nn.Linear) -> Architecture:
        config = model.config
        norm_first = config.do_stable_layer_norm
        encoder = Stack(
            layers=[_layer(layer, config) for layer in model.encoder.layers],
            layer_parameters=list(model.encoder.layers.parameters()),
            heads=config.num_attention_heads,
            embedding_norm=None if norm_first else model.encoder.layer_norm,
            final_norm=model.encoder.layer_norm if norm_first else None,
        )
        return Architecture(
            encoder=encoder,
            decoder=None,
            norm_first=norm_first,
            attention_scale=(config.hidden_size // config.num_attention_heads) ** -0.5,
            output=head,
            output_rows=Rows(head),
        )

    def frames(self, model: Any, samples: int) -> int:
        from lrmt.jobs.data.audio.waveforms import SHORTEST  # It imports NumPy.

        length = max(samples, SHORTEST)
        for kernel, stride in zip(model.config.conv_kernel, model.config.conv_stride, strict=True):
            length = (length - kernel) // stride + 1
        return length

    def features(self, model: Any, samples: Samples, device: torch.device, dtype: torch.dtype) -> Tensor:
        """Clips are convolved one at a time, because under group norm a batch's padding would change them."""
        import torch

        from lrmt.jobs.data.audio.waveforms import SHORTEST

        sound = torch.from_numpy(samples).to(device).float() / 32768
        if self._standardises_sound:
            sound = (sound - sound.mean()) / (sound.var(correction=0) + 1e-7).sqrt()
        sound = torch.nn.functional.pad(sound, (0, max(0, SHORTEST - len(sound)))).to(dtype)
        convolved: Tensor = model.feature_extractor(sound[None])[0]  # [channels, frames]
        return convolved.t().contiguous()

    def project_features(self, model: Any, features: Tensor) -> Tensor:
        from lrmt.jobs.models.operations import normalise, project  # It imports torch.

        block = model.feature_projection
        return project(block.projection, normalise(block.layer_norm, features), training=False)

    def add_positions(self, model: Any, clip: Tensor) -> Tensor:
        positions: Tensor = model.encoder.pos_conv_embed(clip[None])[0]
        return clip + positions

    def mask_vector(self, model: Any) -> Tensor | float:
        return getattr(model, _MASK_VECTOR, 0.0)

    @cached_property
    def _standardises_sound(self) -> bool:
        return bool(self.files.read_json("preprocessor_config.json").get("do_normalize", True))


def _layer(module: Any, config: Any) -> Layer:
    attention = module.attention
    self_attention = Attention(
        module.layer_norm, attention.q_proj, attention.k_proj, attention.v_proj, attention.out_proj
    )
    feed_forward = FeedForward(
        norm=module.final_layer_norm,
        up=module.feed_forward.intermediate_dense,
        activation=module.feed_forward.intermediate_act_fn,
        activation_name=config.hidden_act,
        down=module.feed_forward.output_dense,
    )
    return Layer(self_attention, None, feed_forward)
