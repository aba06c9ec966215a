"""An update's passes for translation: packed rows, replayed as graphs on CUDA."""

from collections.abc import Callable, Sequence

from torch import Tensor, nn

from lrmt.jobs.models.packing import Batch, pack
from lrmt.jobs.models.transformer import Transformer
from lrmt.jobs.runtime.cuda_graphs import WIDTH_MULTIPLE, GraphedPass
from lrmt.jobs.runtime.memory_planner import row_tokens
from lrmt.jobs.tokenizers.examples import Example
from lrmt.jobs.training.accumulation import GradientAccumulator
from lrmt.jobs.training.losses import ExactLoss


def summed_loss(transformer: Transformer, loss: ExactLoss, batch: Batch) -> Tensor:
    _, _, sentences, labels = batch.target
    return loss(transformer.forward(batch), labels.flatten(), sentences.flatten() > 0)


def label_count(examples: Sequence[Example]) -> int:
    return sum(len(example.target) - 1 for example in examples)


class PackedGradientAccumulator(GradientAccumulator[Example]):
    too_large = "one sentence pair does not fit in memory. Lower model.max_tokens, or free the device."

    def __init__(
        self,
        transformer: Transformer,
        loss: ExactLoss,
        parameters: Sequence[nn.Parameter],
        tokens_per_pass: int,
        use_graphs: bool = False,
        log: Callable[[str], None] = print,
    ) -> None:
        super().__init__(transformer, parameters, tokens_per_pass, log)
        self._transformer = transformer
        self._loss = loss
        self._row_tokens = row_tokens(transformer.architecture.output.weight.shape[1])
        self._longest: Sequence[Example] = ()
        self._graphs = GraphedPass(self._run, transformer.device) if use_graphs else None

    @property
    def uses_graphs(self) -> bool:
        return self._graphs is not None

    def label_count(self, examples: Sequence[Example]) -> int:
        return label_count(examples)

    def compute(self, examples: Sequence[Example], loss_scale: float = 1.0) -> Tensor:
        if self._longest and self._graphs and not self._graphs.count:
            self.probe(self._longest)
        return self._compute(examples, loss_scale)

    def probe(self, longest: Sequence[Example]) -> None:
        """It also sizes the graphs' shared memory once; grown bit by bit, that would fragment."""
        self._longest = longest
        super().probe(longest)

    def release_memory(self) -> None:
        if self._graphs:
            self._graphs.forget()
        super().release_memory()

    def _compute(self, examples: Sequence[Example], loss_scale: float) -> Tensor:
        self._loss.resample()
        return super()._compute(examples, loss_scale)

    def _pass(self, part: Sequence[Example]) -> None:
        if self._graphs:
            self._graphs(pack(part, WIDTH_MULTIPLE, self._row_tokens))
        else:
            self._run(pack(part, row_tokens=self._row_tokens).to(self._transformer.device))

    def _use_less_memory(self, parts: Sequence[Sequence[Example]]) -> None:
        if self._graphs:
            self._graphs = None
            self._log("Out of memory; repeating the update without CUDA graphs")
        else:
            super()._use_less_memory(parts)

    def _run(self, batch: Batch) -> None:
        self._add(summed_loss(self._transformer, self._loss, batch))
