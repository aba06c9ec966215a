"""wav2vec2 and XLS-R, under a head that writes one character or a blank for each frame."""

from collections.abc import Sequence
from typing import Any

import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import parametrize
from torch.nn.utils.rnn import pad_sequence

from lrmt.jobs.data.audio.preparation import frames_needed
from lrmt.jobs.data.audio.waveforms import SHORTEST, Samples
from lrmt.jobs.languages.normalising import normalise as normalise_text
from lrmt.jobs.models.architecture import Architecture, Attention, FeedForward, Layer, Stack
from lrmt.jobs.models.base_model import BaseModel
from lrmt.jobs.models.families.speech import can_transcribe
from lrmt.jobs.models.operations import normalise, project
from lrmt.jobs.models.pretrained import open_pretrained
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.runtime.hardware import Hardware
from lrmt.jobs.tasks.speech.model import SpeechModel, Transcript
from lrmt.jobs.tokenizers.alphabet import Alphabet

_MASK_FRAMES = 10


class CtcModel(SpeechModel):
    """With no adapter, the whole encoder counts as its features, and only the head is left to run."""

    def __init__(
        self, base: BaseModel, recipe: Recipe, hardware: Hardware, adapted: bool, for_training: bool, own_head: bool
    ) -> None:
        self._own_head = own_head
        self.piece_seconds = recipe.model.max_seconds
        self._standardises = base.read_json("preprocessor_config.json").get("do_normalize", True)
        super().__init__(base, recipe, hardware, adapted, for_training)

    def _open(self) -> Any:
        base, taught = self._base, can_transcribe(self._base)
        whole = open_pretrained(transformers.Wav2Vec2ForCTC if taught else transformers.Wav2Vec2Model, base.folder)
        model = whole.wav2vec2 if taught else whole
        parametrize.remove_parametrizations(model.encoder.pos_conv_embed.conv, "weight")  # computed once, in fp32
        theirs = Alphabet.load(base.folder, base.config.get("pad_token_id", 0)) if taught else None
        self._as_base = (whole.lm_head.float().requires_grad_(False), theirs) if theirs else None
        if self._own_head:
            assert base.text_folder
            self.alphabet = Alphabet.load(base.text_folder)
            self.head = new_head(model.config.hidden_size, self.alphabet, self._as_base)
        else:
            assert self._as_base
            self.head, self.alphabet = self._as_base
        return model

    def _describe(self) -> Architecture:
        model, config = self._model, self._model.config
        norm_first = config.do_stable_layer_norm

        def layer(module: Any) -> Layer:
            own, dense = module.attention, module.feed_forward
            return Layer(
                Attention(module.layer_norm, own.q_proj, own.k_proj, own.v_proj, own.out_proj),
                None,
                FeedForward(
                    module.final_layer_norm, dense.intermediate_dense, dense.intermediate_act_fn, dense.output_dense
                ),
            )

        norm = {"final_norm" if norm_first else "embedding_norm": model.encoder.layer_norm}
        layers, heads, no_tokens = list(map(layer, model.encoder.layers)), config.num_attention_heads, nn.Identity()
        assert isinstance(self.head, nn.Linear)
        return Architecture(
            Stack(no_tokens, layers, [], heads, **norm),
            Stack(no_tokens, [], [], heads),
            norm_first=norm_first,
            attention_scale=(config.hidden_size // heads) ** -0.5,
            output=self.head,
            output_rows=no_tokens,
        )

    def frames(self, samples: int) -> int:
        samples = max(samples, SHORTEST)
        for kernel, stride in zip(self._model.config.conv_kernel, self._model.config.conv_stride, strict=True):
            samples = (samples - kernel) // stride + 1
        return samples

    @torch.no_grad()
    def features(self, samples: Samples) -> Tensor:
        """One clip at a time: under group norm, padding would change it."""
        sound = torch.from_numpy(samples).to(self.transformer.device).float() / 32768
        if self._standardises:
            sound = (sound - sound.mean()) / (sound.var(correction=0) + 1e-7).sqrt()
        sound = functional.pad(sound, (0, max(0, SHORTEST - len(sound)))).to(self.transformer.dtype)
        convolved: Tensor = self._model.feature_extractor(sound[None])[0].t().contiguous()
        return convolved if self.has_adapter else self.encode([convolved])

    def encode(self, convolved: Sequence[Tensor]) -> Tensor:
        """[all frames, width]"""
        model, clips = self._model, []
        with torch.no_grad():
            projection = model.feature_projection
            projected = project(
                projection.projection, normalise(projection.layer_norm, torch.cat(list(convolved))), False
            )
            for clip in projected.split([len(each) for each in convolved]):
                masked = self._masked(clip) if self.transformer.training else clip
                clips.append(masked + model.encoder.pos_conv_embed(masked[None])[0])
        return self.run_encoder(clips)

    def labels(self, text: str, frames: int) -> list[int] | None:
        labels = self.alphabet.encode(normalise_text(text))
        return labels if frames_needed(labels) <= frames else None

    def loss(self, features: Sequence[Tensor], labels: Sequence[list[int]]) -> Tensor:
        return self._loss(self._logits(features), labels)

    def transcribe(self, features: Sequence[Tensor], seconds: Sequence[float], beams: int) -> list[Transcript]:
        return [_read(each, self.alphabet) for each in self._logits(features)]

    def check(
        self, features: Sequence[Tensor], seconds: Sequence[float], labels: Sequence[list[int]]
    ) -> tuple[list[Transcript], Tensor]:
        logits = self._logits(features)
        return [_read(each, self.alphabet) for each in logits], self._loss(logits, labels)

    def transcribe_as_base(self, convolved: Sequence[Tensor]) -> list[Transcript]:
        """With the base model's own head. An untrained LoRA changes nothing."""
        assert self._as_base
        head, alphabet = self._as_base
        self.switch_adapter(on=False)
        try:
            logits = head.to(self.transformer.device)(self.encode(convolved).float())
        finally:
            self.switch_adapter(on=True)
        return [_read(each, alphabet) for each in logits.split([len(each) for each in convolved])]

    def _logits(self, features: Sequence[Tensor]) -> list[Tensor]:
        assert self.head
        hidden = self.encode(features) if self.has_adapter else torch.cat(list(features))
        return list(self.head(hidden.float()).split([len(each) for each in features]))

    def _loss(self, logits: Sequence[Tensor], labels: Sequence[list[int]]) -> Tensor:
        # On the CPU, where it is quick enough and repeatable. MPS has no CTC loss, and CUDA's adds in any order.
        log_probabilities = pad_sequence([each.log_softmax(-1).cpu() for each in logits])  # [frames, clips, letters]
        flat = torch.tensor([label for each in labels for label in each], dtype=torch.long)
        frames, letters = (torch.tensor([len(each) for each in sequences]) for sequences in (logits, labels))
        loss = functional.ctc_loss(log_probabilities, flat, frames, letters, reduction="sum")
        return loss.to(self.transformer.device)

    def _masked(self, clip: Tensor) -> Tensor:
        """SpecAugment over time: spans of frames give way to the model's mask vector."""
        share, room = self._recipe.training.masking, len(clip) - _MASK_FRAMES + 1
        if room <= _MASK_FRAMES or not (spans := int(share * len(clip) / _MASK_FRAMES + float(torch.rand(())))):
            return clip
        frames = (torch.randint(room, (spans, 1)) + torch.arange(_MASK_FRAMES)).flatten().to(clip.device)
        masked = clip.clone()
        masked[frames] = getattr(self._model, "masked_spec_embed", 0.0)
        return masked


def new_head(width: int, alphabet: Alphabet, taught: tuple[Any, Alphabet] | None) -> nn.Linear:
    head = nn.Linear(width, len(alphabet.ids))
    nn.init.normal_(head.weight, std=0.02)
    nn.init.zeros_(head.bias)
    if taught:
        old, shared = taught[0], alphabet.shared_with(taught[1])
        ours, theirs = list(shared), list(shared.values())
        # A new letter starts as an average one, so that it is neither written everywhere nor out of reach.
        head.weight.data.mul_(0.1).add_(old.weight[theirs].mean(0))
        head.bias.data.add_(old.bias[theirs].mean())
        head.weight.data[ours], head.bias.data[ours] = old.weight[theirs], old.bias[theirs]
    return head


def _read(logits: Tensor, alphabet: Alphabet) -> Transcript:
    return Transcript(alphabet.decode(logits.argmax(-1).tolist()) if bool(logits.isfinite().all()) else None)
