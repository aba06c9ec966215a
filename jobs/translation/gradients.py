"""The gradient of one update, in as many passes as memory requires."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from lrmt.jobs.translation.cuda_graphs import GraphedPass
from lrmt.jobs.translation.examples import Example
from lrmt.jobs.translation.output_loss import ExactLoss
from lrmt.jobs.translation.packing import Batch, pack, split_by_tokens
from lrmt.jobs.translation.transformer import Transformer

TOKENS_PER_PASS = 2048


def summed_loss(transformer: Transformer, loss: ExactLoss, batch: Batch) -> Tensor:
    _, _, sentences, labels = batch.target
    return loss(transformer.forward(batch), labels.flatten(), sentences.flatten() > 0)


def label_count(examples: Sequence[Example]) -> int:
    return sum(len(example.target) - 1 for example in examples)


class Gradients:
    def __init__(self, transformer: Transformer, loss: ExactLoss, parameters: Sequence[nn.Parameter]) -> None:
        self.tokens_per_pass = TOKENS_PER_PASS
        self._transformer = transformer
        self._loss = loss
        self._device = parameters[0].device
        # Graphs write to fixed addresses, so these tensors are allocated once and then only overwritten.
        self._loss_sum = torch.zeros((), device=self._device)
        self._loss_weight = torch.zeros((), device=self._device)
        self._gradients = [torch.zeros_like(parameter) for parameter in parameters]
        for parameter, gradient in zip(parameters, self._gradients, strict=True):
            parameter.grad = gradient
        self._pass: Callable[[Batch], None] = lambda batch: self._run(batch.to(self._device))
        if self._device.type == "cuda":
            self._pass = GraphedPass(self._run, self._device)

    def compute(self, examples: Sequence[Example], loss_scale: float = 1.0) -> Tensor:
        """Set each parameter's gradient to that of the loss per label, times `loss_scale`. Returns the summed loss."""
        self._transformer.training = True
        self._loss.resample()
        self._loss_weight.fill_(loss_scale / label_count(examples))
        self._loss_sum.zero_()
        torch._foreach_zero_(self._gradients)
        for part in split_by_tokens(examples, self.tokens_per_pass):
            self._pass(pack(part))
        self._transformer.training = False
        return self._loss_sum.clone()

    def _run(self, batch: Batch) -> None:
        loss = summed_loss(self._transformer, self._loss, batch)
        loss.backward(self._loss_weight)
        self._loss_sum += loss.detach()
