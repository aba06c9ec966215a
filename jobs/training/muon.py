"""Muon: momentum whose singular values are evened out, so that a layer learns in all its directions at once.

torch's own takes the matrices one by one and always in bf16, which older cards and most CPUs only emulate.
"""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor, nn

_MOMENTUM = 0.95
_ADAM_SIZED = 0.2  # the usual root mean square of Adam's update; matching it lets both share one learning rate
_ELEMENTS_PER_STACK = 1 << 20
# Each (a, b, c) maps a singular value s to as + bs³ + cs⁵. In turn, they take 0.01 to 1 into 0.7 to 1.3.
_POLYNOMIALS = [(6.93, -18.458, 12.901), (4.016, -3.598, 0.846), (2.681, -1.929, 0.421)]


class Muon:
    def __init__(self, matrices: Sequence[nn.Parameter], weight_decay: float, dtype: torch.dtype) -> None:
        by_shape = defaultdict(list)
        for matrix in matrices:
            by_shape[matrix.shape].append(matrix)
        self._stacks: list[list[nn.Parameter]] = []
        for shape, alike in by_shape.items():
            count = max(1, _ELEMENTS_PER_STACK // shape.numel())
            self._stacks += [alike[start : start + count] for start in range(0, len(alike), count)]
        self.momenta = [stack[0].new_zeros(len(stack), *stack[0].shape) for stack in self._stacks]
        self._weight_decay = weight_decay
        self._dtype = dtype

    @torch.no_grad()
    def step(self, rate: float) -> None:
        for stack, momentum in zip(self._stacks, self.momenta, strict=True):
            gradients = torch.stack([matrix.grad for matrix in stack if matrix.grad is not None])
            ahead = gradients.lerp_(momentum.lerp_(gradients, 1 - _MOMENTUM), _MOMENTUM)  # Nesterov's
            updates = orthogonalise(ahead, self._dtype).float()
            weights: list[Tensor] = list(stack)
            torch._foreach_mul_(weights, 1 - rate * self._weight_decay)
            torch._foreach_add_(weights, updates.unbind(), alpha=-rate * _ADAM_SIZED * max(stack[0].shape) ** 0.5)


def orthogonalise(matrices: Tensor, dtype: torch.dtype) -> Tensor:
    """[count, rows, columns], with singular values brought near 1 by Newton-Schulz iteration."""
    scaled: Tensor = (matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp_min(1e-12)).to(dtype)
    is_tall = scaled.shape[1] > scaled.shape[2]
    for index, (a, b, c) in enumerate(_POLYNOMIALS):
        gram = scaled.mT @ scaled if is_tall else scaled @ scaled.mT  # the smaller of the two
        if index == 0:  # a tighter bound on the largest singular value, which saves an iteration
            bound = 1.02 * gram.float().norm(dim=(1, 2), keepdim=True).clamp_min(1e-4).to(dtype)
            gram, scaled = gram.div_(bound), scaled.div_(bound.sqrt())
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal(dim1=1, dim2=2).add_(a)
        scaled = scaled @ factor if is_tall else factor @ scaled
    return scaled
