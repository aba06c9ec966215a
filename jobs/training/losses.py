"""The output layer and cross-entropy as one operation, which never holds all the logits.

NLLB's logits take 1 MB a token in fp32, so they are computed, used and dropped a chunk of tokens at a time.
"""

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
_LEAST_PROBABILITY = 1e-37  # This keeps the logarithm finite in fp32.


class _LabelSmoothing(NamedTuple):
    share: float  # This much of the target's probability is taken from the label.
    per_row: float | Tensor  # Each row of the softmax gets this much of it.


class _Softmax(NamedTuple):
    """The rows of the output layer that the softmax covers. A column of the logits belongs to each."""

    weight: Tensor  # [rows, width], detached from autograd
    bias: Tensor | None  # [rows]
    smoothing: _LabelSmoothing
    trained_columns: Tensor | None  # These are the columns of the rows that are trained. None means all of them.


class ChunkedCrossEntropyLoss:
    """Cross-entropy with a softmax over the whole vocabulary.

    Label smoothing shapes the gradient alone. The value stays plain cross-entropy, so it compares with dev loss.
    """

    def __init__(self, architecture: Architecture, smoothing: float = 0.0) -> None:
        self._architecture = architecture
        self.rows = len(architecture.output.weight)
        self._smoothing = _LabelSmoothing(smoothing, smoothing / self.rows)
        # A bias of zeros, such as the frozen one of a new Marian model, is left out to save the addition.
        bias = architecture.output_bias
        self._bias = bias[0] if bias is not None and bias.any() else None

    def resample(self) -> None:
        """Draws what is random in the loss. It is called once an update, so that every split has the same loss."""

    def __call__(self, hidden: Tensor, labels: Tensor, counted: Tensor) -> Tensor:
        """Returns the loss summed over the positions that `counted` marks.

        `hidden` is [positions, width]. `labels` holds token ids and `counted` booleans, and both are [positions].
        """
        return self._summed(hidden, self._architecture.output.weight, self._bias, labels, counted)

    def _columns(self, ids: Tensor) -> Tensor:
        """Returns the columns of the logits that belong to these token ids."""
        return ids

    def _summed(self, hidden: Tensor, weight: Tensor, bias: Tensor | None, labels: Tensor, counted: Tensor) -> Tensor:
        """The gradient goes to all of `weight`, or to the model's trained rows if it trains only some."""
        weight = weight.to(hidden.dtype)
        if bias is not None:
            bias = bias.to(hidden.dtype)
        trained_weight, trained_columns = weight, None
        if self._architecture.trained_output:
            ids, rows = self._architecture.trained_output
            trained_weight = rows[: len(ids)].to(hidden.dtype)
            trained_columns = self._columns(ids)
        softmax = _Softmax(weight.detach(), bias, self._smoothing, trained_columns)
        columns = self._columns(labels)
        return _linear_cross_entropy(hidden, trained_weight, softmax, columns, counted, torch.is_grad_enabled())


class SampledSoftmaxLoss(ChunkedCrossEntropyLoss):
    """Cross-entropy with a sampled softmax: the corpus's own tokens, and a sample that stands in for all the others."""

    def __init__(self, architecture: Architecture, used_tokens: Tokens, smoothing: float = 0.0) -> None:
        super().__init__(architecture, smoothing)
        device = architecture.output.weight.device
        vocabulary = len(architecture.output.weight)
        used = torch.from_numpy(used_tokens).long()
        is_unused = torch.ones(vocabulary, dtype=torch.bool).index_fill_(0, used, False)
        self._unused = is_unused.nonzero().flatten()
        column_of_token = torch.zeros(vocabulary, dtype=torch.long).index_copy_(0, used, torch.arange(len(used)))
        self._column_of_token = column_of_token.to(device)

        # The used tokens have the first columns, and the samples have the rest.
        self.rows = sampled_rows(len(used))
        self._samples = self.rows - len(used)
        self._token_of_column = functional.pad(used, (0, self._samples)).to(device)
        # This is added to the logits, so that each sampled row counts for as many unused rows as it represents.
        self._correction = torch.zeros(self.rows, device=device)
        self._correction[-self._samples :] = math.log(len(self._unused) / self._samples)
        self._smoothing = _LabelSmoothing(smoothing, self._smoothing.per_row * self._correction.exp())

    def resample(self) -> None:
        self._token_of_column[-self._samples :] = self._unused[torch.randint(len(self._unused), (self._samples,))]

    def __call__(self, hidden: Tensor, labels: Tensor, counted: Tensor) -> Tensor:
        weight = self._architecture.output_rows(self._token_of_column)
        bias = self._correction
        if self._architecture.output_bias is not None:
            bias = bias + self._architecture.output_bias[0, self._token_of_column]
        return self._summed(hidden, weight, bias, labels, counted)

    def _columns(self, ids: Tensor) -> Tensor:
        return self._column_of_token[ids]


def sampled_rows(used_tokens: int) -> int:
    """Returns the size of a sampled softmax. It is rounded up to a multiple of 8, on which kernels are far quicker."""
    return 8 * math.ceil(used_tokens / 8) + _SAMPLED_ROWS


class _LinearCrossEntropy(torch.autograd.Function):
    """Computes each chunk's gradients in the forward pass, so that its logits are neither kept nor computed twice."""

    @staticmethod
    def forward(
        context: Any,
        hidden: Tensor,
        trained_weight: Tensor,
        softmax: _Softmax,
        labels: Tensor,
        counted: Tensor,
        is_grad_enabled: bool,  # The caller passes this, because autograd is always off inside `forward`.
    ) -> Tensor:
        needs_hidden = is_grad_enabled and context.needs_input_grad[0]
        needs_weight = is_grad_enabled and context.needs_input_grad[1]
        losses = torch.empty(len(hidden), device=hidden.device)
        hidden_gradient = torch.empty_like(hidden) if needs_hidden else None
        weight_gradient = torch.zeros_like(trained_weight) if needs_weight else None
        rows = len(softmax.weight)
        # fp16 would lose small probabilities. bf16 has fp32's range, and is several times quicker on a CPU.
        softmax_dtype = torch.float32 if hidden.dtype == torch.float16 else hidden.dtype

        # This is a function, so that a chunk's logits are freed before the next chunk's are made.
        def run_chunk(chunk: slice) -> None:
            probabilities = functional.linear(hidden[chunk], softmax.weight, softmax.bias).to(softmax_dtype).softmax(-1)
            # The indexes are flat, because a scatter in bf16 copies the whole matrix.
            label_indexes = torch.arange(len(probabilities), device=hidden.device) * rows + labels[chunk]
            losses[chunk] = -probabilities.view(-1)[label_indexes].float().clamp_min(_LEAST_PROBABILITY).log()
            if not needs_hidden and not needs_weight:
                return
            logit_gradient = _logit_gradient_(probabilities, label_indexes, softmax.smoothing).to(hidden.dtype)
            if hidden_gradient is not None:
                hidden_gradient[chunk] = logit_gradient @ softmax.weight * counted[chunk, None]
            if weight_gradient is not None:
                if softmax.trained_columns is not None:
                    logit_gradient = logit_gradient.index_select(1, softmax.trained_columns)
                weight_gradient.addmm_(logit_gradient.t(), hidden[chunk] * counted[chunk, None])

        chunks = math.ceil(len(hidden) / max(LEAST_LOSS_CHUNK_TOKENS, LOSS_CHUNK_LOGITS // rows))
        chunk_size = math.ceil(len(hidden) / chunks)
        for start in range(0, len(hidden), chunk_size):
            run_chunk(slice(start, start + chunk_size))
        context.save_for_backward(hidden_gradient, weight_gradient)
        return (losses * counted).sum()

    @staticmethod
    def backward(context: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        gradients = [None if gradient is None else gradient.mul_(scale) for gradient in context.saved_tensors]
        return *gradients, None, None, None, None


_linear_cross_entropy: Callable[..., Tensor] = _LinearCrossEntropy.apply


def _logit_gradient_(probabilities: Tensor, label_indexes: Tensor, smoothing: _LabelSmoothing) -> Tensor:
    """Turns probabilities [tokens, rows] into the loss's gradient, in place, by subtracting the smoothed targets."""
    # A label's p - 1 would be rounded away when p is near 1, so minus the sum of the other probabilities is used.
    flat = probabilities.view(-1)
    flat.index_fill_(0, label_indexes, 0.0)
    flat.index_copy_(0, label_indexes, smoothing.share - probabilities.sum(1))
    if smoothing.share:
        probabilities.sub_(smoothing.per_row)
    return probabilities
