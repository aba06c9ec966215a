"""The memory that training a speech recogniser needs. This is arithmetic, and imports no torch."""

from collections.abc import Iterator

from lrmt.jobs.data.audio.waveforms import RATE, SAMPLES_PER_FRAME
from lrmt.jobs.models.base_model import BaseModel
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.runtime.device import MIB, Device
from lrmt.jobs.runtime.memory_planner import TrainingPlan, element_bytes, plan_memory
from lrmt.jobs.runtime.model_shape import ModelShape

FRAMES_PER_SECOND = RATE // SAMPLES_PER_FRAME
TRAINED_SHARE = 0.03  # No usual adapter and head come to this share of the base model's weights.
_BYTES_PER_TRAINED_WEIGHT = 16  # The weight, its gradient and Adam's two moments are all in fp32.
_MOST_MICRO_BATCH_FRAMES = {"cpu": 2000, "cuda": 12_000, "mps": 6000}
_LIBRARIES = 96 * MIB
_SLACK = 1.3  # This allows for what the allocator cannot reuse.


def plan_training(recipe: Recipe, base: BaseModel, device: Device) -> TrainingPlan:
    """Returns the best way to train that fits in memory, or raises an InputError.

    The plan's tokens are frames. Transcribing takes less memory than training, and follows the same plan.
    """
    return plan_memory(_TrainingCosts(recipe, base.shape, device), device, recipe.memory.limit)


def feature_cache_bytes(recipe: Recipe, plan: TrainingPlan, device: Device) -> int:
    """Returns the room for cached features. They lie in main memory, which the limit covers only on a CPU."""
    if device.kind != "cpu":
        return recipe.training.feature_cache
    return min(recipe.training.feature_cache, device.budget(recipe.memory.limit) - plan.needed)


class _TrainingCosts:
    """Plans in order of precision, and then of speed. Each takes as many frames at a time as the budget holds."""

    activity = "training"
    remedies = ("lower model.max_seconds", "use a smaller model")

    def __init__(self, recipe: Recipe, shape: ModelShape, device: Device) -> None:
        self._recipe = recipe
        self._shape = shape
        self._device = device
        longest_seconds = shape.window_seconds or recipe.model.max_seconds
        self._longest_frames = round(longest_seconds * FRAMES_PER_SECOND)

    def plans(self, budget: int) -> Iterator[TrainingPlan]:
        for precision in self._device.precisions(self._recipe.training.precision, overflows_in_fp16=False):
            for recompute in (False, True):
                yield self._plan(budget, precision, recompute)

    def _plan(self, budget: int, precision: str, recompute: bool) -> TrainingPlan:
        bytes_per_weight = element_bytes(precision) + _BYTES_PER_TRAINED_WEIGHT * TRAINED_SHARE
        resident = round(self._shape.weights * bytes_per_weight) + _LIBRARIES
        per_frame = self._bytes_per_frame(precision, recompute)
        frames_that_fit = int((budget - resident) / per_frame)
        frames = max(self._longest_frames, min(_MOST_MICRO_BATCH_FRAMES[self._device.kind], frames_that_fit))
        # Convolving the longest clip can take more memory than a whole micro-batch does in the layers.
        working = max(frames * per_frame, self._longest_frames * self._shape.front_end_bytes_per_frame)
        return TrainingPlan(
            precision=precision,
            optimizer_bits=32,
            recompute=recompute,
            micro_batch_tokens=frames,
            resident=resident,
            working=round(working),
            graphs=0,
        )

    def _bytes_per_frame(self, precision: str, recompute: bool) -> float:
        """Returns what the backward pass keeps of one frame, with the largest temporary tensors."""
        shape = self._shape
        size = element_bytes(precision)
        # The projections are frozen, so they keep none of their inputs.
        per_layer = size * (9 * shape.width + shape.feed_forward)
        if self._device.kind == "cpu" and precision == "bf16":
            per_layer += size * shape.heads * self._longest_frames  # Plain attention keeps its weights.
        if recompute:
            activations = size * shape.width * shape.encoder_layers + per_layer
        else:
            activations = per_layer * shape.encoder_layers
        cross_attention = size * 2 * shape.width * shape.decoder_layers * (1 + self._recipe.decoding.beams / 4)
        temporaries = size * 3 * shape.feed_forward
        return _SLACK * (activations + cross_attention + temporaries)
