"""The memory that training and decoding a translator need. This is arithmetic, and imports no torch."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from lrmt.jobs.models.base_model import BaseModel
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.runtime.device import GIB, MIB, Device
from lrmt.jobs.runtime.memory_planner import (
    LEAST_LOSS_CHUNK_TOKENS,
    LOSS_CHUNK_LOGITS,
    MOST_GRAPHS,
    DecodingPlan,
    TrainingPlan,
    element_bytes,
    plan_memory,
    row_tokens,
)

# Beyond these sizes, a micro-batch or a batch to decode takes more memory and no less time.
_MOST_MICRO_BATCH_TOKENS = {"cpu": 1280, "cuda": 1536, "mps": 1536}
_WIDTH_OF_THOSE_SIZES = 1024
_MOST_DECODING_ROOM = {"cpu": GIB, "cuda": 3 * GIB, "mps": 2 * GIB}
_LEAST_DECODING_ROOM = 384 * MIB
_LEAST_SCREENED_VOCABULARY = 16_000  # Below this, screening in int8 saves less than it costs.
_LEAST_INT8_WIDTH = 512  # In a narrower model, quantising each input takes as long as int8 saves.
_NF4_BYTES = 0.516  # A weight takes four bits, and every 64 weights share a scale that is itself quantised.
# These allow for padding in rows, and for what the allocator cannot reuse.
# They are fitted to the peaks that `python -m benchmarks memory` measures.
_SLACK = {"cpu": 1.15, "cuda": 1.2, "mps": 1.3}
_SMALL_POOL_SHARE = 0.85
_CUBLAS_WORKSPACES = 96 * MIB
_GRAPH_BYTES_PER_LAYER = 0.75 * MIB
_LEAST_GRAPHED_TOKENS = 1024  # CUDA graphs do not gain enough to be worth splitting a usual update.


@dataclass(frozen=True)
class Workload:
    """The facts about a phase's corpus that decide how much memory it needs."""

    longest_example: int  # This counts the tokens on both sides.
    longest_update: int  # No update has more tokens than this.
    softmax_rows: int  # The softmax covers this many rows of the output layer.
    trained_rows: int | None  # A full fine-tune may train only this many embedding rows, which are those in use.


def plan_training(
    recipe: Recipe, base: BaseModel, device: Device, workload: Workload, optimizer_bits: int | None = None
) -> TrainingPlan:
    """Returns the best way to train that fits in memory, or raises an InputError.

    `optimizer_bits` fixes the size of the optimizer's state, for a phase whose checkpoints already hold one.
    """
    return plan_memory(_TrainingCosts(recipe, base, device, workload, optimizer_bits), device, recipe.memory.limit)


def plan_decoding(recipe: Recipe, base: BaseModel, device: Device) -> DecodingPlan:
    """Returns the quickest way to decode that fits in memory, or raises an InputError."""
    return plan_memory(_DecodingCosts(recipe, base, device), device, recipe.memory.limit)


def trainable_parameters(recipe: Recipe, base: BaseModel, workload: Workload) -> int:
    """Returns the number of weights that training changes, leaving out biases and norms."""
    shape = base.shape
    if lora := recipe.model.lora:
        return sum(each.count * lora.rank * (each.inputs + each.outputs) for each in base.family.lora_shapes(lora))
    if workload.trained_rows:
        return shape.layer_weights + workload.trained_rows * shape.width
    return shape.layer_weights + shape.embedding_weights


class _MicroBatching(NamedTuple):
    """One way to run a micro-batch."""

    tokens: int
    graphs: bool = False
    recompute: bool = False


class _TrainingCosts:
    """Plans in order of fidelity, and then of speed: precision, the optimizer's bits, and the way of batching."""

    activity = "training"

    def __init__(
        self, recipe: Recipe, base: BaseModel, device: Device, workload: Workload, optimizer_bits: int | None
    ) -> None:
        self._recipe = recipe
        self._base = base
        self._shape = base.shape
        self._device = device
        self._workload = workload
        self._fixed_optimizer_bits = optimizer_bits
        self._is_full_fine_tune = not recipe.model.adapter
        self._lora_shapes = base.family.lora_shapes(recipe.model.lora) if recipe.model.lora else []
        self._trainable_parameters = trainable_parameters(recipe, base, workload)

    @property
    def remedies(self) -> list[str]:
        if self._recipe.model.quantization != "none" or not self._base.is_pretrained:
            return ["use a smaller model"]
        if self._is_full_fine_tune:
            return ["use model.quantization nf4 with a LoRA adapter or a smaller model"]
        return ["use model.quantization nf4 or a smaller model"]

    def plans(self, budget: int) -> Iterator[TrainingPlan]:
        precisions = self._device.precisions(self._recipe.training.precision, self._base.family.overflows_in_fp16)
        graph_bytes = round(MOST_GRAPHS * _GRAPH_BYTES_PER_LAYER * self._shape.layers)
        for precision, optimizer_bits, batching in product(precisions, self._optimizer_bits(), self._batchings()):
            size = element_bytes(precision)
            yield TrainingPlan(
                precision=precision,
                optimizer_bits=optimizer_bits,
                recompute=batching.recompute,
                micro_batch_tokens=batching.tokens,
                resident=self._resident_bytes(size, optimizer_bits),
                working=self._working_bytes(size, batching),
                graphs=graph_bytes if batching.graphs else 0,
            )

    def _optimizer_bits(self) -> list[int]:
        if self._fixed_optimizer_bits:
            return [self._fixed_optimizer_bits]
        # An adapter's state is too small to matter, and there is no 8-bit form of Muon or for MPS.
        uses_muon = any(phase.optimizer == "muon" for phase in self._recipe.phases)
        if not self._is_full_fine_tune or uses_muon or self._device.kind == "mps":
            return [32]
        return [32, 8]

    def _batchings(self) -> list[_MicroBatching]:
        """Returns the ways to run a micro-batch, the quickest first."""
        sizes = self._micro_batch_sizes()
        batchings = []
        # Graphs never go with recomputing, because that restores the random state, which a capture does not allow.
        if self._device.kind == "cuda":
            least = min(sizes[0], _LEAST_GRAPHED_TOKENS)
            batchings += [_MicroBatching(tokens, graphs=True) for tokens in sizes if tokens >= least]
        batchings += [_MicroBatching(tokens) for tokens in sizes]
        batchings += [_MicroBatching(tokens, recompute=True) for tokens in sizes]
        return batchings

    def _micro_batch_sizes(self) -> list[int]:
        """Returns sizes in tokens, falling by an eighth at a time from the largest useful one to a single example."""
        most = _MOST_MICRO_BATCH_TOKENS[self._device.kind]
        if not self._base.is_pretrained:
            # A new model is usually narrow, and then needs more tokens to keep the device busy.
            most *= max(1, _WIDTH_OF_THOSE_SIZES // self._shape.width)
        least = self._workload.longest_example
        sizes = [max(least, min(self._workload.longest_update, most))]
        while sizes[-1] > least:
            sizes.append(max(least, sizes[-1] * 7 // 8))
        return sizes

    # In the methods below, `size` is the bytes of one number in the plan's precision.

    def _resident_bytes(self, size: int, optimizer_bits: int) -> int:
        """Returns the bytes that are held for the whole phase."""
        shape = self._shape
        frozen = 0.0
        if not self._is_full_fine_tune or self._workload.trained_rows:
            frozen += shape.embedding_weights * size
        if not self._is_full_fine_tune:
            frozen += shape.layer_weights * (_NF4_BYTES if self._recipe.model.quantization == "nf4" else size)
        # A trained weight and its gradient are in fp32, and Adam keeps two moments for it.
        trained = self._trainable_parameters * (4 + 4 + 2 * optimizer_bits / 8)
        workspaces = _CUBLAS_WORKSPACES if self._device.kind == "cuda" else 0
        return round(frozen + trained + workspaces)

    def _working_bytes(self, size: int, batching: _MicroBatching) -> int:
        """Returns the bytes of one micro-batch: what the backward pass keeps, and the largest temporary tensors."""
        shape = self._shape
        per_position = self._activation_bytes(size)
        if batching.recompute:
            # Only each layer's input is kept, beside the activations and gradients of the layer being recomputed.
            per_position = shape.layers * size * shape.width + 2 * per_position // shape.layers

        # Half of the tokens are taken to be on each side, so a position is one source token and one target token.
        positions = _SLACK[self._device.kind] * batching.tokens / 2
        small_pool_positions = MIB / (size * shape.width)
        if batching.graphs and batching.tokens / 2 > small_pool_positions:
            # torch keeps tensors under 1 MiB in a pool of their own, so light graphs cannot reuse heavy ones' memory.
            positions += _SMALL_POOL_SHARE * small_pool_positions

        weight_copies = 2 * size * shape.width * shape.feed_forward
        return round(per_position * positions + self._loss_bytes(size, batching.tokens) + weight_copies)

    def _activation_bytes(self, size: int) -> int:
        """Returns the bytes that all layers keep of one position for the backward pass."""
        shape = self._shape
        dropout_mask = shape.width  # A mask takes one byte an element.
        # A trained projection also keeps its input, which a frozen one does not need.
        trained_input = size * shape.width if self._is_full_fine_tune else 0

        attention = size * (shape.width + 4 * shape.attention_width) + dropout_mask + trained_input
        if self._device.kind == "cpu":
            # Plain attention keeps its weights before and after dropout, and their mask.
            attention += (2 * size + 1) * shape.heads * row_tokens(shape.width)
            if not self._is_full_fine_tune:
                attention -= size * shape.attention_width  # Unlike the fused kernel, it does not keep its output.

        inner_copies = 3 if shape.gated else 1
        feed_forward = size * (shape.width + inner_copies * shape.feed_forward) + dropout_mask + trained_input
        if shape.drops_activations:
            feed_forward += shape.feed_forward
            if self._is_full_fine_tune:
                feed_forward += size * shape.feed_forward

        # LoRA keeps each adapted layer's input after dropout, and the mask.
        lora = sum(each.count * each.inputs * (size + 1) for each in self._lora_shapes)
        return shape.attention_blocks * attention + shape.layers * feed_forward + lora

    def _loss_bytes(self, size: int, tokens: int) -> int:
        """Returns the bytes of one chunk of logits, and of the copies that the loss makes of the output layer."""
        rows = self._workload.softmax_rows
        chunk_tokens = min(tokens // 2, max(LEAST_LOSS_CHUNK_TOKENS, LOSS_CHUNK_LOGITS // rows))
        logits = chunk_tokens * rows * (4 + 2 * size)
        output_weights = rows * self._shape.width
        if self._is_full_fine_tune:
            # There is a copy and its gradient, and also an fp32 gradient if the whole table is trained.
            return logits + output_weights * (2 * size if self._workload.trained_rows else 2 * size + 4)
        if rows < self._shape.vocabulary:
            return logits + output_weights * size  # The sampled rows are gathered into a copy.
        return logits


class _DecodingCosts:
    """Plans in order of precision, and then of speed."""

    activity = "scoring"
    remedies = ("use a smaller model",)

    def __init__(self, recipe: Recipe, base: BaseModel, device: Device) -> None:
        self._shape = base.shape
        self._kind = device.kind
        self._precisions = device.precisions(recipe.training.precision, base.family.overflows_in_fp16)
        self._may_screen = (
            recipe.decoding.softmax == "screened"
            and self._shape.vocabulary >= _LEAST_SCREENED_VOCABULARY
            and device.fast_int8
        )
        self._int8 = (
            recipe.decoding.quantization == "int8" and self._shape.width >= _LEAST_INT8_WIDTH and device.fast_int8
        )

    def plans(self, budget: int) -> Iterator[DecodingPlan]:
        for precision in self._precisions:
            if self._may_screen:
                yield self._plan(budget, precision, screened=True)
            yield self._plan(budget, precision)
            if self._kind == "cuda":
                yield self._plan(budget, precision, staged=True)

    def _plan(self, budget: int, precision: str, staged: bool = False, screened: bool = False) -> DecodingPlan:
        shape = self._shape
        layer_weights = max(shape.encoder_weights, shape.decoder_weights) if staged else shape.layer_weights
        size = element_bytes(precision)
        resident = layer_weights * (1 if self._int8 else size) + shape.embedding_weights * size
        if screened:
            resident += shape.vocabulary * shape.width
        room = max(_LEAST_DECODING_ROOM, min(budget - resident, _MOST_DECODING_ROOM[self._kind]))
        return DecodingPlan(precision, staged, screened, self._int8, resident, room)
