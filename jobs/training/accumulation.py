"""The gradient of one update, in as many passes as memory requires."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Generic, Protocol, TypeVar

import torch
from torch import Tensor, nn

from lrmt.jobs.core.errors import LrmtError
from lrmt.jobs.runtime.hardware import is_out_of_memory, release_cached_memory


class Sized(Protocol):
    @property
    def tokens(self) -> int: ...


class Network(Protocol):
    device: torch.device
    training: bool
    recompute: bool


Item = TypeVar("Item")
Example = TypeVar("Example", bound=Sized)


def split_by_tokens(examples: Sequence[Example], budget: int) -> list[Sequence[Example]]:
    """The fewest parts of similar size that each fit the budget, down to single examples."""
    for count in range(math.ceil(sum(example.tokens for example in examples) / budget), len(examples)):
        parts = [examples[start::count] for start in range(count)]
        if all(sum(example.tokens for example in part) <= budget for part in parts):
            return parts
    return [[example] for example in examples]


def in_order_within(items: Iterable[Item], size_of: Callable[[Item], int], budget: int) -> Iterator[list[Item]]:
    batch: list[Item] = []
    filled = 0
    for item in items:
        if batch and filled + size_of(item) > budget:
            yield batch
            batch, filled = [], 0
        batch.append(item)
        filled += size_of(item)
    if batch:
        yield batch


class GradientAccumulator(ABC, Generic[Example]):
    too_large: str  # what to tell the user when a single example does not fit

    def __init__(
        self, network: Network, parameters: Sequence[nn.Parameter], tokens_per_pass: int, log: Callable[[str], None]
    ) -> None:
        self.tokens_per_pass = tokens_per_pass
        self._network = network
        self._log = log
        # CUDA graphs write to fixed addresses, so these tensors are allocated once and then only overwritten.
        self._loss_sum = torch.zeros((), device=network.device)
        self._loss_weight = torch.zeros((), device=network.device)
        self._gradients = [torch.zeros_like(parameter) for parameter in parameters]
        for parameter, gradient in zip(parameters, self._gradients, strict=True):
            parameter.grad = gradient

    @abstractmethod
    def label_count(self, examples: Sequence[Example]) -> int: ...

    @abstractmethod
    def _pass(self, part: Sequence[Example]) -> None:
        """Computes the part's summed loss, and gives it to `_add`."""

    def compute(self, examples: Sequence[Example], loss_scale: float = 1.0) -> Tensor:
        """Set each parameter's gradient to that of the loss per label, times `loss_scale`. Returns the summed loss."""
        return self._compute(examples, loss_scale)

    def probe(self, longest: Sequence[Example]) -> None:
        """Run the heaviest pass now, so that a shortage of memory shows at the start and not in the night."""
        self._compute(next(in_order_within(longest, lambda each: each.tokens, self.tokens_per_pass)), 1.0)

    def release_memory(self) -> None:
        release_cached_memory()

    def _compute(self, examples: Sequence[Example], loss_scale: float) -> Tensor:
        self._loss_weight.fill_(loss_scale / self.label_count(examples))
        while not self._try(parts := split_by_tokens(examples, self.tokens_per_pass)):
            self.release_memory()
            self._use_less_memory(parts)
        return self._loss_sum.clone()

    def _try(self, parts: Sequence[Sequence[Example]]) -> bool:
        self._loss_sum.zero_()
        torch._foreach_zero_(self._gradients)
        self._network.training = True
        try:
            for part in parts:
                self._pass(part)
        except RuntimeError as error:
            if is_out_of_memory(error):
                return False
            raise
        finally:
            self._network.training = False
        return True

    def _use_less_memory(self, parts: Sequence[Sequence[Example]]) -> None:
        if any(len(part) > 1 for part in parts):
            heaviest = max(sum(each.tokens for each in part) for part in parts)
            self.tokens_per_pass = max(1, min(self.tokens_per_pass, heaviest) * 3 // 4)
            self._log(f"Out of memory; repeating the update in passes of {self.tokens_per_pass} tokens")
        elif not self._network.recompute:
            self._network.recompute = True
            self._log("Out of memory; repeating the update with activation checkpointing")
        else:
            raise LrmtError(self.too_large)

    def _add(self, loss: Tensor) -> None:
        loss.backward(self._loss_weight)
        self._loss_sum += loss.detach()
