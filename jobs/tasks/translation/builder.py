"""Setting up the training of one translation phase."""

from dataclasses import replace

from lrmt.jobs.core.reporting import report_or_stop
from lrmt.jobs.decoding.translator import Translator
from lrmt.jobs.models.loading import TrainableModel
from lrmt.jobs.runtime.decoding_size import DecodingSize
from lrmt.jobs.runtime.device import Device
from lrmt.jobs.runtime.hardware import Hardware
from lrmt.jobs.runtime.memory_planner import TrainingPlan
from lrmt.jobs.tasks.protocol import LearnerBuilder, PhaseInputs
from lrmt.jobs.tasks.translation.learner import DevTranslators, TranslationLearner
from lrmt.jobs.tasks.translation.memory import plan_decoding, plan_training
from lrmt.jobs.tasks.translation.phase_data import PhaseData


class TranslationLearnerBuilder(LearnerBuilder):
    """Tokenizes the phase's corpora at once, since their lengths and vocabulary decide the memory plan."""

    def __init__(self, inputs: PhaseInputs) -> None:
        def on_chunk() -> None:
            report_or_stop(inputs.reporter, 0.0, "tokenizing")

        inputs.reporter.progress(0.0, "tokenizing")
        self._inputs = inputs
        self._tokenizer = inputs.base.open_tokenizer()
        self._data = PhaseData(
            inputs.recipe, inputs.phase, inputs.corpora, self._tokenizer, inputs.base, on_chunk, inputs.generated
        )

    def plan_memory(self, device: Device, optimizer_bits: int | None) -> TrainingPlan:
        recipe, base = self._inputs.recipe, self._inputs.base
        # This refuses a model that could not be scored, before any time goes into training it.
        plan_decoding(recipe, base, device)
        return plan_training(recipe, base, device, self._data.workload, optimizer_bits)

    def build(self, device: Device, plan: TrainingPlan, hardware: Hardware) -> TranslationLearner:
        inputs = self._inputs
        recipe = inputs.recipe
        model = TrainableModel(inputs.base, recipe.model, hardware, self._data.trained_tokens)
        # Dev checks decode between updates, in the memory that a micro-batch has just left.
        dev_size = DecodingSize(
            inputs.base.shape,
            device.kind,
            plan.precision,
            plan.working,
            recipe.decoding.dev_beams,
            recipe.decoding.max_tokens,
        )
        translators = DevTranslators(
            quick=Translator(model.transformer, self._tokenizer, dev_size),
            final=Translator(model.transformer, self._tokenizer, replace(dev_size, beams=recipe.decoding.beams)),
        )
        return TranslationLearner(model, translators, self._data, plan, recipe, inputs.phase, inputs.reporter.log)
