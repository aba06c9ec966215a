"""What the training loop needs from a translation model: updates, dev measurements, saving and loading."""

from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from lrmt.jobs.data.readers.reading import Pair
from lrmt.jobs.decoding.translator import Translator
from lrmt.jobs.models.families import MAX_SOURCE_TOKENS
from lrmt.jobs.models.loading import TrainableModel
from lrmt.jobs.models.packing import pack
from lrmt.jobs.recipes.phases import Phase
from lrmt.jobs.recipes.schema import Direction, Recipe
from lrmt.jobs.runtime.hardware import is_out_of_memory
from lrmt.jobs.runtime.memory_planner import TrainingPlan
from lrmt.jobs.scoring.history import SAMPLE_CHRF, direction_metric
from lrmt.jobs.scoring.metrics import measure
from lrmt.jobs.tasks.translation.phase_data import PhaseData
from lrmt.jobs.tokenizers.examples import Examples, oriented
from lrmt.jobs.training.accumulation import split_by_tokens
from lrmt.jobs.training.loop import DEV_ROWS_AS_PROBES, SAMPLE_ROWS, DevCheck, UpdateLoss
from lrmt.jobs.training.losses import ExactLoss, SampledLoss
from lrmt.jobs.training.packed_accumulation import PackedGradientAccumulator, label_count, summed_loss


class TranslationLearner:
    speed = "tokens_per_second"

    def __init__(
        self,
        model: TrainableModel,
        translator: Translator,
        data: PhaseData,
        plan: TrainingPlan,
        recipe: Recipe,
        phase: Phase,
        log: Callable[[str], None],
    ) -> None:
        self.parameters = model.parameters
        self.layer_matrices = model.layer_matrices
        self.order, self.dev_name = data.order, data.dev_name
        self.optimizer_bits = plan.optimizer_bits
        self.is_pretrained = not recipe.model.scratch
        self._model = model
        self._translator = translator
        self._data = data
        self._recipe = recipe
        self._directions_so_far = recipe.directions(*recipe.phases[: recipe.phases.index(phase) + 1])
        self._dev_examples = Examples(data.dev, translator.codec, data.directions, MAX_SOURCE_TOKENS)
        architecture = model.transformer.architecture
        self._exact_loss = ExactLoss(architecture)
        loss = ExactLoss(architecture, phase.label_smoothing)
        if data.softmax_tokens is not None:
            loss = SampledLoss(architecture, data.softmax_tokens, phase.label_smoothing)
        model.transformer.recompute = plan.recompute
        self.gradients = PackedGradientAccumulator(
            model.transformer, loss, self.parameters, plan.tokens_per_pass, plan.graphs > 0, log
        )

    def facts(self) -> dict[str, Any]:
        return {
            "quantization": self._recipe.model.quantization,
            "optimizer_bits": self.optimizer_bits,
            "trainable_parameters": sum(parameter.numel() for parameter in self.parameters),
            "base_parameters": self._model.total_parameters,
            "pairs": sum(examples.pairs for examples in self._data.train),
            "softmax_rows": self._data.workload.softmax_rows,
            "tokens_per_pass": self.gradients.tokens_per_pass,
            "activation_checkpointing": self._model.transformer.recompute,
            "cuda_graphs": self.gradients.uses_graphs,
        }

    def notes(self) -> list[str]:
        too_long, limit = sum(examples.too_long for examples in self._data.train), self._recipe.model.max_tokens
        return [f"pairs left out for being over {limit} tokens: {too_long:,}."] if too_long else []

    def probe_memory(self) -> None:
        self.gradients.probe(self._data.longest)

    def compute_gradients(self, step: int, loss_scale: float) -> UpdateLoss:
        examples = self._data.update(step)
        self._model.refresh()
        loss = self.gradients.compute(examples, loss_scale)
        return UpdateLoss(loss, label_count(examples), sum(example.tokens for example in examples))

    def measure_dev(self, on_progress: Callable[[float], None]) -> DevCheck:
        """Scores are averaged over the phase's directions. Failing the recipe's own probes, dev's first rows serve."""
        if not self._data.dev and not any(self._data.probes.values()):
            return DevCheck({}, [])
        self._model.refresh()
        self.gradients.release_memory()
        outputs, probes = [], []
        for direction, own in self._data.probes.items():
            sources, references = oriented(self._data.dev, direction)
            sources = own + sources
            written = self._translator.translate(sources, direction, on_progress).sentences if sources else []
            outputs.append((written[len(own) :], references))
            shown = zip(own or sources[:DEV_ROWS_AS_PROBES], written, strict=False)
            probes += [{"direction": direction.name, "source": source, "output": output} for source, output in shown]
        scores = self._scores(outputs)
        if self._data.dev and len(self._directions_so_far) > 1:
            for direction, (written, references) in zip(self._data.directions, outputs, strict=True):
                scores[direction_metric(direction.name)] = measure("chrf++", written, references).value
        if self._dev_examples.pairs:
            scores["dev_loss"] = self._dev_loss(self.gradients.tokens_per_pass, on_progress)
        return DevCheck(scores, probes)

    def measure_baseline(self, on_progress: Callable[[float], None]) -> dict[str, float] | None:
        if self._recipe.model.scratch:
            # Random weights write noise, which anything beats. Copying the source is what a user has without a model.
            return self._scores([oriented(self._data.dev, direction) for direction in self._data.directions])
        resting = [each for each in self._directions_so_far if each not in self._data.directions]
        if not resting or not self._data.dev:
            return None
        # The base model is a candidate for every direction, and this is the last moment at which it is in memory.
        others = {direction_metric(each.name): self._chrf(self._data.dev, each, on_progress) for each in resting}
        return self.measure_dev(on_progress).scores | others

    def dev_chrf(self, checkpoint: Path, direction: Direction, on_progress: Callable[[float], None]) -> float:
        """Returns a checkpoint's chrF++ on this phase's dev rows. Its weights replace those in memory."""
        self._model.load(checkpoint, same_phase=False)
        return self._chrf(self._data.dev, direction, on_progress)

    def score_training_sample(self, on_progress: Callable[[float], None]) -> dict[str, float]:
        pairs = self._data.first_pairs(SAMPLE_ROWS)
        return {SAMPLE_CHRF: fmean(self._chrf(pairs, direction, on_progress) for direction in self._data.directions)}

    def save(self, folder: Path) -> None:
        self._model.save(folder)

    def load(self, folder: Path, same_phase: bool) -> None:
        self._model.load(folder, same_phase)

    def _chrf(self, pairs: Sequence[Pair], direction: Direction, on_progress: Callable[[float], None]) -> float:
        self._model.refresh()
        self.gradients.release_memory()
        sources, references = oriented(pairs, direction)
        written = self._translator.translate(sources, direction, on_progress).sentences
        return measure("chrf++", written, references).value

    def _scores(self, outputs: Sequence[tuple[list[str], list[str]]]) -> dict[str, float]:
        """From (outputs, references) in each direction."""
        tokenizer, names = self._recipe.scoring.tokenizer, ("chrf++", "bleu") if self._data.dev else ()
        return {
            f"dev_{name}": fmean(measure(name, *each, tokenizer=tokenizer).value for each in outputs) for name in names
        }

    @torch.no_grad()
    def _dev_loss(self, tokens_per_pass: int, on_progress: Callable[[float], None]) -> float:
        dev, transformer = self._dev_examples, self._model.transformer
        examples = [dev.get(pair, direction) for direction in range(dev.directions) for pair in range(dev.pairs)]
        try:
            total = torch.zeros((), device=transformer.device)
            for part in split_by_tokens(examples, tokens_per_pass):
                total += summed_loss(transformer, self._exact_loss, pack(part).to(transformer.device))
                on_progress(1.0)
            return float(total) / label_count(examples)
        except RuntimeError as error:
            if tokens_per_pass == 1 or not is_out_of_memory(error):
                raise
        return self._dev_loss(1, on_progress)
