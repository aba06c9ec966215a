"""Gradient accumulation: the gradient of one update, computed in as many micro-batches as memory requires.

Losses are summed and then divided by the labels of the whole update, so every split gives the same gradient.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Generic, Protocol, TypeVar

import torch
from torch import Tensor, nn

from lrmt.jobs.core.errors import LrmtError
from lrmt.jobs.core.private_api import foreach_zero_
from lrmt.jobs.runtime.out_of_memory import release_cached_memory, retry_when_out_of_memory


class HasTokens(Protocol):
    """An example whose size is known, in tokens or in frames."""

    @property
    def tokens(self) -> int: ...


class Network(Protocol):
    """The switches of a forward pass that accumulation sets."""

    device: torch.device
    training: bool
    recompute: bool  # This turns on activation checkpointing.


Example = TypeVar("Example", bound=HasTokens)


def count_tokens(examples: Iterable[HasTokens]) -> int:
    """Returns the size of all the examples together."""
    return sum(example.tokens for example in examples)


def split_by_tokens(examples: Sequence[Example], budget: int) -> list[Sequence[Example]]:
    """Deals the examples into the fewest micro-batches of similar size that each have at most `budget` tokens.

    If no such split exists, each example is a micro-batch of its own.
    """
    for count in range(math.ceil(count_tokens(examples) / budget), len(examples)):
        micro_batches = [examples[start::count] for start in range(count)]
        if all(count_tokens(micro_batch) <= budget for micro_batch in micro_batches):
            return micro_batches
    return [[example] for example in examples]


def batch_in_order(examples: Iterable[Example], budget: int) -> Iterator[list[Example]]:
    """Yields consecutive examples in batches of at most `budget` tokens. A larger example is a batch of its own."""
    batch: list[Example] = []
    filled = 0
    for example in examples:
        if batch and filled + example.tokens > budget:
            yield batch
            batch, filled = [], 0
        batch.append(example)
        filled += example.tokens
    if batch:
        yield batch


class GradientAccumulator(ABC, Generic[Example]):
    """Computes an update's gradient. A subclass supplies the loss of one micro-batch.

    When memory runs out, the whole update is repeated with smaller micro-batches, and at last with activation
    checkpointing. Later updates keep those settings.
    """

    too_large: str  # The user is told this when a single example does not fit.

    def __init__(
        self, network: Network, parameters: Sequence[nn.Parameter], micro_batch_tokens: int, log: Callable[[str], None]
    ) -> None:
        self.micro_batch_tokens = micro_batch_tokens
        self._network = network
        self._log = log
        # CUDA graphs write to fixed addresses, so these tensors are allocated once and then only overwritten.
        self._loss_sum = torch.zeros((), device=network.device)
        self._loss_weight = torch.zeros((), device=network.device)
        self._gradients = [torch.zeros_like(parameter) for parameter in parameters]
        for parameter, gradient in zip(parameters, self._gradients, strict=True):
            parameter.grad = gradient

    @abstractmethod
    def label_count(self, examples: Sequence[Example]) -> int:
        """Returns the number of labels that the examples' summed loss covers."""

    @abstractmethod
    def _run_micro_batch(self, examples: Sequence[Example]) -> None:
        """Computes the examples' summed loss, and gives it to `_backward`."""

    def compute(self, examples: Sequence[Example], loss_scale: float = 1.0) -> Tensor:
        """Sets each parameter's gradient to that of the loss per label, times `loss_scale`. Returns the summed loss."""
        return self._accumulate(examples, loss_scale)

    def probe(self, longest: Sequence[Example]) -> None:
        """Runs the heaviest micro-batch now, so that a shortage of memory shows at the start and not in the night.

        `longest` holds the corpus's longest examples, the longest first.
        """
        self._accumulate(next(batch_in_order(longest, self.micro_batch_tokens)), loss_scale=1.0)

    def release_memory(self) -> None:
        """Frees what is kept only for speed, to make room for decoding."""
        release_cached_memory()

    def _accumulate(self, examples: Sequence[Example], loss_scale: float) -> Tensor:
        self._loss_weight.fill_(loss_scale / self.label_count(examples))
        retry_when_out_of_memory(lambda: self._run_update(examples), lambda: self._use_less_memory(examples))
        return self._loss_sum.clone()

    def _run_update(self, examples: Sequence[Example]) -> None:
        self._loss_sum.zero_()
        foreach_zero_(self._gradients)
        self._network.training = True
        try:
            for micro_batch in split_by_tokens(examples, self.micro_batch_tokens):
                self._run_micro_batch(micro_batch)
        finally:
            self._network.training = False

    def _use_less_memory(self, examples: Sequence[Example]) -> None:
        """Makes the next attempt at this update lighter, or raises an LrmtError if nothing more can be given up."""
        micro_batches = split_by_tokens(examples, self.micro_batch_tokens)
        if any(len(micro_batch) > 1 for micro_batch in micro_batches):
            heaviest = max(map(count_tokens, micro_batches))
            self.micro_batch_tokens = max(1, min(self.micro_batch_tokens, heaviest) * 3 // 4)
            self._log(f"Out of memory; repeating the update in passes of {self.micro_batch_tokens} tokens")
        elif not self._network.recompute:
            self._network.recompute = True
            self._log("Out of memory; repeating the update with activation checkpointing")
        else:
            raise LrmtError(self.too_large)

    def _backward(self, summed_loss: Tensor) -> None:
        summed_loss.backward(self._loss_weight)
        self._loss_sum += summed_loss.detach()
