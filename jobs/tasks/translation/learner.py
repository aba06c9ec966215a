"""Translation's `Learner`: a model's updates and dev measurements on one phase's sentence pairs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import torch
from torch import Tensor

from lrmt.jobs.decoding.translator import Translator
from lrmt.jobs.models.loading import TrainableModel
from lrmt.jobs.models.packing import pack
from lrmt.jobs.models.search_options import SearchOptions, save_options
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.recipes.phases import Phase
from lrmt.jobs.recipes.schema import Baseline, Recipe
from lrmt.jobs.runtime.memory_planner import TrainingPlan
from lrmt.jobs.runtime.out_of_memory import AdaptiveBatcher
from lrmt.jobs.scoring.history import SAMPLE_CHRF, direction_metric
from lrmt.jobs.scoring.metrics import measure
from lrmt.jobs.tasks.translation.phase_data import PhaseData, Rows
from lrmt.jobs.tasks.translation.search_tuning import tune_search
from lrmt.jobs.tokenizers.examples import Example
from lrmt.jobs.training.accumulation import count_tokens, split_by_tokens
from lrmt.jobs.training.learner import DEV_ROWS_AS_PROBES, SAMPLE_ROWS, DevCheck, OnProgress, UpdateLoss
from lrmt.jobs.training.losses import ChunkedCrossEntropyLoss, SampledSoftmaxLoss
from lrmt.jobs.training.packed_accumulation import PackedGradientAccumulator, label_count, summed_loss


class _DevOutputs(NamedTuple):
    """The outputs for the dev set in one direction."""

    hypotheses: list[str]
    references: list[str]


class DevTranslators(NamedTuple):
    """Both decode with the weights that are being trained."""

    quick: Translator  # It has the beams of a dev check.
    final: Translator  # It has the beams with which the finished model is scored and used.


class TranslationLearner:
    """Implements `Learner`."""

    speed_metric = "tokens_per_second"
    speed_decimals: int | None = None

    def __init__(
        self,
        model: TrainableModel,
        translators: DevTranslators,
        data: PhaseData,
        plan: TrainingPlan,
        recipe: Recipe,
        phase: Phase,
        log: Callable[[str], None],
    ) -> None:
        self.parameters = model.parameters
        self.layer_matrices = model.layer_matrices
        self.sampler = data.sampler
        self.dev_name = data.dev_name
        self.is_pretrained = recipe.baseline is Baseline.BASE_MODEL
        self._model = model
        self._translator, self._final_translator = translators
        self._data = data
        self._first_plan = plan
        self._recipe = recipe
        self._dev_examples = data.dev_examples()
        self._dev_batcher = AdaptiveBatcher(PackedGradientAccumulator.too_large)

        architecture = model.transformer.architecture
        self._dev_loss = ChunkedCrossEntropyLoss(architecture)
        if data.softmax_tokens is None:
            loss = ChunkedCrossEntropyLoss(architecture, phase.label_smoothing)
        else:
            loss = SampledSoftmaxLoss(architecture, data.softmax_tokens, phase.label_smoothing)
        model.transformer.recompute = plan.recompute
        self._accumulator = PackedGradientAccumulator(
            model.transformer, loss, self.parameters, plan.micro_batch_tokens, use_graphs=plan.graphs > 0, log=log
        )

    @property
    def plan(self) -> TrainingPlan:
        return replace(
            self._first_plan,
            micro_batch_tokens=self._accumulator.micro_batch_tokens,
            recompute=self._model.transformer.recompute,
            graphs=self._first_plan.graphs if self._accumulator.uses_graphs else 0,
        )

    def facts(self) -> dict[str, Any]:
        plan = self.plan
        return {
            "quantization": self._recipe.model.quantization,
            "optimizer_bits": plan.optimizer_bits,
            "trainable_parameters": sum(parameter.numel() for parameter in self.parameters),
            "base_parameters": self._model.total_parameters,
            "pairs": sum(examples.pairs for examples in self._data.train),
            "softmax_rows": self._data.workload.softmax_rows,
            "tokens_per_pass": plan.micro_batch_tokens,
            "activation_checkpointing": plan.recompute,
            "cuda_graphs": self._accumulator.uses_graphs,
        }

    def notes(self) -> list[str]:
        too_long = sum(examples.too_long for examples in self._data.train)
        if not too_long:
            return []
        return [f"pairs left out for being over {self._recipe.model.max_tokens} tokens: {too_long:,}."]

    def probe_memory(self) -> None:
        self._accumulator.probe(self._data.longest)

    def compute_gradients(self, step: int, loss_scale: float) -> UpdateLoss:
        examples = self._data.update(step)
        self._model.refresh()
        loss = self._accumulator.compute(examples, loss_scale)
        return UpdateLoss(loss, label_count(examples), count_tokens(examples))

    def measure_dev(self, on_progress: OnProgress) -> DevCheck:
        """Scores are averaged over the phase's directions. Dev's first rows are the probes, if the recipe has none."""
        dev = self._data.own_dev
        if not dev and not any(self._data.probes.values()):
            return DevCheck({}, [])
        self._prepare_to_decode()
        outputs: dict[Direction, _DevOutputs] = {}
        probes = []
        for direction, recipe_probes in self._data.probes.items():
            dev_sources, references = dev.get(direction, Rows([], []))
            sources = recipe_probes + dev_sources
            hypotheses = self._translator.translate(sources, direction, on_progress).sentences if sources else []
            if references:
                outputs[direction] = _DevOutputs(hypotheses[len(recipe_probes) :], references)
            for source, output in zip(recipe_probes or dev_sources[:DEV_ROWS_AS_PROBES], hypotheses, strict=False):
                probes.append({"direction": direction.name, "source": source, "output": output})

        scores = self._scores(outputs, by_direction=len(self._data.directions_so_far) > 1)
        if self._dev_examples:
            scores["dev_loss"] = self._measure_dev_loss(on_progress)
        return DevCheck(scores, probes)

    def measure_baseline(self, on_progress: OnProgress) -> dict[str, float] | None:
        dev = self._data.own_dev
        if self._recipe.baseline is Baseline.COPIED_SOURCE:
            return self._scores({direction: _DevOutputs(*rows) for direction, rows in dev.items()}, by_direction=False)
        earlier_dev = {direction: rows for direction, rows in self._data.dev.items() if direction not in dev}
        if not earlier_dev or not dev:
            return None
        # The base model is a candidate for every direction, and this is the last moment at which it is in memory.
        earlier = {
            direction_metric(each.name): self._chrf(rows, each, on_progress) for each, rows in earlier_dev.items()
        }
        return self.measure_dev(on_progress).scores | earlier

    def score_training_sample(self, on_progress: OnProgress) -> dict[str, float]:
        sample = self._data.first_rows(SAMPLE_ROWS)
        return {SAMPLE_CHRF: fmean(self._chrf(rows, direction, on_progress) for direction, rows in sample.items())}

    def tune_decoding(self, checkpoint: Path, on_progress: OnProgress) -> dict[str, float]:
        self._model.load(checkpoint, same_phase=False)
        self._prepare_to_decode()

        def translate(direction: Direction, options: SearchOptions) -> list[str]:
            self._final_translator.options[direction] = options
            return self._final_translator.translate(self._data.dev[direction].sources, direction, on_progress).sentences

        # The run may come to use this checkpoint for a direction that only an earlier phase trained.
        tuned = {
            direction: tune_search(partial(translate, direction), rows.references, self._recipe.decoding)
            for direction, rows in self._data.dev.items()
        }
        save_options({direction: each.options for direction, each in tuned.items()}, checkpoint.parent)
        return {direction.name: tuned[direction].chrf for direction in self._data.own_dev}

    def score_checkpoint(self, checkpoint: Path, direction: Direction, on_progress: OnProgress) -> float:
        self._model.load(checkpoint, same_phase=False)
        return self._chrf(self._data.dev[direction], direction, on_progress)

    def save(self, folder: Path) -> None:
        self._model.save(folder)

    def load(self, folder: Path, same_phase: bool) -> None:
        self._model.load(folder, same_phase)

    def _prepare_to_decode(self) -> None:
        self._model.refresh()
        self._accumulator.release_memory()

    def _chrf(self, rows: Rows, direction: Direction, on_progress: OnProgress) -> float:
        """Returns the chrF++ of the weights in memory on these rows."""
        self._prepare_to_decode()
        hypotheses = self._translator.translate(rows.sources, direction, on_progress).sentences
        return measure("chrf++", hypotheses, rows.references).value

    def _scores(self, outputs: Mapping[Direction, _DevOutputs], by_direction: bool) -> dict[str, float]:
        """Returns the mean chrF++ and BLEU over the directions and, if asked, each direction's own chrF++."""
        if not outputs:
            return {}
        tokenizer = self._recipe.scoring.tokenizer
        chrf = {direction_metric(each.name): measure("chrf++", *rows).value for each, rows in outputs.items()}
        bleu = [measure("bleu", *rows, tokenizer=tokenizer).value for rows in outputs.values()]
        means = {"dev_chrf++": fmean(chrf.values()), "dev_bleu": fmean(bleu)}
        return means | chrf if by_direction else means

    @torch.no_grad()
    def _measure_dev_loss(self, on_progress: OnProgress) -> float:
        """Returns the loss per label over all directions, with the exact softmax and no label smoothing."""
        transformer = self._model.transformer
        examples = self._dev_examples

        def batch_loss(batch: Sequence[Example]) -> Tensor:
            return summed_loss(transformer, self._dev_loss, pack(batch).to(transformer.device))

        total = torch.zeros((), device=transformer.device)
        for planned_batch in split_by_tokens(examples, self._accumulator.micro_batch_tokens):
            for loss in self._dev_batcher.map(batch_loss, planned_batch):
                total += loss
                on_progress(1.0)
        return float(total) / label_count(examples)
