"""The small layers that a speech run trains inside a frozen model."""

from dataclasses import replace

import torch
from torch import nn

from lrmt.jobs.models.architecture import Adapter, Architecture, Stack
from lrmt.jobs.recipes.models import Bottleneck

_FIRST_SPREAD = 1e-3  # so that the adapted model starts as good as the base


class Bottlenecks(nn.Module):
    """One after each feed-forward block, ahead of that block's residual sum."""

    def __init__(self, architecture: Architecture, width: int, settings: Bottleneck) -> None:
        super().__init__()
        self._dropout = settings.dropout
        narrow = max(1, width // settings.reduction)
        self.encoder, self.decoder = (
            nn.ModuleList(
                nn.ModuleDict({"down": nn.Linear(width, narrow), "up": nn.Linear(narrow, width)}) for _ in stack.layers
            )
            for stack in (architecture.encoder, architecture.decoder)
        )
        for parameter in self.parameters():
            parameter.data = torch.randn_like(parameter) * _FIRST_SPREAD * (parameter.ndim > 1)

    def wired_into(self, architecture: Architecture) -> Architecture:
        def adapted(stack: Stack, pairs: nn.ModuleList) -> Stack:
            adapters = [Adapter(pair.get_submodule("down"), pair.get_submodule("up"), self._dropout) for pair in pairs]
            blocks = zip(stack.layers, adapters, strict=True)
            layers = [replace(each, feed_forward=replace(each.feed_forward, adapter=added)) for each, added in blocks]
            return replace(stack, layers=layers)

        encoder, decoder = adapted(architecture.encoder, self.encoder), adapted(architecture.decoder, self.decoder)
        return replace(architecture, encoder=encoder, decoder=decoder)
