"""The loss and decoding of an encoder-only speech model, whose head writes one character or a blank for each frame."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from lrmt.jobs.data.audio.clips import frames_needed
from lrmt.jobs.data.audio.waveforms import Samples
from lrmt.jobs.decoding.ctc import greedy_decode
from lrmt.jobs.models.architecture import Architecture
from lrmt.jobs.models.families.speech_base import CtcFamily, CtcHead
from lrmt.jobs.models.pretrained import open_pretrained
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.runtime.hardware import Hardware
from lrmt.jobs.tasks.speech.model import SpeechModel, Transcript
from lrmt.jobs.tokenizers.alphabet import Alphabet

_FRAMES_PER_MASK = 10


class CtcModel(SpeechModel):
    """It has a new head for the run's alphabet or, if its files name no run's text folder, the published head."""

    base_has_own_head = True
    head: nn.Linear

    def __init__(
        self, family: CtcFamily, recipe: Recipe, hardware: Hardware, *, adapted: bool, for_training: bool
    ) -> None:
        self._family = family
        encoder, self._published_head = family.split_head(open_pretrained(family, family.files.folder))
        if family.files.text_folder:
            self.alphabet = Alphabet.load(family.files.text_folder)
            head = new_head(family.shape.width, self.alphabet, self._published_head)
        else:
            assert self._published_head, "a model that was published without a head has no score of its own"
            head, self.alphabet = self._published_head
        super().__init__(family, encoder, head, recipe, hardware, adapted=adapted, for_training=for_training)

    def _describe(self) -> Architecture:
        return self._family.describe(self._model, self.head)

    @torch.no_grad()
    def features(self, samples: Samples) -> Tensor:
        """With no adapter nothing in the encoder is trained, so its output counts as the features."""
        features = super().features(samples)
        return features if self.has_adapter else self.encode([features])

    def encode(self, features: Sequence[Tensor]) -> Tensor:
        """Takes the family's features [frames, channels] of each clip, and returns [all frames, width]."""
        clips = []
        with torch.no_grad():
            projected = self._family.project_features(self._model, torch.cat(list(features)))
            for clip in _split_by_clip(projected, features):
                if self.transformer.training:
                    clip = self._spec_augment(clip)
                clips.append(self._family.add_positions(self._model, clip))
        return self.transformer.encode_frames(clips)

    def labels(self, text: str, frames: int) -> list[int] | None:
        labels = self.alphabet.encode(self.normaliser.label(text))
        return labels if frames_needed(labels) <= frames else None

    def loss(self, features: Sequence[Tensor], labels: Sequence[list[int]]) -> Tensor:
        return self._ctc_loss(self._logits(features), labels)

    def transcribe(self, features: Sequence[Tensor], seconds: Sequence[float], beams: int) -> list[Transcript]:
        return _transcripts(self._logits(features), self.alphabet)

    def check(
        self, features: Sequence[Tensor], seconds: Sequence[float], labels: Sequence[list[int]]
    ) -> tuple[list[Transcript], Tensor]:
        logits = self._logits(features)  # One forward pass serves both.
        return _transcripts(logits, self.alphabet), self._ctc_loss(logits, labels)

    def transcribe_as_base(self, features: Sequence[Tensor]) -> list[Transcript]:
        """A LoRA adapter stays on, so this must be called before training, while that adapter changes nothing."""
        assert self._published_head
        head = self._published_head.layer.to(self.transformer.device)
        self.switch_adapter(on=False)
        try:
            logits = head(self.encode(features).float())
        finally:
            self.switch_adapter(on=True)
        return _transcripts(_split_by_clip(logits, features), self._published_head.alphabet)

    def _logits(self, features: Sequence[Tensor]) -> list[Tensor]:
        """Returns [frames, symbols] for each clip."""
        hidden = self.encode(features) if self.has_adapter else torch.cat(list(features))
        return _split_by_clip(self.head(hidden.float()), features)

    def _ctc_loss(self, logits: Sequence[Tensor], labels: Sequence[list[int]]) -> Tensor:
        # On the CPU it is quick enough, and repeatable. MPS has no CTC loss, and CUDA's sums in any order.
        log_probabilities = pad_sequence([each.log_softmax(-1).cpu() for each in logits])  # [frames, clips, symbols]
        loss = functional.ctc_loss(
            log_probabilities,
            targets=torch.tensor([label for each in labels for label in each], dtype=torch.long),
            input_lengths=torch.tensor([len(each) for each in logits]),
            target_lengths=torch.tensor([len(each) for each in labels]),
            reduction="sum",
        )
        return loss.to(self.transformer.device)

    def _spec_augment(self, clip: Tensor) -> Tensor:
        """Returns a clip [frames, width] in which random spans of frames have given way to the model's mask vector."""
        possible_starts = len(clip) - _FRAMES_PER_MASK + 1
        if possible_starts <= _FRAMES_PER_MASK:
            return clip
        # The count is rounded at random, so that short clips also get the recipe's share on average.
        spans = int(self._recipe.training.masking * len(clip) / _FRAMES_PER_MASK + float(torch.rand(())))
        if not spans:
            return clip
        frames = torch.randint(possible_starts, (spans, 1)) + torch.arange(_FRAMES_PER_MASK)
        masked = clip.clone()
        masked[frames.flatten().to(clip.device)] = self._family.mask_vector(self._model)
        return masked


def new_head(width: int, alphabet: Alphabet, published: CtcHead | None) -> nn.Linear:
    """Returns an output layer for `alphabet`. The symbols that the published head has too start from its rows."""
    head = nn.Linear(width, len(alphabet.ids))
    nn.init.normal_(head.weight, std=0.02)
    nn.init.zeros_(head.bias)
    if published:
        old_layer, old_alphabet = published
        shared = alphabet.shared_with(old_alphabet)
        ours = list(shared.keys())
        theirs = list(shared.values())
        # A new letter starts as an average one, so that it is neither written everywhere nor out of reach.
        head.weight.data.mul_(0.1).add_(old_layer.weight[theirs].mean(0))
        head.bias.data.add_(old_layer.bias[theirs].mean())
        head.weight.data[ours] = old_layer.weight[theirs]
        head.bias.data[ours] = old_layer.bias[theirs]
    return head


def _split_by_clip(frames: Tensor, features: Sequence[Tensor]) -> list[Tensor]:
    return list(frames.split([len(clip) for clip in features]))


def _transcripts(logits: Sequence[Tensor], alphabet: Alphabet) -> list[Transcript]:
    return [Transcript(greedy_decode(clip, alphabet)) for clip in logits]
