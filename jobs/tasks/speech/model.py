"""A frozen speech model together with the layers that a run trains in it.

The model's family supplies its modules and features. A subclass for each kind of output adds the loss and decoding.
"""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from lrmt.jobs.core import files
from lrmt.jobs.data.audio.waveforms import Samples
from lrmt.jobs.languages.normalising import load_normaliser
from lrmt.jobs.models.architecture import Architecture
from lrmt.jobs.models.bottleneck import Bottlenecks
from lrmt.jobs.models.families.speech_base import SpeechFamily
from lrmt.jobs.models.lora import LoraAdapter
from lrmt.jobs.models.model_files import SPEECH_SETTINGS_FILE
from lrmt.jobs.models.placement import place_for_training, prepack
from lrmt.jobs.models.transformer import Transformer
from lrmt.jobs.recipes.models import Bottleneck, Lora
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.runtime.hardware import Hardware

BOTTLENECK_FILE = "bottleneck.safetensors"
HEAD_FILE = "head.safetensors"


class Transcript(NamedTuple):
    text: str | None  # It is None if the model overflowed.
    capped: bool = False  # Whether the model was still writing when it reached the limit on length.


class SpeechModel(ABC):
    """A speech model on its device. Trained weights are fp32, and frozen ones are in the compute precision.

    Attributes:
        transformer: The forward pass.
        head: An output layer in fp32 that is saved with the run, if the model needs one.
        normaliser: The run's own, under which its transcripts become labels and are scored.
        parameters: Everything that is trained.
        layer_matrices: The matrices among them that lie inside Transformer layers, which Muon can train.
        base_parameters: The size of the frozen model.
        piece_seconds: The length of the longest stretch of sound that it transcribes at once.
    """

    # Whether the base model's own head differs from the trained one, so that its score needs `transcribe_as_base`.
    base_has_own_head: ClassVar[bool] = False

    def __init__(
        self,
        family: SpeechFamily,
        model: Any,
        head: nn.Linear | None,
        recipe: Recipe,
        hardware: Hardware,
        *,
        adapted: bool,
        for_training: bool,
    ) -> None:
        """`model` is the transformers model. It gets the recipe's adapter only if `adapted` is set."""
        self._speech_family = family
        self._recipe = recipe
        self._model = model.requires_grad_(False)
        self.head = head
        self.normaliser = load_normaliser(family.files.text_folder)
        self.base_parameters: int = model.num_parameters()
        self.piece_seconds = family.piece_seconds(recipe)
        adapter = recipe.model.adapter if adapted else None
        self.has_adapter = adapter is not None

        self._lora = None
        if isinstance(adapter, Lora):
            self._lora = LoraAdapter(model, family, adapter)
        elif not for_training:
            prepack(model, hardware.device, hardware.dtype)
        place_for_training(model, hardware.device, hardware.dtype)
        if head is not None:
            head.to(hardware.device)

        # The frozen model runs without dropout, as transformers' own fine-tuning script has it.
        self._frozen = replace(self._describe(), dropout=0.0, attention_dropout=0.0, activation_dropout=0.0)
        self._bottlenecks = None
        if isinstance(adapter, Bottleneck):
            self._bottlenecks = Bottlenecks(self._frozen, family.shape.width, adapter).to(hardware.device)
        self.transformer = Transformer(self._frozen, hardware.dtype)
        self.switch_adapter(on=True)
        self.layer_matrices = [each for each in _trained_parameters(model, self._bottlenecks) if each.ndim == 2]
        self.parameters = _trained_parameters(model, self._bottlenecks, head)

    @abstractmethod
    def _describe(self) -> Architecture:
        """Returns the model's modules, once they are on the device."""

    @abstractmethod
    def labels(self, text: str, frames: int) -> list[int] | None:
        """Returns the ids to train on for a clip of so many frames, or None if the model could never write them."""

    @abstractmethod
    def loss(self, features: Sequence[Tensor], labels: Sequence[list[int]]) -> Tensor:
        """Returns the loss summed over all the labels, given each clip's `features` and `labels`."""

    @abstractmethod
    def transcribe(self, features: Sequence[Tensor], seconds: Sequence[float], beams: int) -> list[Transcript]:
        """Returns a transcript for each clip, given its `features` and its length in seconds."""

    def transcribe_as_base(self, features: Sequence[Tensor]) -> list[Transcript]:
        """Returns what the published model writes with its own head. It exists where `base_has_own_head` is set."""
        raise NotImplementedError("this model is trained with the base model's own output layer")

    def frames(self, samples: int) -> int:
        """Returns the number of frames that the encoder sees for a clip of so many samples."""
        return self._speech_family.frames(self._model, samples)

    @torch.no_grad()
    def features(self, samples: Samples) -> Tensor:
        """Returns one clip's frames [frames, channels], computed as far as nothing is trained or random."""
        return self._speech_family.features(self._model, samples, self.transformer.device, self.transformer.dtype)

    def check(
        self, features: Sequence[Tensor], seconds: Sequence[float], labels: Sequence[list[int]]
    ) -> tuple[list[Transcript], Tensor]:
        """Returns the transcripts and the summed loss of some dev clips."""
        loss = self.loss(features, labels) if any(labels) else torch.zeros(())
        return self.transcribe(features, seconds, self._recipe.decoding.dev_beams), loss

    def switch_adapter(self, on: bool) -> None:
        """Turns a bottleneck adapter on or off. When it is off, the layers are the base model's own."""
        if on and self._bottlenecks is not None:
            self.transformer.architecture = self._bottlenecks.wired_into(self._frozen)
        else:
            self.transformer.architecture = self._frozen

    def save(self, folder: Path) -> None:
        """Writes the trained layers, the run's alphabet and rules, and the settings that name the base model."""
        if text_folder := self._speech_family.files.text_folder:
            for path in text_folder.iterdir():
                shutil.copyfile(path, folder / path.name)
        if self._lora:
            self._lora.save(folder)
        for name, module in self._saved_modules().items():
            save_file(module.state_dict(), folder / name)
        settings = self._recipe.model.model_dump(include={"base", "revision", "adapter", "proxy_language"})
        files.write_json(folder / SPEECH_SETTINGS_FILE, settings | {"language": self._recipe.languages.source})

    def load(self, folder: Path) -> None:
        """Reads the trained layers from a checkpoint."""
        if self._lora:
            self._lora.load(folder)
        for name, module in self._saved_modules().items():
            module.load_state_dict(load_file(folder / name))

    def _saved_modules(self) -> dict[str, nn.Module]:
        by_file = {BOTTLENECK_FILE: self._bottlenecks, HEAD_FILE: self.head}
        return {name: module for name, module in by_file.items() if module is not None}


def _trained_parameters(*modules: nn.Module | None) -> list[nn.Parameter]:
    return [each for module in modules if module is not None for each in module.parameters() if each.requires_grad]
