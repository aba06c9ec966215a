"""Carrying on after memory runs out. A memory plan is only an estimate, and other programs may share the device."""

import gc
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import torch

from lrmt.jobs.core.errors import LrmtError

# On MPS and the CPU, and in cuBLAS, a shortage is a plain RuntimeError that only its message identifies.
_OUT_OF_MEMORY_PHRASES = ("out of memory", "can't allocate memory", "ALLOC_FAILED")
_BATCH_SHRINKAGE = 0.6

Item = TypeVar("Item")
Result = TypeVar("Result")


def retry_when_out_of_memory(attempt: Callable[[], Result], use_less_memory: Callable[[], None]) -> Result:
    """Calls `attempt` until it does not run out of memory, and returns its result.

    `use_less_memory` is called after each failure. It must make the next attempt lighter, or raise if it cannot.
    """
    while True:
        try:
            return attempt()
        except RuntimeError as error:
            if not _is_out_of_memory(error):
                raise
        # This is outside the `except` block, because the exception's traceback keeps the attempt's tensors alive.
        use_less_memory()
        release_cached_memory()


class AdaptiveBatcher:
    """Works through items in batches, which become smaller whenever one runs out of memory and then stay smaller."""

    def __init__(self, too_large: str) -> None:
        """`too_large` is the message of the LrmtError that is raised when a single item does not fit."""
        self._too_large = too_large
        self._share_of_plan = 1.0

    def map(
        self,
        process: Callable[[Sequence[Item]], Result],
        items: Sequence[Item],
        planned_size: Callable[[int], int] | None = None,
    ) -> Iterator[Result]:
        """Yields `process(batch)` for consecutive batches that together hold each item once.

        `planned_size(start)` gives the size that the plan allows for a batch that begins at `items[start]`. Without
        it, the plan is to take all the items in one batch.
        """
        start = 0
        while start < len(items):
            planned = planned_size(start) if planned_size else len(items)
            size, result = self._process_first(process, items[start : start + planned], planned)
            start += size
            yield result

    def _process_first(
        self, process: Callable[[Sequence[Item]], Result], items: Sequence[Item], planned: int
    ) -> tuple[int, Result]:
        """Processes as many of the first items as fit. Returns how many that was, and their result."""

        def batch() -> Sequence[Item]:
            return items[: max(1, int(self._share_of_plan * planned))]

        def shrink() -> None:
            if len(batch()) == 1:
                raise LrmtError(self._too_large)
            self._share_of_plan = _BATCH_SHRINKAGE * len(batch()) / planned

        result = retry_when_out_of_memory(lambda: process(batch()), shrink)
        return len(batch()), result


def release_cached_memory() -> None:
    """Frees tensors that nothing refers to, and gives what CUDA's allocator has cached back to the driver."""
    gc.collect()
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()


def _is_out_of_memory(error: RuntimeError) -> bool:
    return isinstance(error, torch.OutOfMemoryError) or any(phrase in str(error) for phrase in _OUT_OF_MEMORY_PHRASES)
