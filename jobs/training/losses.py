"""The output layer and cross-entropy as one operation that never holds all the logits."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from lrmt.jobs.models.architecture import Architecture
from lrmt.jobs.runtime.memory_planner import LEAST_LOSS_CHUNK_TOKENS, LOSS_CHUNK_LOGITS
from lrmt.jobs.tokenizers.examples import Tokens

_SAMPLED_ROWS = 1024
_LEAST_PROBABILITY = 1e-37


class _Smoothing(NamedTuple):
    share: float  # of the target's probability, taken from the label
    per_row: float | Tensor  # and spread like this


class ExactLoss:
    """The softmax covers the whole vocabulary.

    Label smoothing shapes the gradient alone. The value stays plain cross-entropy, so it compares with dev loss.
    """

    def __init__(self, architecture: Architecture, smoothing: float = 0.0) -> None:
        self._architecture = architecture
        self.rows = len(architecture.output.weight)
        bias = architecture.output_bias
        self._bias = bias[0] if bias is not None and bias.any() else None  # a new Marian's is frozen at zero
        self._smoothing = _Smoothing(smoothing, smoothing / self.rows)

    def resample(self) -> None:
        """Called once an update, so that how the update is split changes nothing."""

    def __call__(self, hidden: Tensor, labels: Tensor, counted: Tensor) -> Tensor:
        """The loss summed over the slots that `counted` marks. hidden is [slots, width], the others [slots]."""
        return self._summed(hidden, self._architecture.output.weight, self._bias, labels, counted)

    def _columns(self, ids: Tensor) -> Tensor:
        return ids

    def _summed(self, hidden: Tensor, weight: Tensor, bias: Tensor | None, labels: Tensor, counted: Tensor) -> Tensor:
        """The gradient goes to all of `weight`, or to the few rows of it that are trained."""
        learning, columns = weight.to(hidden.dtype), None
        weight, bias = learning.detach(), None if bias is None else bias.to(hidden.dtype)
        if self._architecture.trained_output:
            ids, rows = self._architecture.trained_output
            learning, columns = rows[: len(ids)].to(hidden.dtype), self._columns(ids)
        wanted = [torch.is_grad_enabled() and tensor.requires_grad for tensor in (hidden, learning)]
        apply: Callable[..., Tensor] = _LinearCrossEntropy.apply
        return apply(hidden, learning, columns, weight, bias, self._columns(labels), counted, self._smoothing, *wanted)


class SampledLoss(ExactLoss):
    """The softmax covers the corpus's own tokens and a sample that stands in for all the others."""

    def __init__(self, architecture: Architecture, used_tokens: Tokens, smoothing: float = 0.0) -> None:
        super().__init__(architecture, smoothing)
        device = architecture.output.weight.device
        used = torch.from_numpy(used_tokens).long()
        unused = torch.ones(self.rows, dtype=torch.bool).index_fill_(0, used, False)
        self._unused = unused.nonzero().flatten()
        self._column_of = torch.zeros(self.rows, dtype=torch.long).index_copy_(0, used, torch.arange(len(used)))
        self._column_of = self._column_of.to(device)
        self._samples = sampled_rows(len(used)) - len(used)
        self._chosen = functional.pad(used, (0, self._samples)).to(device)
        self.rows = len(self._chosen)
        # Each sampled row counts for as many unused rows as it represents.
        self._correction = torch.zeros(self.rows, device=device)
        self._correction[-self._samples :] = math.log(len(self._unused) / self._samples)
        self._smoothing = _Smoothing(smoothing, self._smoothing.per_row * self._correction.exp())

    def resample(self) -> None:
        self._chosen[-self._samples :] = self._unused[torch.randint(len(self._unused), (self._samples,))]

    def __call__(self, hidden: Tensor, labels: Tensor, counted: Tensor) -> Tensor:
        weight = self._architecture.output_rows(self._chosen)
        bias = self._architecture.output_bias
        bias = self._correction if bias is None else self._correction + bias[0, self._chosen]
        return self._summed(hidden, weight, bias, labels, counted)

    def _columns(self, ids: Tensor) -> Tensor:
        return self._column_of[ids]


def sampled_rows(used_tokens: int) -> int:
    """A multiple of eight, on which matrix kernels are far quicker."""
    return used_tokens + _SAMPLED_ROWS + -used_tokens % 8


class _LinearCrossEntropy(torch.autograd.Function):
    """Takes each chunk's gradients while its logits exist, so that none is kept or computed twice."""

    @staticmethod
    def forward(
        context: Any,
        hidden: Tensor,
        learning: Tensor,
        columns: Tensor | None,
        weight: Tensor,
        bias: Tensor | None,
        labels: Tensor,
        counted: Tensor,
        smoothing: _Smoothing,
        for_hidden: bool,
        for_weight: bool,
    ) -> Tensor:
        losses = torch.empty(len(hidden), device=hidden.device)
        hidden_gradient = torch.empty_like(hidden) if for_hidden else None
        weight_gradient = torch.zeros_like(learning) if for_weight else None
        chunks = math.ceil(len(hidden) / max(LEAST_LOSS_CHUNK_TOKENS, LOSS_CHUNK_LOGITS // len(weight)))
        size = math.ceil(len(hidden) / chunks)

        def take(span: slice) -> None:
            # fp16 would lose small probabilities. bf16 has fp32's range, and is several times quicker on a CPU.
            kept = torch.float32 if hidden.dtype == torch.float16 else hidden.dtype
            excess = functional.linear(hidden[span], weight, bias).to(kept).softmax(-1)
            # Flat indexes, since a scatter in bf16 copies the whole matrix.
            right = torch.arange(len(excess), device=hidden.device) * len(weight) + labels[span]
            losses[span] = -excess.view(-1)[right].float().clamp_min(_LEAST_PROBABILITY).log()
            if not for_hidden and not for_weight:
                return
            excess.view(-1).index_fill_(0, right, 0.0)
            excess.view(-1).index_copy_(0, right, smoothing.share - excess.sum(1))  # 1 - p would be rounded away
            logit_gradient = (excess.sub_(smoothing.per_row) if smoothing.share else excess).to(hidden.dtype)
            if hidden_gradient is not None:
                hidden_gradient[span] = logit_gradient @ weight * counted[span, None]
            if weight_gradient is not None:
                of_rows = logit_gradient if columns is None else logit_gradient.index_select(1, columns)
                weight_gradient.addmm_(of_rows.t(), hidden[span] * counted[span, None])

        for start in range(0, len(hidden), size):
            take(slice(start, start + size))
        context.save_for_backward(hidden_gradient, weight_gradient)
        return (losses * counted).sum()

    @staticmethod
    def backward(context: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        gradients = [None if gradient is None else gradient.mul_(scale) for gradient in context.saved_tensors]
        return *gradients, None, None, None, None, None, None, None, None
