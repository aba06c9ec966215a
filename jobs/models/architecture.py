"""One description of a Transformer, which each family fills with the modules of its transformers model.

The weights stay where transformers and PEFT expect them, so those libraries do the saving and loading. This module
does not import torch, because the families import it, and `submit` imports the families.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from torch import Tensor, nn

Activation: TypeAlias = "Callable[[Tensor], Tensor]"
Lookup: TypeAlias = "Callable[[Tensor], Tensor]"  # From indexes [n] to vectors [n, width].


class Rows:
    """A lookup in a module's table. It reads the table at each call, since the table may be moved or resized."""

    def __init__(self, module: Any, attribute: str = "weight", offset: int = 0) -> None:
        self._module = module
        self._attribute = attribute
        self.offset = offset  # The row that index 0 stands for.

    @property
    def table(self) -> Tensor:
        table: Tensor = getattr(self._module, self._attribute)
        return table

    def __call__(self, ids: Tensor) -> Tensor:
        import torch

        if self.offset:
            ids = ids + self.offset
        return torch.nn.functional.embedding(ids, self.table, getattr(self._module, "padding_idx", None))


@dataclass(frozen=True)
class Attention:
    """The norm and the four projections of one attention block."""

    norm: nn.Module
    query: nn.Module
    key: nn.Module
    value: nn.Module
    output: nn.Module


@dataclass(frozen=True)
class Adapter:
    """A bottleneck adapter, which adds `up(gelu(down(x)))` to the output `x` of a feed-forward block."""

    down: nn.Module
    up: nn.Module
    dropout: float


@dataclass(frozen=True)
class FeedForward:
    """A block that computes `down(activation(up(x)))`, or `down(activation(up(x)) * gate(x))` if it has a gate."""

    norm: nn.Module
    up: nn.Module
    activation: Activation
    activation_name: str  # As transformers' configurations name it, such as "relu" or "gelu_new".
    down: nn.Module
    gate: nn.Module | None = None
    adapter: Adapter | None = None


@dataclass(frozen=True)
class Layer:
    """One Transformer layer. Only a decoder that follows an encoder has cross-attention."""

    self_attention: Attention
    cross_attention: Attention | None
    feed_forward: FeedForward


@dataclass(frozen=True)
class Stack:
    """An encoder or a decoder."""

    layers: list[Layer]
    layer_parameters: list[nn.Parameter]  # All the parameters inside `layers`, including any of LoRA.
    heads: int
    tokens: Lookup | None = None  # A speech encoder has none, since it is given frames.
    token_scale: float = 1.0
    positions: Lookup | None = None  # Positions count from 0.
    position_bias: Callable[[int], Tensor] | None = None  # From a length to [1, heads, length, length].
    embedding_norm: nn.Module | None = None
    final_norm: nn.Module | None = None


@dataclass(frozen=True)
class OutputScreen:
    """A rough and quick copy of the output layer, or of some of its rows, which finds the likely tokens."""

    ids: Tensor  # These are the tokens of the slices' outputs, end to end.
    slices: list[nn.Module]


@dataclass(frozen=True)
class Architecture:
    """A whole model. An encoder-only model has no decoder, and a decoder-only model has no encoder."""

    encoder: Stack | None
    decoder: Stack | None
    norm_first: bool  # Whether a block's norm comes before it (pre-norm) or after its residual sum (post-norm).
    attention_scale: float
    output: nn.Linear  # It shares its weight with `decoder.tokens` when the model ties them.
    output_rows: Lookup  # The rows of `output`, for a sampled softmax.
    output_bias: Tensor | None = None  # [1, vocabulary]
    output_screen: OutputScreen | None = None
    output_scale: float = 1.0
    dropout: float = 0.0
    attention_dropout: float = 0.0
    activation_dropout: float = 0.0
    final_dropout: float = 0.0
    # When some rows of a frozen output layer are trained: their ids, and the fp32 copies that take their gradients.
    trained_output: tuple[Tensor, Tensor] | None = None

    @property
    def stacks(self) -> list[Stack]:
        """The encoder and then the decoder, as far as the model has them."""
        return [stack for stack in (self.encoder, self.decoder) if stack is not None]

    @property
    def layer_parameters(self) -> list[nn.Parameter]:
        return [parameter for stack in self.stacks for parameter in stack.layer_parameters]

    def map_stacks(self, change: Callable[[Stack], Stack]) -> Architecture:
        """Returns a copy in which `change` has been applied to each stack, the encoder first."""
        encoder = change(self.encoder) if self.encoder else None
        decoder = change(self.decoder) if self.decoder else None
        return replace(self, encoder=encoder, decoder=decoder)
