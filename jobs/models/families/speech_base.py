"""What a family of speech models supplies: its modules, its features and, if it has a decoder, its prompt.

The loss and the decoding depend only on the kind of output, so `tasks.speech` has them once for each kind.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.models.architecture import Architecture
from lrmt.jobs.models.families.base import Family
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.recipes.models import Model
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.tokenizers.alphabet import Alphabet

if TYPE_CHECKING:
    import torch
    from torch import Tensor, nn

    from lrmt.jobs.data.audio.waveforms import Samples


class SpeechFamily(Family):
    """A family of models that recognise speech."""

    export_formats: ClassVar[Mapping[str, str | None]] = {"adapter": None}
    pipeline_tag = "automatic-speech-recognition"
    # Whether a run gives the model a new output layer, for the characters of the training transcripts.
    uses_alphabet: ClassVar[bool]
    uses_beam_search: ClassVar[bool]

    @abstractmethod
    def settle(self, recipe: Recipe) -> Model:
        """Returns the recipe's model section with the settings that depend on the base model filled in.

        Raises InputError if the model cannot be trained as the recipe says.
        """

    @abstractmethod
    def frames(self, model: Any, samples: int) -> int:
        """Returns the number of frames that the encoder sees for a clip of so many samples."""

    @abstractmethod
    def features(self, model: Any, samples: Samples, device: torch.device, dtype: torch.dtype) -> Tensor:
        """Returns one clip's frames [frames, channels], computed as far as nothing is trained or random."""

    def piece_seconds(self, recipe: Recipe) -> float:
        """Returns the length of the longest stretch of sound that the model transcribes at once."""
        return recipe.model.max_seconds

    def check_export_format(self, name: str) -> None:
        if name not in self.export_formats:
            raise InputError("a speech run exports as an adapter only")

    def purpose(self, directions: Sequence[Direction]) -> str:
        return f"Speech recognition for {directions[0].source}"


class CtcHead(NamedTuple):
    """An output layer that scores each symbol of an alphabet at each frame."""

    layer: nn.Linear
    alphabet: Alphabet


class CtcFamily(SpeechFamily):
    """A family of encoder-only models, whose head writes one character or a blank for each frame.

    In the methods below, `model` is the encoder that `split_head` returned.
    """

    uses_alphabet = True
    uses_beam_search = False

    @property
    @abstractmethod
    def has_head(self) -> bool:
        """Whether the published model can transcribe. One that was only pretrained has no score of its own."""

    @abstractmethod
    def split_head(self, opened: Any) -> tuple[Any, CtcHead | None]:
        """Takes the model that transformers opened, and returns its encoder and the head that it was published with."""

    @abstractmethod
    def describe(self, model: Any, head: nn.Linear) -> Architecture:
        """Returns the encoder's modules under `head`, arranged for our forward pass."""

    @abstractmethod
    def project_features(self, model: Any, features: Tensor) -> Tensor:
        """Takes features [frames, channels] of any number of clips, and returns them as [frames, width]."""

    @abstractmethod
    def add_positions(self, model: Any, clip: Tensor) -> Tensor:
        """Takes one clip's projected frames [frames, width], and returns the input of the first layer."""

    @abstractmethod
    def mask_vector(self, model: Any) -> Tensor | float:
        """Returns what SpecAugment puts in place of a projected frame."""

    def settle(self, recipe: Recipe) -> Model:
        settings = recipe.model
        if settings.lora:
            self.lora_targets(settings.lora)
        if settings.proxy_language:
            raise InputError("model.proxy_language is for Whisper alone")
        if settings.baseline == "base" and not self.has_head:
            raise InputError(f"model.baseline: {self.files.name} has no head to transcribe with; use `head`")
        default_baseline = "base" if self.has_head else "head"
        return settings.model_copy(update={"baseline": settings.baseline or default_baseline})


class TranscriptTokenizer(Protocol):
    """The tokens of a speech model's decoder, in one language."""

    prompt: list[int]  # The decoder reads these before it writes anything.
    end: int
    control_ids: slice  # The decoder must never write these.
    max_tokens: int  # The decoder has this many positions, including the prompt's.

    def encode(self, text: str) -> list[int]:
        """Returns the ids of a transcript, without the prompt or the end token."""

    def decode(self, ids: list[int]) -> str:
        """Returns the text that the decoder has written."""


class AutoregressiveFamily(SpeechFamily):
    """A family of encoder-decoder models, which write a transcript one token at a time.

    Their features are the input of the encoder's first layer, and every clip has the same number of frames.
    """

    uses_alphabet = False
    uses_beam_search = True

    @abstractmethod
    def describe(self, model: Any) -> Architecture:
        """Returns the model's modules, arranged for our forward pass. Any LoRA layers must already be in place."""

    @abstractmethod
    def open_tokenizer(self, recipe: Recipe) -> TranscriptTokenizer:
        """Returns the decoder's tokenizer, with the prompt for the recipe's language."""
