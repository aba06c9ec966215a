"""Speech's `Predictor`: it loads a run's base model or checkpoints, and transcribes with them."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from lrmt.jobs.data.audio.clips import Clip
from lrmt.jobs.decoding.outputs import Hypotheses
from lrmt.jobs.languages.orthography import InputRules
from lrmt.jobs.models.base_model import BaseModel
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.runtime.device import Device
from lrmt.jobs.runtime.hardware import Hardware, open_device
from lrmt.jobs.runtime.out_of_memory import release_cached_memory
from lrmt.jobs.tasks.speech.loading import open_speech_checkpoint
from lrmt.jobs.tasks.speech.memory import plan_training
from lrmt.jobs.tasks.speech.recogniser import ENGINE, Recogniser


class SpeechPredictor:
    """Implements `Predictor`. Without a `device`, it opens the best that this machine has."""

    def __init__(self, recipe: Recipe, base: BaseModel, device: Device | None = None) -> None:
        device = device or open_device(recipe.memory.limit)
        self._recipe = recipe
        self._base = base
        self._plan = plan_training(recipe, base, device)
        self._loaded: dict[Path | None, Recogniser] = {}  # It holds one model at most.
        self.hardware = Hardware.of(device, self._plan.precision)
        self.method: dict[str, Any] = {
            "device": device.label,
            "precision": self._plan.precision,
            "engine": ENGINE,
            "beams": recipe.decoding.beams if base.speech_family.uses_beam_search else 1,
            "proxy_language": recipe.model.proxy_language,
            "piece_seconds": recipe.model.max_seconds,
        }

    def search_options(self, checkpoint: Path | None, direction: Direction) -> dict[str, Any]:
        return {}

    def tune_base(self, direction: Direction, decode_dev: Callable[[], list[str]], references: Sequence[str]) -> None:
        """Speech has no search options."""

    def prepare_inputs(self, sources: Sequence[str], rules: InputRules, keyboard: bool) -> list[str]:
        return list(sources)

    def display_sources(self, sources: Sequence[str]) -> list[str]:
        return [Clip.parse(cell).name for cell in sources]

    def predict(
        self, checkpoint: Path | None, inputs: Sequence[str], direction: Direction, on_progress: Callable[[float], None]
    ) -> Hypotheses:
        return self.recogniser(checkpoint).transcribe(inputs, on_progress)

    def attention_map(self, checkpoint: Path | None, sources: Iterable[str], direction: Direction) -> None:
        return None

    def recogniser(self, checkpoint: Path | None) -> Recogniser:
        """Returns a recogniser for a checkpoint, or with None for the base model. It unloads the one before."""
        if checkpoint not in self._loaded:
            # The card may have room for one model only.
            self._loaded.clear()
            release_cached_memory()
            model = open_speech_checkpoint(self._base, self._recipe, self.hardware, checkpoint)
            self._loaded[checkpoint] = Recogniser(model, self._plan.micro_batch_tokens, self._recipe.decoding.beams)
        return self._loaded[checkpoint]
