"""What the training loop needs from a translation model: updates, dev measurements, saving and loading."""

from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean

import torch

from lrmt.jobs.corpus.reading import Pair
from lrmt.jobs.recipes.schema import Phase, Recipe
from lrmt.jobs.scoring.metrics import measure
from lrmt.jobs.training.batching import ExampleOrder
from lrmt.jobs.training.loop import UpdateLoss
from lrmt.jobs.translation.codec import Codec
from lrmt.jobs.translation.examples import Examples, oriented
from lrmt.jobs.translation.gradients import Gradients, label_count, summed_loss
from lrmt.jobs.translation.loading import TrainableModel
from lrmt.jobs.translation.output_loss import ExactLoss, SampledLoss, sampling_pays
from lrmt.jobs.translation.packing import pack, split_by_tokens
from lrmt.jobs.translation.translator import MAX_SOURCE_TOKENS, Translator


class TranslationLearner:
    selection_metric = "dev_chrf++"

    def __init__(
        self, recipe: Recipe, phase: Phase, model: TrainableModel, codec: Codec, train: Examples, dev: Sequence[Pair]
    ) -> None:
        self.parameters = model.parameters
        self.order = ExampleOrder(train.pairs, train.directions, phase, recipe.seed)
        self._model = model
        self._codec = codec
        self._train = train
        self._directions = recipe.directions(phase)
        self._dev = dev
        self._dev_examples = Examples(dev, codec, self._directions, MAX_SOURCE_TOKENS)
        self._translator = Translator(model.transformer, codec, recipe.decoding.dev_beams, recipe.decoding.max_tokens)
        architecture = model.transformer.architecture
        self.loss = self._exact_loss = ExactLoss(architecture)
        used = train.target_vocabulary()
        if recipe.training.softmax == "sampled" and sampling_pays(len(used), self._exact_loss.rows):
            self.loss = SampledLoss(architecture, used)
        self._gradients = Gradients(model.transformer, self.loss, self.parameters)

    def compute_gradients(self, step: int, loss_scale: float) -> UpdateLoss:
        examples = [self._train.get(pair, direction) for pair, direction in self.order.update(step)]
        loss = self._gradients.compute(examples, loss_scale)
        return UpdateLoss(loss, label_count(examples), sum(example.tokens for example in examples))

    def measure_dev(self, on_progress: Callable[[float], None]) -> dict[str, float]:
        """Scores averaged over the phase's directions; empty if there are no dev rows."""
        if not self._dev:
            return {}
        outputs = []
        for direction in self._directions:
            sources, references = oriented(self._dev, direction)
            outputs.append((self._translator.translate(sources, direction, on_progress).sentences, references))
        scores = {f"dev_{name}": fmean(measure(name, *each).value for each in outputs) for name in ("chrf++", "bleu")}
        return scores | ({"dev_loss": self._dev_loss()} if self._dev_examples.pairs else {})

    def save(self, folder: Path) -> None:
        self._model.save(folder)

    def load(self, folder: Path) -> None:
        self._model.load(folder)

    @torch.no_grad()
    def _dev_loss(self) -> float:
        dev, device = self._dev_examples, self.parameters[0].device
        examples = [dev.get(pair, direction) for direction in range(dev.directions) for pair in range(dev.pairs)]
        batches = (pack(part).to(device) for part in split_by_tokens(examples, self._gradients.tokens_per_pass))
        total = sum(summed_loss(self._model.transformer, self._exact_loss, batch) for batch in batches)
        return float(total) / label_count(examples)
