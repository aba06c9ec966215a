"""A frozen speech model with what a run adds to it. Each family supplies its features, loss and decoding."""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from lrmt.jobs.core import files
from lrmt.jobs.data.audio.waveforms import Samples
from lrmt.jobs.models.architecture import Architecture
from lrmt.jobs.models.base_model import BaseModel
from lrmt.jobs.models.bottleneck import Bottlenecks
from lrmt.jobs.models.families.speech import FAMILIES
from lrmt.jobs.models.loading import add_lora, load_lora
from lrmt.jobs.models.placement import place, prepack, separate_aliases
from lrmt.jobs.models.transformer import AttentionContext, Transformer
from lrmt.jobs.recipes.models import Bottleneck, Lora
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.runtime.hardware import Hardware

BOTTLENECK_FILE, HEAD_FILE, SETTINGS_FILE = "bottleneck.safetensors", "head.safetensors", "speech.json"


class Transcript(NamedTuple):
    text: str | None  # None if the model overflowed
    capped: bool = False


class SpeechModel(ABC):
    head: nn.Module | None = None  # trained, in fp32
    piece_seconds: float  # the most that it transcribes at once

    def __init__(self, base: BaseModel, recipe: Recipe, hardware: Hardware, adapted: bool, for_training: bool) -> None:
        self._base, self._recipe = base, recipe
        self._model = model = self._open()
        model.requires_grad_(False)
        separate_aliases(chain(model.parameters(), model.buffers()))
        self.base_parameters: int = model.num_parameters()
        adapter = recipe.model.adapter if adapted else None
        self._lora = None
        if isinstance(adapter, Lora):
            targets = FAMILIES[base.config["model_type"]].lora_targets(adapter)
            self._lora = add_lora(model, base, adapter, targets, task=None)
        elif not for_training:
            prepack(model, hardware.device, hardware.dtype)
        for tensor in chain(model.parameters(), model.buffers()):
            place(tensor, hardware.device, torch.float32 if tensor.requires_grad else hardware.dtype)
        if self.head:
            self.head.to(hardware.device)
        # The frozen model runs without dropout, as transformers' own fine-tuning script has it.
        self._plain = replace(self._describe(), dropout=0.0, attention_dropout=0.0, activation_dropout=0.0)
        self._bottlenecks = None
        if isinstance(adapter, Bottleneck):
            self._bottlenecks = Bottlenecks(self._plain, model.config.hidden_size, adapter).to(hardware.device)
        self.transformer = Transformer(self._plain, hardware.dtype)
        self.switch_adapter(on=True)
        self._files = {BOTTLENECK_FILE: self._bottlenecks, HEAD_FILE: self.head}
        self.layer_matrices = [each for each in _trained(model, self._bottlenecks) if each.ndim == 2]
        self.parameters = _trained(model, self._bottlenecks, self.head)
        self.has_adapter = adapter is not None

    @abstractmethod
    def _open(self) -> Any: ...
    @abstractmethod
    def _describe(self) -> Architecture: ...
    @abstractmethod
    def frames(self, samples: int) -> int: ...

    @abstractmethod
    def features(self, samples: Samples) -> Tensor:
        """[frames, channels]: as far as a clip goes before anything that is trained or random."""

    @abstractmethod
    def labels(self, text: str, frames: int) -> list[int] | None:
        """None if the model could never write them."""

    @abstractmethod
    def loss(self, features: Sequence[Tensor], labels: Sequence[list[int]]) -> Tensor:
        """Summed."""

    @abstractmethod
    def transcribe(self, features: Sequence[Tensor], seconds: Sequence[float], beams: int) -> list[Transcript]: ...

    def check(
        self, features: Sequence[Tensor], seconds: Sequence[float], labels: Sequence[list[int]]
    ) -> tuple[list[Transcript], Tensor]:
        """For dev: transcripts, and the loss."""
        loss = self.loss(features, labels) if any(labels) else torch.zeros(())
        return self.transcribe(features, seconds, self._recipe.decoding.dev_beams), loss

    def switch_adapter(self, on: bool) -> None:
        """Of a bottleneck. Off, the layers are the base model's own."""
        is_wired = self._bottlenecks is not None and on
        self.transformer.architecture = self._bottlenecks.wired_into(self._plain) if is_wired else self._plain  # type: ignore[union-attr]

    def run_encoder(self, clips: Sequence[Tensor]) -> Tensor:
        """[all frames, width]. Clips lie end to end, and attention takes them one at a time, so nothing is padded."""
        transformer, stack = self.transformer, self.transformer.architecture.encoder

        def keys_and_values(block: Any, hidden: Tensor) -> tuple[Tensor, Tensor]:
            return transformer.keys_and_values(stack, block, hidden, rows=1)

        view = AttentionContext(None, keys_and_values, spans=[len(each) for each in clips])
        return transformer.run_layers(stack, torch.cat(list(clips)), view, None)

    def save(self, folder: Path) -> None:
        for path in self._base.text_folder.iterdir() if self._base.text_folder else ():
            shutil.copyfile(path, folder / path.name)
        if self._lora:
            self._lora.save_pretrained(folder, save_embedding_layers=False)
        for name, module in self._files.items():
            if module is not None:
                save_file(module.state_dict(), folder / name)
        model = self._recipe.model.model_dump(include={"base", "revision", "adapter", "proxy_language"})
        files.write_json(folder / SETTINGS_FILE, model | {"language": self._recipe.languages.source})

    def load(self, folder: Path) -> None:
        if self._lora:
            load_lora(self._lora, folder)
        for name, module in self._files.items():
            if module is not None:
                module.load_state_dict(load_file(folder / name))


def _trained(*modules: nn.Module | None) -> list[nn.Parameter]:
    return [each for module in modules if module is not None for each in module.parameters() if each.requires_grad]
