"""Replaying forward and backward passes as CUDA graphs.

An update of 16 sentences is thousands of tiny kernels; launched from Python, they leave the card mostly idle.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch.nn import functional

from lrmt.jobs.models.packing import Batch
from lrmt.jobs.runtime.memory_planner import MOST_GRAPHS

WIDTH_MULTIPLE = 16
# A batch is padded into an existing graph up to this much larger, which keeps the graphs few.
_MOST_GROWTH = 1.25


class _Graph(NamedTuple):
    graph: torch.cuda.CUDAGraph
    batch: Batch  # the graph reads its input from here


class GraphedPass:
    """Calls `run`, which must add its results into existing tensors, through one graph for each size of batch."""

    def __init__(self, run: Callable[[Batch], None], device: torch.device) -> None:
        self._run = run
        self._device = device
        self._stream = torch.cuda.Stream(device)
        self._pool = torch.cuda.graph_pool_handle()
        self._graphs: list[_Graph] = []
        self._warm = False

    def __call__(self, batch: Batch) -> None:
        if not self._warm:
            # Libraries set themselves up on first use, which a capture does not allow.
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                self._run(batch.to(self._device))
            torch.cuda.current_stream().wait_stream(self._stream)
            self._warm = True
            self._capture(batch)
            return
        fitting = [graph for graph in self._graphs if _fits(batch, graph.batch)]
        chosen = min(fitting, key=lambda graph: _slots(graph.batch), default=None)
        is_loose = chosen is None or _slots(chosen.batch) > _MOST_GROWTH * _slots(batch)
        if is_loose and self.count < MOST_GRAPHS:
            chosen = self._capture(batch)
        elif chosen is None:
            # The largest sizes are the rarest. The first graph stays, since it holds the shared memory.
            replaced = max(self._graphs[1:], key=lambda graph: _slots(graph.batch))
            self._graphs = [graph for graph in self._graphs if graph is not replaced]
            chosen = self._capture(batch)
        for planes, held in zip(batch, chosen.batch, strict=True):
            held.copy_(functional.pad(planes, (0, held.shape[2] - planes.shape[2], 0, held.shape[1] - planes.shape[1])))
        chosen.graph.replay()

    @property
    def count(self) -> int:
        return len(self._graphs)

    def forget(self) -> None:
        self._graphs.clear()
        self._pool = torch.cuda.graph_pool_handle()

    def _capture(self, batch: Batch) -> _Graph:
        captured = _Graph(torch.cuda.CUDAGraph(), batch.to(self._device))
        with torch.cuda.graph(captured.graph, pool=self._pool, stream=self._stream):
            self._run(captured.batch)
        self._graphs.append(captured)
        return captured


def _slots(batch: Batch) -> int:
    return sum(side[0].numel() for side in batch)


def _fits(batch: Batch, room: Batch) -> bool:
    shapes = zip((*batch.source.shape, *batch.target.shape), (*room.source.shape, *room.target.shape), strict=True)
    return all(size <= limit for size, limit in shapes)
