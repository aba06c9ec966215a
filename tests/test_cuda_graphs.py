"""Which graph a batch goes to. CUDA itself is replaced here; `lrmt-jobs doctor` runs the real thing."""

from contextlib import contextmanager
from unittest import mock

import numpy as np
import torch

from lrmt.jobs.models.packing import pack
from lrmt.jobs.runtime.cuda_graphs import WIDTH_MULTIPLE, CudaGraphRunner
from lrmt.jobs.runtime.memory_planner import MOST_GRAPHS
from lrmt.jobs.tokenizers.examples import Example


def test_every_batch_runs_once_and_whole_through_a_bounded_number_of_graphs(monkeypatch):
    capturing, seen = [], []

    def contents(batch):
        return [side[0][side[2] > 0].tolist() for side in batch]

    def run(batch):
        if capturing:
            capturing[0].replay = lambda: run(batch)
        else:
            seen.append(contents(batch))

    @contextmanager
    def capture(graph, **_):
        capturing.append(graph)
        yield
        capturing.clear()

    monkeypatch.setattr(torch, "cuda", mock.MagicMock(graph=capture, CUDAGraph=mock.Mock))
    graphed, generator, counts = CudaGraphRunner(run, torch.device("cpu")), np.random.default_rng(0), []
    for step in range(200):
        sizes = generator.integers(2, 10 + step // 2, (generator.integers(1, 17), 2))
        batch = pack([Example(*(generator.integers(1, 99, size) for size in pair)) for pair in sizes], WIDTH_MULTIPLE)
        if step == 150:
            graphed.clear()
        graphed(batch)
        assert seen[step:] == [contents(batch)]
        counts.append(graphed.count)
    assert max(counts) == MOST_GRAPHS
