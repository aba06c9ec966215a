"""How many frames of speech fit in one pass. Arithmetic only: it also serves `--dry-run`."""

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.audio.waveforms import RATE, SAMPLES_PER_FRAME
from lrmt.jobs.models.families.speech import WHISPER_SECONDS, SpeechShape
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.runtime.device import MIB, Device, gibibytes
from lrmt.jobs.runtime.memory_planner import TrainingPlan, element_bytes

FRAMES_PER_SECOND = RATE // SAMPLES_PER_FRAME
_MOST_FRAMES_PER_PASS = {"cpu": 2000, "cuda": 12_000, "mps": 6000}
TRAINED_SHARE = 0.03  # of the base's weights: more than any usual adapter and head
_CONVOLUTION_BYTES_PER_FRAME = 3 * 512 * 64 * 4  # three fp32 copies of the first layer's output, for one clip
_LIBRARIES = 96 * MIB
_SLACK = 1.3


def plan_speech(recipe: Recipe, shape: SpeechShape, device: Device) -> TrainingPlan:
    """Its tokens are frames. Transcribing takes less than training, and uses the same plan."""
    longest = round((WHISPER_SECONDS if shape.decoder_layers else recipe.model.max_seconds) * FRAMES_PER_SECOND)
    budget = device.budget(recipe.memory.limit)
    for precision in device.precisions(recipe.training.precision, overflows_in_fp16=False):
        size = element_bytes(precision)
        resident = round(shape.weights * (size + 16 * TRAINED_SHARE)) + _LIBRARIES
        # What the backward pass keeps of a frame in a layer. A frozen projection needs none of its input.
        layer = size * (9 * shape.width + shape.feed_forward)
        layer += size * shape.heads * longest * (device.kind == "cpu" and precision == "bf16")  # attention's weights
        crossing = size * 2 * shape.width * shape.decoder_layers
        passing = size * 3 * shape.feed_forward
        for recompute in (False, True):
            kept = size * shape.width * shape.encoder_layers + layer if recompute else layer * shape.encoder_layers
            per_frame = _SLACK * (kept + crossing * (1 + recipe.decoding.beams / 4) + passing)
            frames = max(longest, min(_MOST_FRAMES_PER_PASS[device.kind], int((budget - resident) / per_frame)))
            working = round(
                max(frames * per_frame, 0 if shape.decoder_layers else longest * _CONVOLUTION_BYTES_PER_FRAME)
            )
            if (plan := TrainingPlan(precision, 32, recompute, frames, resident, working, 0)).needed <= budget:
                return plan
    raise InputError(
        f"training needs at least {gibibytes(plan.needed + device.overhead)} of memory, and "
        f"{gibibytes(budget + device.overhead)} may be used. Free the device, raise memory.limit, "
        "lower model.max_seconds, or use a smaller model."
    )


def feature_cache_bytes(recipe: Recipe, plan: TrainingPlan, device: Device) -> int:
    """It lies in main memory, which the limit covers only on a CPU."""
    spare = device.budget(recipe.memory.limit) - plan.needed
    return min(recipe.training.feature_cache, spare) if device.kind == "cpu" else recipe.training.feature_cache
