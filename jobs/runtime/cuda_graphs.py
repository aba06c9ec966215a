"""Replaying forward and backward passes as CUDA graphs.

An update of 16 sentences is thousands of tiny kernels. Launched one by one from Python, they leave the card mostly
idle. A graph launches them all at once, but only for the shapes that it was captured with.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Generic, Protocol, Self, TypeVar

import torch
from torch import Tensor
from torch.nn import functional

from lrmt.jobs.runtime.memory_planner import MOST_GRAPHS

WIDTH_MULTIPLE = 16  # Rounding a batch's rows up to a multiple of this length leaves few different shapes.
_MOST_GROWTH = 1.25  # A batch is padded into an existing graph up to this much larger, which keeps the graphs few.


class PaddableBatch(Protocol):
    """Tensors of shape [planes, rows, row length], whose meaning stays the same if zeros add rows or lengthen them."""

    def __iter__(self) -> Iterator[Tensor]: ...
    def to(self, device: torch.device) -> Self: ...


Batch = TypeVar("Batch", bound=PaddableBatch)


@dataclass(frozen=True, eq=False)
class _CapturedGraph(Generic[Batch]):
    graph: torch.cuda.CUDAGraph
    inputs: Batch  # Every replay reads its batch from these tensors.


class CudaGraphRunner(Generic[Batch]):
    """Calls `run` on batches through CUDA graphs, one for each size of batch.

    A replay returns nothing, so `run` must add its results into tensors that already exist.
    """

    def __init__(self, run: Callable[[Batch], None], device: torch.device) -> None:
        self._run = run
        self._device = device
        self._stream = torch.cuda.Stream(device)
        self._pool = torch.cuda.graph_pool_handle()
        self._graphs: list[_CapturedGraph[Batch]] = []
        self._is_warm = False

    def __call__(self, batch: Batch) -> None:
        """Has the effect of calling `run` once on the batch, which is given in main memory."""
        if not self._is_warm:
            self._warm_up(batch)
            self._capture(batch)
            return
        captured = self._graph_for(batch)
        for tensor, room in zip(batch, captured.inputs, strict=True):
            extra_rows = room.shape[1] - tensor.shape[1]
            extra_length = room.shape[2] - tensor.shape[2]
            room.copy_(functional.pad(tensor, (0, extra_length, 0, extra_rows)))
        captured.graph.replay()

    @property
    def count(self) -> int:
        """The number of graphs that exist now."""
        return len(self._graphs)

    def clear(self) -> None:
        """Drops every graph, so that their memory can be freed."""
        self._graphs.clear()
        self._pool = torch.cuda.graph_pool_handle()

    def _warm_up(self, batch: Batch) -> None:
        """Runs the batch without a graph. Libraries set themselves up on first use, which a capture does not allow."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            self._run(batch.to(self._device))
        torch.cuda.current_stream().wait_stream(self._stream)
        self._is_warm = True

    def _graph_for(self, batch: Batch) -> _CapturedGraph[Batch]:
        """Returns the smallest graph that holds the batch, or captures a new one if that would waste too much."""
        fitting = [graph for graph in self._graphs if _fits(batch, graph.inputs)]
        is_full = self.count >= MOST_GRAPHS
        if fitting:
            smallest = min(fitting, key=lambda graph: _positions(graph.inputs))
            if is_full or _positions(smallest.inputs) <= _MOST_GROWTH * _positions(batch):
                return smallest
        elif is_full:
            # The largest sizes are the rarest. The first graph stays, because it holds the memory that all share.
            self._graphs.remove(max(self._graphs[1:], key=lambda graph: _positions(graph.inputs)))
        return self._capture(batch)

    def _capture(self, batch: Batch) -> _CapturedGraph[Batch]:
        """Records the kernels for a batch of this size, without running them."""
        captured = _CapturedGraph(torch.cuda.CUDAGraph(), batch.to(self._device))
        with torch.cuda.graph(captured.graph, pool=self._pool, stream=self._stream):
            self._run(captured.inputs)
        self._graphs.append(captured)
        return captured


def _positions(batch: PaddableBatch) -> int:
    return sum(tensor[0].numel() for tensor in batch)


def _fits(batch: PaddableBatch, room: PaddableBatch) -> bool:
    return all(
        tensor.shape[1] <= limit.shape[1] and tensor.shape[2] <= limit.shape[2]
        for tensor, limit in zip(batch, room, strict=True)
    )
