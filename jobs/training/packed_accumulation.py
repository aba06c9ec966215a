"""Gradient accumulation for text. Each micro-batch is packed into rows, and on CUDA it is replayed as a graph."""

from collections.abc import Callable, Sequence

from torch import Tensor, nn

from lrmt.jobs.models.packing import Batch, pack
from lrmt.jobs.models.transformer import Transformer
from lrmt.jobs.runtime.cuda_graphs import WIDTH_MULTIPLE, CudaGraphRunner
from lrmt.jobs.runtime.memory_planner import row_tokens
from lrmt.jobs.tokenizers.examples import Example
from lrmt.jobs.training.accumulation import GradientAccumulator
from lrmt.jobs.training.losses import ChunkedCrossEntropyLoss


def summed_loss(transformer: Transformer, loss: ChunkedCrossEntropyLoss, batch: Batch) -> Tensor:
    """Runs the forward pass, and returns the loss summed over every target position that is not padding."""
    _, _, sentence_numbers, labels = batch.target
    return loss(transformer.forward(batch), labels.flatten(), sentence_numbers.flatten() > 0)


def label_count(examples: Sequence[Example]) -> int:
    """Returns the number of tokens to predict, which is every target token but the first."""
    return sum(len(example.target) - 1 for example in examples)


class PackedGradientAccumulator(GradientAccumulator[Example]):
    """Accumulates gradients over sentence pairs. CUDA graphs are the first thing given up when memory runs out."""

    too_large = "one sentence pair does not fit in memory. Lower model.max_tokens, or free the device."

    def __init__(
        self,
        transformer: Transformer,
        loss: ChunkedCrossEntropyLoss,
        parameters: Sequence[nn.Parameter],
        micro_batch_tokens: int,
        use_graphs: bool = False,
        log: Callable[[str], None] = print,
    ) -> None:
        super().__init__(transformer, parameters, micro_batch_tokens, log)
        self._transformer = transformer
        self._loss = loss
        self._row_tokens = row_tokens(transformer.architecture.output.weight.shape[1])
        self._longest: Sequence[Example] = ()
        self._graphs = CudaGraphRunner(self._run_packed, transformer.device) if use_graphs else None

    @property
    def uses_graphs(self) -> bool:
        return self._graphs is not None

    def label_count(self, examples: Sequence[Example]) -> int:
        return label_count(examples)

    def compute(self, examples: Sequence[Example], loss_scale: float = 1.0) -> Tensor:
        if self._longest and self._graphs and not self._graphs.count:
            self.probe(self._longest)  # A dev check has released the graphs, so their memory must be sized again.
        return super().compute(examples, loss_scale)

    def probe(self, longest: Sequence[Example]) -> None:
        """This also gives the graphs' shared memory its full size at once. Grown bit by bit, it would fragment."""
        self._longest = longest
        super().probe(longest)

    def release_memory(self) -> None:
        if self._graphs:
            self._graphs.clear()
        super().release_memory()

    def _accumulate(self, examples: Sequence[Example], loss_scale: float) -> Tensor:
        self._loss.resample()
        return super()._accumulate(examples, loss_scale)

    def _run_micro_batch(self, examples: Sequence[Example]) -> None:
        if self._graphs:
            self._graphs(pack(examples, WIDTH_MULTIPLE, self._row_tokens))
        else:
            self._run_packed(pack(examples, row_tokens=self._row_tokens).to(self._transformer.device))

    def _use_less_memory(self, examples: Sequence[Example]) -> None:
        if self._graphs:
            self._graphs = None
            self._log("Out of memory; repeating the update without CUDA graphs")
        else:
            super()._use_less_memory(examples)

    def _run_packed(self, batch: Batch) -> None:
        self._backward(summed_loss(self._transformer, self._loss, batch))
