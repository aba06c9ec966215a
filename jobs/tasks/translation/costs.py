"""Counting what a translation run would need. It prepares and tokenizes the text, but loads no weights."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from lrmt.jobs.core import disk
from lrmt.jobs.data.generated import stand_in_pairs
from lrmt.jobs.data.prepared import Part, PreparedCorpus, open_prepared
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.data.run_data import runs_folder
from lrmt.jobs.data.store import prepare_corpora
from lrmt.jobs.data.text_splitter import write_text_split
from lrmt.jobs.data.validation import require_training_rows
from lrmt.jobs.models.base_model import BaseModel, find_base_model
from lrmt.jobs.models.families import MAX_SOURCE_TOKENS
from lrmt.jobs.models.scratch import outline_model
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.recipes.models import RUN_PREFIX, Model
from lrmt.jobs.recipes.phases import Phase
from lrmt.jobs.recipes.schema import Baseline, Recipe
from lrmt.jobs.runtime.decoding_size import DecodingSize
from lrmt.jobs.runtime.device import MIB, Device
from lrmt.jobs.runtime.memory_planner import TrainingPlan, element_bytes
from lrmt.jobs.tasks.costs import KEPT_CHECKPOINTS, MOVE_HOME, EvaluationCost, Operations, PhaseCost, RunCost
from lrmt.jobs.tasks.translation.memory import plan_decoding, plan_training, trainable_parameters
from lrmt.jobs.tasks.translation.phase_data import PhaseData
from lrmt.jobs.tokenizers.examples import Examples

# PEFT, bitsandbytes and the optimizers take this much memory, and scoring does not import them.
_TRAINING_LIBRARY_BYTES = 170 * MIB
_SENTENCES_FOR_A_PEAK = 10_000  # So many fill the largest batch that a longer text would make.
_USUAL_REWARDS_TRIED = 5  # A model from scratch usually stops too soon, and a pretrained one seldom does.


def estimate_cost(recipe: Recipe, fetcher: Fetcher, device: Device) -> RunCost:
    """Raises InputError for a run that has no training rows, or that the device's memory cannot hold."""
    prepared = prepare_corpora(recipe, fetcher, write_text_split)
    corpora = open_prepared(prepared)
    require_training_rows(recipe, corpora)
    split_bytes = disk.size_of(prepared)
    with tempfile.TemporaryDirectory() as folder:
        base = outline_model(recipe, corpora, Path(folder))
        counter = _CostCounter(recipe, base, corpora, device)
        return RunCost(
            phases=[counter.phase(phase) for phase in recipe.phases_to_train],
            evaluation=counter.evaluation(),
            # The cleaned text is in the cache by now, and the run will keep a copy of its split.
            data_bytes=2 * split_bytes,
            data_needs=[disk.Need("its corpora", runs_folder(fetcher.cache), split_bytes, MOVE_HOME)],
            download_bytes=base.download_bytes,
        )


class _CostCounter:
    """A token that passes through a weight costs two operations: a multiplication and an addition."""

    def __init__(self, recipe: Recipe, base: BaseModel, corpora: Mapping[str, PreparedCorpus], device: Device) -> None:
        self._recipe = recipe
        self._base = base
        self._corpora = corpora
        self._device = device
        self._tokenizer = base.open_tokenizer(recipe.model.new_languages)

    def phase(self, phase: Phase) -> PhaseCost:
        data = PhaseData(self._recipe, phase, self._corpora, self._tokenizer, self._base)
        plan = plan_training(self._recipe, self._base, self._device, data.workload)
        dev_lengths = np.array([[(len(each.source), len(each.target) - 1) for each in data.dev_examples()]], np.int64)
        dev_lengths = dev_lengths.reshape(1, -1, 2)
        decoding = self._recipe.decoding
        # Dev is also checked once before the first update, and at the end it is decoded as a test set would be.
        dev_checks = data.sampler.checks + 1
        final_decodings = 1 if self._base.is_pretrained or decoding.length_reward != "auto" else _USUAL_REWARDS_TRIED
        operations = Operations(
            batched=self._training_operations(data, plan),
            stepwise=dev_checks * self._search_operations(dev_lengths, decoding.dev_beams)
            + final_decodings * self._search_operations(dev_lengths, decoding.beams),
        )
        checkpoint_bytes = self._checkpoint_bytes(phase, data, plan)
        generation = self._generation(phase) if self._recipe.to_generate(phase) else None
        return PhaseCost(phase.name, data.sampler.steps, plan, operations, checkpoint_bytes, generation=generation)

    def evaluation(self) -> EvaluationCost:
        recipe = self._recipe
        lengths = [
            self._lengths(name, corpus.parts["test"], recipe.languages_of(name).among(recipe.trained_directions))
            for name, corpus in self._corpora.items()
            if "test" in corpus.parts
        ]
        models = len(recipe.phases)
        if recipe.baseline is Baseline.BASE_MODEL:
            models += 1
        return self._decoding_cost(lengths, models)

    def _generation(self, phase: Phase) -> EvaluationCost:
        """The corpora are translated one after another, so their times add up and the largest peak counts."""
        costs = []
        for name, direction in self._recipe.to_generate(phase).items():
            counter = self._counter_for_translator(name)
            lengths = counter._lengths(name, self._corpora[name].parts["train"], [direction])
            costs.append(counter._decoding_cost([lengths], models=1))
        operations = Operations(stepwise=sum(cost.operations.stepwise for cost in costs))
        return replace(max(costs, key=lambda cost: cost.tensor_bytes), operations=operations)

    def _counter_for_translator(self, corpus: str) -> "_CostCounter":
        """Another run's model may be far larger than this one's, as a teacher is."""
        translator = self._recipe.corpora[corpus].translator
        if not translator:
            return self
        model = translator.model
        if not translator.is_base_model:
            model = Model(base=RUN_PREFIX + translator.run, parent=translator)
        base = find_base_model(model, with_weights=False)
        return _CostCounter(self._recipe.with_model_of(translator), base, self._corpora, self._device)

    def _decoding_cost(self, by_corpus: Sequence[NDArray[np.int64]], models: int) -> EvaluationCost:
        """`by_corpus` holds the `_lengths` of each set of rows, which so many models translate."""
        decoding = self._recipe.decoding
        plan = plan_decoding(self._recipe, self._base, self._device)
        size = DecodingSize(
            self._base.shape, self._device.kind, plan.precision, plan.room, decoding.beams, decoding.max_tokens
        )
        operations = sum(self._search_operations(lengths, decoding.beams) for lengths in by_corpus)
        peaks = [size.peak(each[:_SENTENCES_FOR_A_PEAK, 0].tolist()) for lengths in by_corpus for each in lengths]
        return EvaluationCost(
            plan.precision,
            Operations(stepwise=models * operations),
            plan.resident + max(peaks, default=0),
            _TRAINING_LIBRARY_BYTES,
        )

    def _training_operations(self, data: PhaseData, plan: TrainingPlan) -> float:
        shape = self._base.shape
        # Its shape is [corpora, 2]: the source tokens and the labels of an average example.
        mean_lengths = [examples.lengths().mean((0, 1)) for examples in data.train]
        source_tokens, labels = np.dot(data.sampler.examples_per_update, mean_lengths) * data.sampler.steps
        growth = data.growth_by_augmenting()
        source_tokens, labels = growth * source_tokens, growth * labels
        weights_per_label = shape.decoder_weights + data.workload.softmax_rows * shape.width
        # The forward pass and the gradient of its inputs are always needed, and each costs about the same.
        passes = 2
        if plan.recompute:
            passes += 1
        if not self._recipe.model.adapter:
            passes += 1  # A full fine-tune needs the gradient of the weights as well.
        return float(2 * passes * (source_tokens * shape.encoder_weights + labels * weights_per_label))

    def _search_operations(self, lengths: NDArray[np.int64], beams: int) -> int:
        """An output is taken to be as long as its reference."""
        shape = self._base.shape
        source_tokens, labels = lengths.sum((0, 1)).tolist()
        weights_per_label = beams * (shape.decoder_weights + shape.vocabulary * shape.width)
        return int(2 * (source_tokens * shape.encoder_weights + labels * weights_per_label))

    def _checkpoint_bytes(self, phase: Phase, data: PhaseData, plan: TrainingPlan) -> int:
        """Returns the size of all the checkpoints that the phase holds at one time."""
        # Each trained weight is stored in fp32, with the optimizer's two moments.
        bytes_per_weight = 4 + 2 * plan.optimizer_bits // 8
        one_checkpoint = trainable_parameters(self._recipe, self._base, data.workload) * bytes_per_weight
        if data.workload.trained_rows:
            one_checkpoint += self._base.shape.embedding_weights * element_bytes(plan.precision)
        written = data.sampler.checks
        if phase.average > 1:
            written += 1
        return one_checkpoint * min(written, KEPT_CHECKPOINTS + phase.average - 1)

    def _lengths(self, corpus: str, part: Part, directions: Sequence[Direction]) -> NDArray[np.int64]:
        """Returns [directions, pairs, 2]: the source tokens and the labels of each example."""
        languages = self._recipe.languages_of(corpus)
        pairs = stand_in_pairs(part, self._recipe.corpora[corpus])
        return Examples(pairs, languages, self._tokenizer, directions, MAX_SOURCE_TOKENS).lengths()
