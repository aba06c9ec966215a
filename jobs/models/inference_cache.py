"""A trained translator as plain tensors and settings, which load in a moment and without transformers."""

import os
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from lrmt.jobs.core import files
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.models import architecture as parts
from lrmt.jobs.models.families import MAX_SOURCE_TOKENS
from lrmt.jobs.models.placement import PrepackedLinear, can_prepack
from lrmt.jobs.models.transformer import Transformer
from lrmt.jobs.runtime.decoding_size import SPARE_STEPS
from lrmt.jobs.runtime.hardware import Hardware
from lrmt.jobs.tokenizers.text_tokenizer import TextTokenizer

VERSION = 1
_FILE = "model.pt"
_LONGEST = MAX_SOURCE_TOKENS + SPARE_STEPS
_KINDS = {
    kind.__name__: kind for kind in (parts.Architecture, parts.Stack, parts.Layer, parts.Attention, parts.FeedForward)
}
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": functional.relu,
    "gelu": functional.gelu,
    "gelu-tanh": partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
}


@torch.no_grad()
def keep_model(transformer: Transformer, codec_state: dict[str, Any], folder: Path) -> None:
    with files.atomically(folder) as draft:
        draft.mkdir()
        with (draft / _FILE).open("wb") as file:
            torch.save({"model": _frozen(transformer.architecture), "codec": codec_state}, file)


def open_kept_model(folder: Path, hardware: Hardware) -> tuple[Transformer, TextTokenizer]:
    os.utime(folder)  # so that `prune` leaves it
    saved = torch.load(folder / _FILE, mmap=True, weights_only=True)
    architecture = _thawed(saved["model"], can_prepack(hardware.device, hardware.dtype))
    return Transformer(architecture, hardware.dtype), TextTokenizer.restored(saved["codec"])


def _frozen(value: Any, name: str = "") -> Any:
    if is_dataclass(value):
        named = {each.name: _frozen(getattr(value, each.name), each.name) for each in fields(value)}
        return {"kind": type(value).__name__, **named}
    if isinstance(value, list):
        return [] if name == "layer_parameters" else list(map(_frozen, value))
    if name == "activation":
        return {"kind": "activation", "name": _name_of(value)}
    if isinstance(value, nn.Module):
        kind = "linear" if isinstance(value, nn.Linear) else "layer_norm" if isinstance(value, nn.LayerNorm) else "rms"
        bias, epsilon = getattr(value, "bias", None), getattr(value, "eps", getattr(value, "variance_epsilon", None))
        saved = {"weight": value.weight.data, "bias": None if bias is None else bias.data, "epsilon": epsilon}
        return {"kind": kind, **saved}
    if isinstance(value, parts.Rows):
        return {"kind": "rows", "table": value.table.data, "offset": value.offset}
    if name == "position_bias" and value:  # it depends on distance alone, so a row and a column hold all of it
        bias = value(_LONGEST)[0]
        return {"kind": "position_bias", "by_distance": torch.cat([bias[:, 1:, 0].flip(1), bias[:, 0]], 1)}
    return value


def _thawed(value: Any, prepacks: bool) -> Any:
    if isinstance(value, list):
        return [_thawed(each, prepacks) for each in value]
    if not isinstance(value, dict):
        return value
    if (kind := value.pop("kind")) in _KINDS:
        is_top = kind == "Architecture"  # its output layer is read in slices
        return _KINDS[kind](**{k: _thawed(v, prepacks and not (is_top and k == "output")) for k, v in value.items()})
    if kind == "activation":
        return _ACTIVATIONS[value["name"]]
    if kind == "rows":
        return parts.Rows(_holder(weight=value["table"]), offset=value["offset"])
    if kind == "position_bias":
        return partial(_position_bias, value["by_distance"])
    if kind == "linear" and prepacks:
        return PrepackedLinear(value["weight"], value["bias"])
    if kind == "rms":
        return _holder(weight=value["weight"], variance_epsilon=value["epsilon"])
    return _holder(weight=value["weight"], bias=value["bias"], eps=value["epsilon"])


def _holder(**attributes: Any) -> nn.Module:
    module = nn.Module()
    vars(module).update(attributes)
    return module


def _position_bias(by_distance: Tensor, length: int) -> Tensor:
    positions = torch.arange(length)
    return by_distance[None, :, positions[None] - positions[:, None] + _LONGEST - 1]


def _name_of(activation: Callable[[Tensor], Tensor]) -> str:
    sample = torch.linspace(-4, 4, 33)
    for name, known in _ACTIVATIONS.items():
        if torch.allclose(activation(sample.clone()), known(sample), atol=1e-5):
            return name
    raise InputError(f"this model's activation, {activation}, is not supported here; use `export`")
