"""The speech task. protocol.py describes each member, and says why the imports are inside the methods."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lrmt.jobs.tasks.protocol import LearnerBuilder, PhaseInputs, Task, TaskData

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lrmt.jobs.data.prepared import PreparedCorpus
    from lrmt.jobs.data.readers.streams import Fetcher
    from lrmt.jobs.models.base_model import BaseModel
    from lrmt.jobs.models.trained_model import TrainedModel
    from lrmt.jobs.recipes.models import Model
    from lrmt.jobs.recipes.schema import Recipe
    from lrmt.jobs.runtime.device import Device
    from lrmt.jobs.runtime.hardware import Hardware
    from lrmt.jobs.tasks.costs import RunCost
    from lrmt.jobs.tasks.predictor import Predictor


class SpeechTask(Task):
    """Recordings to their transcripts."""

    name = "speech"
    command = "transcribe"
    activity = "transcribing"
    leaked_unit = "sound or speaker"
    default_export_format = "adapter"

    metrics = ("wer", "cer")
    example_metric = "cer"
    distribution_metrics = ("wer", "cer")
    length_metrics = ("cer", "wer")

    inputs_are_text = False
    corpora_bring_holdouts = True
    # Splitting decodes every recording.
    splits_cheaply = False

    @property
    def data(self) -> TaskData:
        from lrmt.jobs.tasks.speech.data import SpeechData

        return SpeechData()

    def settle_model(self, recipe: Recipe, base: BaseModel) -> Model:
        return base.speech_family.settle(recipe).model_copy(update={"revision": base.commit})

    def fit_defaults(self, recipe: Recipe, document: Mapping[str, Any], fetcher: Fetcher) -> Recipe:
        return recipe

    def learn_input_rules(
        self,
        recipe: Recipe,
        corpora: Mapping[str, PreparedCorpus],
        text_folder: Path,
        on_progress: Callable[[str], None],
    ) -> None:
        """Recordings are cut by their sound, so there is nothing to learn."""

    def estimate_cost(self, recipe: Recipe, fetcher: Fetcher, device: Device) -> RunCost:
        from lrmt.jobs.tasks.speech.costs import estimate_cost

        return estimate_cost(recipe, fetcher, device)

    def tune_process(self, recipe: Recipe) -> None:
        from lrmt.jobs.runtime.hardware import favour_speed_on_cpu

        favour_speed_on_cpu(is_small=False)

    def learner_builder(self, inputs: PhaseInputs) -> LearnerBuilder:
        from lrmt.jobs.tasks.speech.builder import SpeechLearnerBuilder

        return SpeechLearnerBuilder(inputs)

    def save_untrained_model(
        self, recipe: Recipe, phase: str, base: BaseModel, hardware: Hardware, folder: Path
    ) -> None:
        from lrmt.jobs.tasks.speech.builder import open_for_phase

        open_for_phase(recipe, phase, base, hardware).save(folder)

    def create_predictor(self, recipe: Recipe, base: BaseModel) -> Predictor:
        from lrmt.jobs.tasks.speech.predictor import SpeechPredictor

        return SpeechPredictor(recipe, base)

    def can_score(self, references: Sequence[str]) -> bool:
        from lrmt.jobs.languages.normalising import LanguageNormaliser

        # An error rate is a share of the references' words, so it needs at least one.
        return any(map(LanguageNormaliser().words, references))

    def error_figures(self, rows: Sequence[tuple[str, str]]) -> dict[str, Figure]:
        from lrmt.jobs.plots.confusions import draw_confusions

        return {"confusions": draw_confusions(rows)}

    def transcribe(self, model: TrainedModel, paths: Sequence[Path]) -> Iterator[dict[str, str]]:
        """Loads a trained model on the CPU, and yields the file and the text of each recording."""
        from lrmt.jobs.runtime.hardware import open_cpu
        from lrmt.jobs.tasks.speech.predictor import SpeechPredictor

        predictor = SpeechPredictor(model.recipe_for_cpu, model.base, open_cpu())
        return predictor.recogniser(model.trained_weights).read_files(paths)
