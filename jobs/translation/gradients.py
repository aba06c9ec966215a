"""The gradient of one update, in as many passes as memory requires."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from lrmt.jobs.errors import LrmtError
from lrmt.jobs.training.hardware import is_out_of_memory, release_cached_memory
from lrmt.jobs.translation.cuda_graphs import WIDTH_MULTIPLE, GraphedPass
from lrmt.jobs.translation.examples import Example
from lrmt.jobs.translation.memory_plan import row_tokens
from lrmt.jobs.translation.output_loss import ExactLoss
from lrmt.jobs.translation.packing import Batch, pack, split_by_tokens
from lrmt.jobs.translation.transformer import Transformer


def summed_loss(transformer: Transformer, loss: ExactLoss, batch: Batch) -> Tensor:
    _, _, sentences, labels = batch.target
    return loss(transformer.forward(batch), labels.flatten(), sentences.flatten() > 0)


def label_count(examples: Sequence[Example]) -> int:
    return sum(len(example.target) - 1 for example in examples)


class Gradients:
    def __init__(
        self,
        transformer: Transformer,
        loss: ExactLoss,
        parameters: Sequence[nn.Parameter],
        tokens_per_pass: int,
        use_graphs: bool = False,
        log: Callable[[str], None] = print,
    ) -> None:
        self.tokens_per_pass = tokens_per_pass
        self._transformer = transformer
        self._loss = loss
        self._log = log
        self._row_tokens = row_tokens(transformer.architecture.output.weight.shape[1])
        self._longest: Sequence[Example] = ()
        # Graphs write to fixed addresses, so these tensors are allocated once and then only overwritten.
        self._loss_sum = torch.zeros((), device=transformer.device)
        self._loss_weight = torch.zeros((), device=transformer.device)
        self._gradients = [torch.zeros_like(parameter) for parameter in parameters]
        for parameter, gradient in zip(parameters, self._gradients, strict=True):
            parameter.grad = gradient
        self._graphs = GraphedPass(self._run, transformer.device) if use_graphs else None

    def compute(self, examples: Sequence[Example], loss_scale: float = 1.0) -> Tensor:
        """Set each parameter's gradient to that of the loss per label, times `loss_scale`. Returns the summed loss."""
        if self._longest and self._graphs and not self._graphs.count:
            self.probe(self._longest)
        return self._compute(examples, loss_scale)

    def _compute(self, examples: Sequence[Example], loss_scale: float) -> Tensor:
        self._loss.resample()
        self._loss_weight.fill_(loss_scale / label_count(examples))
        while not self._try(parts := split_by_tokens(examples, self.tokens_per_pass)):
            self._use_less_memory(parts)
        return self._loss_sum.clone()

    @property
    def uses_graphs(self) -> bool:
        return self._graphs is not None

    def probe(self, longest: Sequence[Example]) -> None:
        """Run the heaviest pass now, so that a shortage of memory shows at the start and not in the night.

        It also sizes the graphs' shared memory once; grown bit by bit, it would fragment.
        """
        self._longest = longest
        heaviest, tokens = [longest[0]], longest[0].tokens
        for example in longest[1:]:
            if (tokens := tokens + example.tokens) <= self.tokens_per_pass:
                heaviest.append(example)
        self._compute(heaviest, 1.0)

    def release_memory(self) -> None:
        if self._graphs:
            self._graphs.forget()
        release_cached_memory()

    def _try(self, parts: Sequence[Sequence[Example]]) -> bool:
        self._loss_sum.zero_()
        torch._foreach_zero_(self._gradients)
        self._transformer.training = True
        try:
            for part in parts:
                if self._graphs:
                    self._graphs(pack(part, WIDTH_MULTIPLE, self._row_tokens))
                else:
                    self._run(pack(part, row_tokens=self._row_tokens).to(self._transformer.device))
        except RuntimeError as error:
            if is_out_of_memory(error):
                return False
            raise
        finally:
            self._transformer.training = False
        return True

    def _use_less_memory(self, parts: Sequence[Sequence[Example]]) -> None:
        self.release_memory()
        if self._graphs:
            self._graphs = None
            self._log("Out of memory; repeating the update without CUDA graphs")
        elif any(len(part) > 1 for part in parts):
            heaviest = max(sum(each.tokens for each in part) for part in parts)
            self.tokens_per_pass = max(1, min(self.tokens_per_pass, heaviest) * 3 // 4)
            self._log(f"Out of memory; repeating the update in passes of {self.tokens_per_pass} tokens")
        elif not self._transformer.recompute:
            self._transformer.recompute = True
            self._log("Out of memory; repeating the update with activation checkpointing")
        else:
            raise LrmtError("one sentence pair does not fit in memory. Lower model.max_tokens, or free the device.")

    def _run(self, batch: Batch) -> None:
        loss = summed_loss(self._transformer, self._loss, batch)
        loss.backward(self._loss_weight)
        self._loss_sum += loss.detach()
