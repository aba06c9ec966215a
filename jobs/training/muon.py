"""The Muon optimizer: momentum whose singular values are evened out, so that a layer learns in all directions at once.

torch's own takes the matrices one by one, and always computes in bf16, which older cards and most CPUs only emulate.
"""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lrmt.jobs.core.private_api import foreach_add_, foreach_mul_

_MOMENTUM = 0.95
_ADAM_UPDATE_RMS = 0.2  # This is the usual size of Adam's update. Matching it lets both share one learning rate.
_ELEMENTS_PER_STACK = 1 << 20
# Each (a, b, c) maps a singular value s to as + bs³ + cs⁵. Applied in turn, they take 0.01 to 1 into 0.7 to 1.3.
_NEWTON_SCHULZ_COEFFICIENTS = [(6.93, -18.458, 12.901), (4.016, -3.598, 0.846), (2.681, -1.929, 0.421)]


class Muon:
    """Updates matrices from their gradients. Those of one shape are stacked and orthogonalised together in `dtype`."""

    def __init__(self, matrices: Sequence[nn.Parameter], weight_decay: float, dtype: torch.dtype) -> None:
        by_shape = defaultdict(list)
        for matrix in matrices:
            by_shape[matrix.shape].append(matrix)
        self._stacks: list[list[nn.Parameter]] = []
        for shape, alike in by_shape.items():
            per_stack = max(1, _ELEMENTS_PER_STACK // shape.numel())
            self._stacks += [alike[start : start + per_stack] for start in range(0, len(alike), per_stack)]
        self.momenta = [stack[0].new_zeros(len(stack), *stack[0].shape) for stack in self._stacks]
        self._weight_decay = weight_decay
        self._dtype = dtype

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Applies one update at this learning rate."""
        for stack, momentum in zip(self._stacks, self.momenta, strict=True):
            gradients = torch.stack([matrix.grad for matrix in stack if matrix.grad is not None])
            momentum.lerp_(gradients, 1 - _MOMENTUM)
            nesterov_momentum = gradients.lerp_(momentum, _MOMENTUM)
            updates = orthogonalise(nesterov_momentum, self._dtype).float()
            foreach_mul_(stack, 1 - rate * self._weight_decay)
            # The root mean square of an orthogonal matrix is one over the root of its longer side.
            foreach_add_(stack, updates.unbind(), alpha=-rate * _ADAM_UPDATE_RMS * max(stack[0].shape) ** 0.5)


def orthogonalise(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """Returns matrices [count, rows, columns] with their singular values brought near 1, by Newton-Schulz iteration."""
    scaled: Tensor = (matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp_min(1e-12)).to(dtype)
    is_tall = scaled.shape[1] > scaled.shape[2]
    for index, (a, b, c) in enumerate(_NEWTON_SCHULZ_COEFFICIENTS):
        gram = scaled.mT @ scaled if is_tall else scaled @ scaled.mT  # This is the smaller of the two Gram matrices.
        if index == 0:
            # The Gram matrix's norm bounds the largest singular value more tightly, which saves an iteration.
            bound = 1.02 * gram.float().norm(dim=(1, 2), keepdim=True).clamp_min(1e-4).to(dtype)
            gram.div_(bound)
            scaled.div_(bound.sqrt())
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal(dim1=1, dim2=2).add_(a)
        scaled = scaled @ factor if is_tall else factor @ scaled
    return scaled
