"""Translation's `Predictor`: it loads a run's base model or checkpoints, and translates with them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from lrmt.jobs.core import files
from lrmt.jobs.core.private_api import int8_weight_levels
from lrmt.jobs.decoding.attention_map import AttentionMap, attention_map
from lrmt.jobs.decoding.outputs import Hypotheses
from lrmt.jobs.decoding.translator import ENGINE, Translator
from lrmt.jobs.languages.orthography import InputRules
from lrmt.jobs.models import inference_cache
from lrmt.jobs.models.base_model import BaseModel
from lrmt.jobs.models.int8 import output_screen
from lrmt.jobs.models.run_vocabulary import kept_tokens
from lrmt.jobs.models.search_options import SearchOptions, options_for
from lrmt.jobs.models.trained_model import TrainedModel
from lrmt.jobs.models.transformer import Transformer
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.runtime.decoding_size import DecodingSize
from lrmt.jobs.runtime.device import Device
from lrmt.jobs.runtime.hardware import Hardware, open_device
from lrmt.jobs.runtime.out_of_memory import release_cached_memory
from lrmt.jobs.tasks.translation.memory import plan_decoding
from lrmt.jobs.tasks.translation.search_tuning import tune_search
from lrmt.jobs.tokenizers.text_tokenizer import PretrainedTokenizer

_ATTENTION_MAP_WORDS = 9  # A sentence of about this length makes a picture that is easy to read.


class TranslationPredictor:
    """Implements `Predictor`. Without a `device`, it opens the best that this machine has."""

    def __init__(self, recipe: Recipe, base: BaseModel, device: Device | None = None) -> None:
        device = device or open_device(recipe.memory.limit)
        plan = plan_decoding(recipe, base, device)
        decoding = recipe.decoding
        self._recipe = recipe
        self._base = base
        self._base_options: dict[Direction, SearchOptions] = {}
        self._plan = plan
        self._size = DecodingSize(
            base.shape, device.kind, plan.precision, plan.room, decoding.beams, decoding.max_tokens
        )
        self._loaded: dict[Path | None, Translator] = {}  # It holds one model at most.
        self._tokenizers: dict[str, PretrainedTokenizer] = {}  # The key says whether the run has added tokens.
        self.hardware = Hardware.of(device, plan.precision)
        self.hardware.limit_memory(plan.needed)
        self.method: dict[str, Any] = {
            "device": device.label,
            "precision": plan.precision,
            "engine": ENGINE,
            "quantization": "int8" if plan.int8 else "none",
            "softmax": "screened" if plan.screened else "exact",
            "beams": decoding.beams,
            "max_tokens": decoding.max_tokens,
        }

    def search_options(self, checkpoint: Path | None, direction: Direction) -> dict[str, Any]:
        return {name: value for name, value in self._options(checkpoint, direction)._asdict().items() if value}

    def tune_base(self, direction: Direction, decode_dev: Callable[[], list[str]], references: Sequence[str]) -> None:
        def translate(options: SearchOptions) -> list[str]:
            self._base_options[direction] = options
            return decode_dev()

        self._base_options[direction] = tune_search(translate, references, self._recipe.decoding).options

    def prepare_inputs(self, sources: Sequence[str], rules: InputRules, keyboard: bool) -> list[str]:
        return rules.apply(sources, keyboard)

    def display_sources(self, sources: Sequence[str]) -> list[str]:
        return list(sources)

    def predict(
        self, checkpoint: Path | None, inputs: Sequence[str], direction: Direction, on_progress: Callable[[float], None]
    ) -> Hypotheses:
        return self._translator_for(checkpoint, direction).translate(inputs, direction, on_progress)

    def attention_map(self, checkpoint: Path | None, sources: Iterable[str], direction: Direction) -> AttentionMap:
        sentence = min(sources, key=lambda source: abs(len(source.split()) - _ATTENTION_MAP_WORDS))
        return attention_map(self._translator_for(checkpoint, direction), sentence, direction)

    def translator(self, checkpoint: Path | None) -> Translator:
        """Returns a translator for a checkpoint, or with None for the base model. It unloads the one before."""
        if checkpoint not in self._loaded:
            if self._loaded:
                # The card may have room for one model only.
                self._loaded.clear()
                release_cached_memory()
            self._loaded[checkpoint] = Translator(self._load(checkpoint), self._tokenizer(checkpoint), self._size)
        return self._loaded[checkpoint]

    def cached_translator(self, model: TrainedModel, cache: Path, trim_vocabulary: bool = False) -> Translator:
        """Returns a translator for a CPU that loads without transformers, from a merged copy of the model in `cache`.

        The first call for a checkpoint makes that copy. Translators that are open together share their weights.
        """
        checkpoint = model.trained_weights
        weights = sorted(checkpoint.iterdir() if checkpoint else self._base.weight_files)
        written = [(path.name, path.stat().st_mtime_ns) for path in weights]
        plan = self._plan
        form = [plan.precision, plan.int8, plan.screened, int8_weight_levels(), trim_vocabulary]
        identity = files.value_hash(inference_cache.VERSION, str(checkpoint), written, form, model.run_directions)
        folder = cache / "models" / f"{model.run}.{identity[:32]}"
        if not folder.exists():
            tokenizer = self._tokenizer(checkpoint)
            kept = kept_tokens(model, tokenizer) if trim_vocabulary else None
            state = tokenizer.state(model.run_directions)
            inference_cache.serialize(self._load(checkpoint, prepacks=False, kept=kept), state, folder)
        return Translator(*inference_cache.deserialize(folder, self.hardware), self._size)

    def _translator_for(self, checkpoint: Path | None, direction: Direction) -> Translator:
        translator = self.translator(checkpoint)
        translator.options[direction] = self._options(checkpoint, direction)
        return translator

    def _options(self, checkpoint: Path | None, direction: Direction) -> SearchOptions:
        if checkpoint is None and direction in self._base_options:
            return self._base_options[direction]
        return options_for(self._recipe, checkpoint, direction)

    def _load(self, checkpoint: Path | None, prepacks: bool = True, kept: list[int] | None = None) -> Transformer:
        """With `kept`, the model looks for its next token only among those, and in its sources."""
        from lrmt.jobs.models.loading import load_for_scoring  # This imports transformers, which takes seconds.

        plan = self._plan
        transformer = load_for_scoring(self._base, checkpoint, self.hardware, plan.staged, prepacks, plan.int8)
        if plan.screened or kept:
            architecture = transformer.architecture
            screen = output_screen(architecture.output.weight, architecture.output_bias, kept)
            transformer.architecture = replace(architecture, output_screen=screen)
        return transformer

    def _tokenizer(self, checkpoint: Path | None) -> PretrainedTokenizer:
        """The base model is scored untouched: with its own tokenizer, and a related code for a language it lacks."""
        model = replace(self._base, text_folder=checkpoint)
        # All of a run's checkpoints carry the same extended tokenizer, so it is opened once.
        kind = "base" if model.additions is None else "extended"
        if kind not in self._tokenizers:
            stand_ins = self._recipe.model.new_languages if kind == "base" else None
            self._tokenizers[kind] = model.open_tokenizer(stand_ins)
        return self._tokenizers[kind]
