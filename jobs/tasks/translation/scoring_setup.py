"""One device, precision and way of decoding for all the models of a run, so that their scores can be compared."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from lrmt.jobs.core import files
from lrmt.jobs.decoding.translator import ENGINE, Translations, Translator
from lrmt.jobs.languages.orthography import InputRules
from lrmt.jobs.models import inference_cache
from lrmt.jobs.models.base_model import BaseModel
from lrmt.jobs.recipes.schema import Direction, Recipe
from lrmt.jobs.runtime.decoding_size import DecodingSize
from lrmt.jobs.runtime.device import Device
from lrmt.jobs.runtime.hardware import Hardware, open_device, release_cached_memory
from lrmt.jobs.runtime.memory_planner import MemoryPlanner
from lrmt.jobs.runtime.model_shape import ModelShape
from lrmt.jobs.tokenizers.text_tokenizer import PretrainedTokenizer


class ScoringSetup:
    def __init__(self, recipe: Recipe, base: BaseModel, device: Device | None = None) -> None:
        device, decoding = device or open_device(recipe.memory.limit), recipe.decoding
        self._new_languages = recipe.model.new_languages
        self._base = base
        self._plan = plan = MemoryPlanner(recipe, base, device).decoding()
        self._size = DecodingSize(
            ModelShape.of(base.config), device.kind, plan.precision, plan.room, decoding.beams, decoding.max_tokens
        )
        self._loaded: dict[Path | None, Translator] = {}
        self._codecs: dict[bool, PretrainedTokenizer] = {}
        self.hardware = Hardware.of(device, plan.precision)
        self.hardware.hold_to(plan.resident + plan.room)
        self.method = {
            "device": device.label,
            "precision": plan.precision,
            "engine": ENGINE,
            "quantization": "none",
            "softmax": "screened" if plan.screened else "exact",
            "beams": decoding.beams,
            "max_tokens": decoding.max_tokens,
        }

    def inputs(self, sources: Sequence[str], rules: InputRules, keyboard: bool) -> list[str]:
        return rules.apply(sources, keyboard)

    def shown(self, sources: Sequence[str]) -> list[str]:
        return list(sources)

    def outputs(
        self, checkpoint: Path | None, inputs: Sequence[str], direction: Direction, on_progress: Callable[[float], None]
    ) -> Translations:
        return self.translator(checkpoint).translate(inputs, direction, on_progress)

    def translator(self, checkpoint: Path | None) -> Translator:
        """For a checkpoint, or for the base model."""
        from lrmt.jobs.models.loading import load_for_scoring  # imports transformers

        if checkpoint not in self._loaded:
            if self._loaded:
                self._loaded.clear()
                release_cached_memory()  # the card may have room for one model only
            transformer = load_for_scoring(self._base, checkpoint, self.hardware, self._plan.staged)
            self._loaded[checkpoint] = Translator(transformer, self._codec(checkpoint), self._size, self._plan.screened)
        return self._loaded[checkpoint]

    def kept(self, run: str, checkpoint: Path, directions: Sequence[Direction], cache: Path) -> Translator:
        """As `translator`, on a CPU, from a merged copy that is made the first time."""
        written = [(path.name, path.stat().st_mtime_ns) for path in sorted(checkpoint.iterdir())]
        identity = files.value_hash(inference_cache.VERSION, str(checkpoint), written, self._plan.precision)
        if not (folder := cache / "models" / f"{run}.{identity[:32]}").exists():
            from lrmt.jobs.models.loading import load_for_scoring

            whole = load_for_scoring(self._base, checkpoint, self.hardware, prepacks=False)
            inference_cache.keep_model(whole, self._codec(checkpoint).state(directions), folder)
            del whole
        return Translator(*inference_cache.open_kept_model(folder, self.hardware), self._size, self._plan.screened)

    def _codec(self, checkpoint: Path | None) -> PretrainedTokenizer:
        """The base model is scored untouched: with its own tokenizer, and a related code for a language it lacks."""
        trained = replace(self._base, text_folder=checkpoint)
        key = trained.additions is not None
        if key not in self._codecs:
            self._codecs[key] = PretrainedTokenizer(trained, None if key else self._new_languages)
        return self._codecs[key]
