"""Bottleneck adapters: the small layers that a speech run trains inside a frozen model."""

from dataclasses import replace

import torch
from torch import nn

from lrmt.jobs.models.architecture import Adapter, Architecture, Stack
from lrmt.jobs.recipes.models import Bottleneck

_INIT_STD = 1e-3  # It is small, so that the adapted model starts out as good as the base model.


class Bottlenecks(nn.Module):
    """One adapter after each feed-forward block, ahead of that block's residual sum."""

    def __init__(self, architecture: Architecture, width: int, settings: Bottleneck) -> None:
        super().__init__()
        self._dropout = settings.dropout
        inner_width = max(1, width // settings.reduction)
        self.encoder = _adapters_for(architecture.encoder, width, inner_width)
        self.decoder = _adapters_for(architecture.decoder, width, inner_width)
        for parameter in self.parameters():
            # Biases start at zero, but take their draw too. Skipping it would change what every seed gives.
            std = _INIT_STD if parameter.ndim > 1 else 0.0
            parameter.data = torch.randn_like(parameter) * std

    def wired_into(self, architecture: Architecture) -> Architecture:
        """Returns a copy of the architecture whose feed-forward blocks use these adapters."""
        encoder = self._adapted(architecture.encoder, self.encoder)
        decoder = self._adapted(architecture.decoder, self.decoder)
        return replace(architecture, encoder=encoder, decoder=decoder)

    def _adapted(self, stack: Stack | None, adapters: nn.ModuleList) -> Stack | None:
        if stack is None:
            return None
        layers = []
        for layer, modules in zip(stack.layers, adapters, strict=True):
            adapter = Adapter(modules.get_submodule("down"), modules.get_submodule("up"), self._dropout)
            layers.append(replace(layer, feed_forward=replace(layer.feed_forward, adapter=adapter)))
        return replace(stack, layers=layers)


def _adapters_for(stack: Stack | None, width: int, inner_width: int) -> nn.ModuleList:
    layers = stack.layers if stack else []
    return nn.ModuleList(
        nn.ModuleDict({"down": nn.Linear(width, inner_width), "up": nn.Linear(inner_width, width)}) for _ in layers
    )
