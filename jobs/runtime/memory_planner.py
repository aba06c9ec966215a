"""Choosing how to train and decode within a memory budget. Arithmetic only: it also serves `--dry-run`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.models.base_model import BaseModel
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.runtime.device import GIB, MIB, Device, gibibytes
from lrmt.jobs.runtime.model_shape import ModelShape

ROW_TOKENS = 144  # wider rows pack more evenly, but attention costs their width for every token
_NARROW_ROW_TOKENS = 64
LOSS_CHUNK_LOGITS = 1 << 23
LEAST_LOSS_CHUNK_TOKENS = 64  # fewer would spend a chunk's time reading the weights
MOST_GRAPHS = 16
SEARCH_SLICE_LOGITS = {"cpu": 1 << 22, "cuda": 1 << 25, "mps": 1 << 24}

# Beyond these sizes a pass, or a batch to decode, takes more memory and no less time.
_MOST_TOKENS_PER_PASS = {"cpu": 1280, "cuda": 1536, "mps": 1536}
_MOST_DECODING_ROOM = {"cpu": GIB, "cuda": 3 * GIB, "mps": 2 * GIB}
_LEAST_DECODING_ROOM = 384 * MIB
_LEAST_SCREENED_VOCABULARY = 16_000  # below it, screening saves less than it costs
_NF4_BYTES = 0.516  # four bits, and a doubly quantised scale for every 64 weights
# Padding in rows, and what the allocator cannot reuse. Fitted to the peaks in docs/performance.md.
_SLACK = {"cpu": 1.15, "cuda": 1.2, "mps": 1.3}
_SMALL_POOL_SHARE = 0.85
_CUBLAS_WORKSPACES = 96 * MIB
_GRAPH_BYTES_PER_LAYER = 0.75 * MIB
_LEAST_GRAPHED_TOKENS = 1024  # graphs are not worth splitting a usual update for


@dataclass(frozen=True)
class Workload:
    """What a phase's corpus asks of memory."""

    longest_example: int  # tokens on both sides
    longest_update: int
    softmax_rows: int
    trained_rows: int | None  # embedding rows, when a full fine-tune trains only those in use


@dataclass(frozen=True)
class TrainingPlan:
    precision: str
    optimizer_bits: int
    recompute: bool  # activation checkpointing
    tokens_per_pass: int
    resident: int  # bytes of weights, gradients and optimizer state
    working: int  # bytes for one pass; dev checks decode in the same room
    graphs: int  # bytes that the driver takes for CUDA graphs; 0 when there is no room for them

    @property
    def needed(self) -> int:
        return self.resident + self.working + self.graphs


@dataclass(frozen=True)
class DecodingPlan:
    precision: str
    staged: bool  # the encoder and the decoder take turns on the card
    screened: bool  # the output layer has an int8 copy
    resident: int
    room: int  # bytes for one batch


def row_tokens(width: int) -> int:
    """In a narrow model, attention over a wide row would cost as much as the layers around it."""
    return ROW_TOKENS if width >= 512 else _NARROW_ROW_TOKENS


def element_bytes(precision: str) -> int:
    return 4 if precision == "fp32" else 2


class MemoryPlanner:
    def __init__(self, recipe: Recipe, base: BaseModel, device: Device) -> None:
        self._model = recipe.model
        self._shape = shape = ModelShape.of(base.config)
        self._kind = device.kind
        self._uses_muon = any(phase.optimizer == "muon" for phase in recipe.phases)  # which has no 8-bit form
        self._overhead = device.overhead
        self._budget = device.budget(recipe.memory.limit)
        self._precisions = device.precisions(recipe.training.precision, base.family.overflows_in_fp16)
        wanted = recipe.decoding.softmax == "screened" and shape.vocabulary >= _LEAST_SCREENED_VOCABULARY
        self._may_screen = wanted and device.fast_int8
        adapter = recipe.model.lora
        self._adapted = [shape.linear_layers(name) for name in base.family.lora_targets(adapter)] if adapter else []

    def training(self, work: Workload, optimizer_bits: int | None = None) -> TrainingPlan:
        """The first plan that fits, in order of fidelity and then speed."""
        choices = (32,) if self._model.adapter or self._kind == "mps" or self._uses_muon else (32, 8)
        plans = list(self._training_plans(work, (optimizer_bits,) if optimizer_bits else choices))
        for plan in plans:
            if plan.needed <= self._budget:
                return plan
        remedies = ["a smaller model"]
        if self._model.quantization == "none" and not self._model.scratch:
            remedies.insert(0, "model.quantization nf4" + ("" if self._model.adapter else " with a LoRA adapter"))
        raise self._refusal("training", min(plan.needed for plan in plans), remedies)

    def decoding(self) -> DecodingPlan:
        shape = self._shape
        # (staged, screened)
        ways = [(False, True)] * self._may_screen + [(False, False)] + [(True, False)] * (self._kind == "cuda")
        for precision, (staged, screened) in product(self._precisions, ways):
            layers = max(shape.encoder_weights, shape.decoder_weights) if staged else shape.layer_weights
            resident = (layers + shape.embedding_weights) * element_bytes(precision)
            resident += screened * shape.vocabulary * shape.width
            room = min(self._budget - resident, _MOST_DECODING_ROOM[self._kind])
            if room >= _LEAST_DECODING_ROOM:
                return DecodingPlan(precision, staged, screened, resident, room)
        raise self._refusal("scoring with unquantised weights", resident + _LEAST_DECODING_ROOM, ["a smaller model"])

    def trainable_parameters(self, work: Workload) -> int:
        if adapter := self._model.lora:
            return sum(count * adapter.rank * (inputs + outputs) for count, inputs, outputs in self._adapted)
        rows = work.trained_rows
        return self._shape.layer_weights + (rows * self._shape.width if rows else self._shape.embedding_weights)

    def _training_plans(self, work: Workload, bits: Sequence[int]) -> Iterator[TrainingPlan]:
        narrowness = max(1, 1024 // self._shape.width) if self._model.scratch else 1  # those sizes suit a width of 1024
        most = _MOST_TOKENS_PER_PASS[self._kind] * narrowness
        sizes = [max(work.longest_example, min(work.longest_update, most))]
        while sizes[-1] > work.longest_example:
            sizes.append(max(work.longest_example, sizes[-1] * 7 // 8))
        # (graphs, recompute, tokens). Recomputing restores the random state, which a graph's capture does not allow.
        ways = [(False, recompute, tokens) for recompute in (False, True) for tokens in sizes]
        if self._kind == "cuda":
            ways[:0] = [(True, False, tokens) for tokens in sizes if tokens >= min(sizes[0], _LEAST_GRAPHED_TOKENS)]
        graph_bytes = round(MOST_GRAPHS * _GRAPH_BYTES_PER_LAYER * self._shape.layers)
        for precision, optimizer_bits, (graphs, recompute, tokens) in product(self._precisions, bits, ways):
            size = element_bytes(precision)
            resident = self._resident(work, size, optimizer_bits)
            working = self._working(work, size, graphs, recompute, tokens)
            yield TrainingPlan(precision, optimizer_bits, recompute, tokens, resident, working, graphs * graph_bytes)

    def _resident(self, work: Workload, size: int, optimizer_bits: int) -> int:
        shape = self._shape
        frozen = shape.embedding_weights * size if self._model.adapter or work.trained_rows else 0.0
        if self._model.adapter:
            frozen += shape.layer_weights * (_NF4_BYTES if self._model.quantization == "nf4" else size)
        # fp32 weights and gradients, and Adam's two moments.
        trained = self.trainable_parameters(work) * (8 + optimizer_bits / 4)
        return round(frozen + trained + _CUBLAS_WORKSPACES * (self._kind == "cuda"))

    def _working(self, work: Workload, size: int, graphs: bool, recompute: bool, tokens: int) -> int:
        """What the backward pass keeps, with half of the tokens on each side, and the largest temporaries."""
        shape, full = self._shape, not self._model.adapter
        width, inner = shape.width, shape.attention_width
        attention = size * (width + 4 * inner) + width + full * size * width
        if self._kind == "cpu":
            attention += (2 * size + 1) * shape.heads * row_tokens(width) - size * inner * (not full)
        feed_forward = size * (width + shape.feed_forward * (1 + 2 * shape.gated)) + width + full * size * width
        feed_forward += shape.drops_activations * shape.feed_forward * (1 + full * size)
        adapters = sum(count * inputs * (size + 1) for count, inputs, _ in self._adapted)
        kept = shape.attention_blocks * attention + shape.layers * feed_forward + adapters
        if recompute:
            kept = shape.layers * size * width + 2 * kept // shape.layers
        chunk = min(tokens // 2, max(LEAST_LOSS_CHUNK_TOKENS, LOSS_CHUNK_LOGITS // work.softmax_rows))
        loss = chunk * work.softmax_rows * (4 + 2 * size)
        if work.softmax_rows < shape.vocabulary or full:
            loss += work.softmax_rows * width * (size + full * (size if work.trained_rows else 4 + size))
        slots = _SLACK[self._kind] * tokens / 2
        if graphs and tokens / 2 > (small := MIB / (size * width)):
            slots += (
                _SMALL_POOL_SHARE * small
            )  # torch pools tensors under 1 MiB apart, so light passes add to heavy ones
        return round(kept * slots + loss + 2 * size * width * shape.feed_forward)

    def _refusal(self, what: str, needed: int, remedies: Sequence[str]) -> InputError:
        return InputError(
            f"{what} needs at least {gibibytes(needed + self._overhead)} of memory, and "
            f"{gibibytes(self._budget + self._overhead)} may be used. Free the device, raise memory.limit, "
            f"or use {' or '.join(remedies)}."
        )
