"""Choosing how to train or decode within a memory budget.

Each task has cost models, which list the ways of doing its work and the bytes that each way needs. `plan_memory`
takes the first that fits. All of this is arithmetic and imports no torch, so that it also serves `--dry-run`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.runtime.device import Device, gibibytes

# The code that allocates memory and the cost models that forecast it must agree on these sizes.
ROW_TOKENS = 144  # Wider rows of sentences pack more evenly, but attention costs a row's width for every token.
_NARROW_ROW_TOKENS = 64
LOSS_CHUNK_LOGITS = 1 << 23  # The loss holds this many logits at a time.
LEAST_LOSS_CHUNK_TOKENS = 64  # With fewer, a chunk would spend its time on reading the output layer's weights.
MOST_GRAPHS = 16  # No more CUDA graphs than this exist at once.
SEARCH_SLICE_LOGITS = {"cpu": 1 << 22, "cuda": 1 << 25, "mps": 1 << 24}  # Beam search holds this many at a time.


def row_tokens(width: int) -> int:
    """Returns the usual length of a packed row for a model of this width.

    In a narrow model, attention over a long row would cost as much as the layers around it.
    """
    return ROW_TOKENS if width >= 512 else _NARROW_ROW_TOKENS


def element_bytes(precision: str) -> int:
    """Returns the size of one number in fp32, bf16 or fp16."""
    return 4 if precision == "fp32" else 2


@dataclass(frozen=True)
class TrainingPlan:
    """How a phase is trained, and the bytes that it is expected to take."""

    precision: str
    optimizer_bits: int
    recompute: bool  # This turns on activation checkpointing.
    micro_batch_tokens: int  # For speech, the tokens are frames.
    resident: int  # Weights, gradients and the optimizer's state take these bytes.
    working: int  # One micro-batch takes these bytes. Dev checks decode in the same room.
    graphs: int  # The driver takes these bytes for CUDA graphs. Zero means that graphs are not used.

    @property
    def needed(self) -> int:
        return self.resident + self.working + self.graphs


@dataclass(frozen=True)
class DecodingPlan:
    """How a model is loaded for decoding, and the bytes that it may take."""

    precision: str
    staged: bool  # The encoder and the decoder take turns on the card.
    screened: bool  # The output layer has an int8 copy, which finds the likely tokens.
    int8: bool  # The layers compute in int8.
    resident: int  # The weights take these bytes.
    room: int  # One batch may take these bytes.

    @property
    def needed(self) -> int:
        return self.resident + self.room


Plan = TypeVar("Plan", TrainingPlan, DecodingPlan, covariant=True)


class CostModel(Protocol[Plan]):
    """The ways of doing one piece of work, with the memory that each needs."""

    @property
    def activity(self) -> str:
        """The name of the work in a refusal, such as "training"."""

    @property
    def remedies(self) -> Sequence[str]:
        """What the user could change if no plan fits, such as "use a smaller model". There is at least one."""

    def plans(self, budget: int) -> Iterable[Plan]:
        """Yields every plan, the most preferred first. A plan may size its batches to fill `budget` bytes."""


def plan_memory(costs: CostModel[Plan], device: Device, limit: int | None) -> Plan:
    """Returns the first plan that fits both the device and the recipe's memory limit, which is in bytes.

    If none fits, raises an InputError that says how much the lightest plan needs.
    """
    budget = device.budget(limit)
    needs = []
    for plan in costs.plans(budget):
        if plan.needed <= budget:
            return plan
        needs.append(plan.needed)
    remedies = ["Free the device", "raise memory.limit", *costs.remedies]
    raise InputError(
        f"{costs.activity} needs at least {gibibytes(min(needs) + device.overhead)} of memory, and "
        f"{gibibytes(budget + device.overhead)} may be used. {', '.join(remedies[:-1])}, or {remedies[-1]}."
    )
