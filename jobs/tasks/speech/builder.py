"""Setting up the training of one speech phase."""

from lrmt.jobs.core.names import BASELINE
from lrmt.jobs.models.base_model import BaseModel
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.runtime.device import Device
from lrmt.jobs.runtime.hardware import Hardware
from lrmt.jobs.runtime.memory_planner import TrainingPlan
from lrmt.jobs.tasks.protocol import LearnerBuilder, PhaseInputs
from lrmt.jobs.tasks.speech.learner import SpeechLearner
from lrmt.jobs.tasks.speech.loading import open_speech_model
from lrmt.jobs.tasks.speech.memory import feature_cache_bytes, plan_training
from lrmt.jobs.tasks.speech.model import SpeechModel


class SpeechLearnerBuilder(LearnerBuilder):
    """The memory plan allows for the longest clip that the recipe admits, so it needs no look at the data."""

    def __init__(self, inputs: PhaseInputs) -> None:
        self._inputs = inputs

    def plan_memory(self, device: Device, optimizer_bits: int | None) -> TrainingPlan:
        # Adapters are so small that their optimizer always has 32 bits.
        return plan_training(self._inputs.recipe, self._inputs.base, device)

    def build(self, device: Device, plan: TrainingPlan, hardware: Hardware) -> SpeechLearner:
        inputs = self._inputs
        return SpeechLearner(
            open_for_phase(inputs.recipe, inputs.phase.name, inputs.base, hardware),
            inputs.recipe,
            inputs.phase,
            inputs.corpora,
            plan,
            feature_cache_bytes(inputs.recipe, plan, device),
            inputs.baseline_dev_scores,
            inputs.reporter.log,
        )


def open_for_phase(recipe: Recipe, phase: str, base: BaseModel, hardware: Hardware) -> SpeechModel:
    """Loads the model that a phase trains. The baseline's phase trains a head alone, so it gets no adapters."""
    return open_speech_model(base, recipe, hardware, adapted=phase != BASELINE, for_training=True)
