"""The translation task. protocol.py describes each member, and says why the imports are inside the methods."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lrmt.jobs.tasks.protocol import LearnerBuilder, PhaseInputs, Task, TaskData

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lrmt.jobs.data.prepared import PreparedCorpus
    from lrmt.jobs.data.readers.streams import Fetcher
    from lrmt.jobs.documents.lines import LineTranslator
    from lrmt.jobs.documents.translated import Translating
    from lrmt.jobs.models.base_model import BaseModel
    from lrmt.jobs.models.trained_model import TrainedModel
    from lrmt.jobs.recipes.models import Model
    from lrmt.jobs.recipes.schema import Recipe
    from lrmt.jobs.runtime.device import Device
    from lrmt.jobs.runtime.hardware import Hardware
    from lrmt.jobs.tasks.costs import RunCost
    from lrmt.jobs.tasks.predictor import Predictor


class TranslationTask(Task):
    """Text in one language to text in another."""

    name = "translation"
    command = "translate"
    activity = "translating"
    leaked_unit = "sentence"
    default_export_format = "merged"

    metrics = ("chrf++", "bleu", "chrf", "ter")
    example_metric = "chrf++"
    distribution_metrics = ("bleu", "chrf", "ter")
    length_metrics = ("chrf++", "bleu")

    inputs_are_text = True
    corpora_bring_holdouts = False
    splits_cheaply = True

    @property
    def data(self) -> TaskData:
        from lrmt.jobs.tasks.translation.data import TranslationData

        return TranslationData()

    def settle_model(self, recipe: Recipe, base: BaseModel) -> Model:
        base.text_family.check_recipe(recipe)
        # The commit of an earlier run's base is in that run's own settings.
        revision = None if recipe.model.parent else base.commit
        return recipe.model.model_copy(update={"revision": revision})

    def fit_defaults(self, recipe: Recipe, document: Mapping[str, Any], fetcher: Fetcher) -> Recipe:
        from lrmt.jobs.tasks.translation.sizing import fit_defaults

        return fit_defaults(recipe, document, fetcher)

    def learn_input_rules(
        self,
        recipe: Recipe,
        corpora: Mapping[str, PreparedCorpus],
        text_folder: Path,
        on_progress: Callable[[str], None],
    ) -> None:
        from lrmt.jobs.tasks.translation.sentence_rules import learn_from_corpora

        learn_from_corpora(recipe, corpora, text_folder, on_progress)

    def estimate_cost(self, recipe: Recipe, fetcher: Fetcher, device: Device) -> RunCost:
        from lrmt.jobs.tasks.translation.costs import estimate_cost

        return estimate_cost(recipe, fetcher, device)

    def tune_process(self, recipe: Recipe) -> None:
        from lrmt.jobs.recipes.licences import first_model
        from lrmt.jobs.runtime.hardware import favour_speed_on_cpu

        # A pretrained translator is large, and needs the memory more than the speed that holding on to it buys.
        if first_model(recipe.model).scratch:
            favour_speed_on_cpu(is_small=True)

    def learner_builder(self, inputs: PhaseInputs) -> LearnerBuilder:
        from lrmt.jobs.tasks.translation.builder import TranslationLearnerBuilder

        return TranslationLearnerBuilder(inputs)

    def save_untrained_model(
        self, recipe: Recipe, phase: str, base: BaseModel, hardware: Hardware, folder: Path
    ) -> None:
        from lrmt.jobs.models.loading import TrainableModel

        # No checkpoint holds quantised weights, so there is no need to make them.
        settings = recipe.model.model_copy(update={"quantization": "none"})
        TrainableModel(base, settings, hardware).save(folder)

    def create_predictor(self, recipe: Recipe, base: BaseModel) -> Predictor:
        from lrmt.jobs.tasks.translation.predictor import TranslationPredictor

        return TranslationPredictor(recipe, base)

    def can_score(self, references: Sequence[str]) -> bool:
        return bool(references)

    def error_figures(self, rows: Sequence[tuple[str, str]]) -> dict[str, Figure]:
        return {}

    def open_translator(
        self, model: TrainedModel, settings: Translating, cache: Path, on_card: bool = False
    ) -> LineTranslator:
        """Loads a trained model, to translate lines in its first direction with the rules that its checkpoint carries.

        It is loaded on the CPU, unless the caller holds the card's lock and says so with `on_card`.
        """
        from lrmt.jobs.documents.lines import LineTranslator
        from lrmt.jobs.runtime.hardware import open_cpu
        from lrmt.jobs.tasks.translation.predictor import TranslationPredictor

        if on_card:
            translator = TranslationPredictor(model.recipe, model.base).translator(model.trained_weights)
        else:
            predictor = TranslationPredictor(model.recipe_for_cpu, model.base, open_cpu())
            translator = predictor.cached_translator(model, cache, settings.trim_vocabulary)
        translator.options[model.directions[0]] = model.search_options(model.directions[0])
        return LineTranslator(translator, model, settings, cache)
