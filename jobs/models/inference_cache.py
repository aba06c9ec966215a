"""A trained translator as plain tensors and settings, which load in a moment and without transformers."""

import os
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor, nn
from torch.nn import functional

from lrmt.jobs.core import files
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.models.architecture import Architecture, Attention, FeedForward, Layer, OutputScreen, Rows, Stack
from lrmt.jobs.models.families import MAX_SOURCE_TOKENS
from lrmt.jobs.models.int8 import InputQuantiser, Int8Linear
from lrmt.jobs.models.placement import PrepackedLinear, can_prepack, expect_scattered_reads, forget
from lrmt.jobs.models.transformer import Transformer
from lrmt.jobs.runtime.decoding_size import SPARE_STEPS
from lrmt.jobs.runtime.hardware import Hardware
from lrmt.jobs.tokenizers.text_tokenizer import TextTokenizer

# The name of a cache's folder depends on this. Raise it whenever the format or a field of `Architecture` changes, so
# that older caches are rebuilt and never read.
VERSION = 3

_FILE = "model.pt"
_LONGEST_SEQUENCE = MAX_SOURCE_TOKENS + SPARE_STEPS
_LARGEST_RESIDENT_TABLE = 96 << 20
_RECORDS = {record.__name__: record for record in (Architecture, Stack, Layer, Attention, FeedForward, OutputScreen)}

# The translators of a model's several directions share one copy of its weights.
_in_use: WeakValueDictionary[Path, Transformer] = WeakValueDictionary()

_gelu_tanh = partial(functional.gelu, approximate="tanh")
# These are keyed by the names in transformers' configurations.
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": functional.relu,
    "relu6": functional.relu6,
    "gelu": functional.gelu,
    "gelu_python": functional.gelu,
    "gelu_10": lambda hidden: functional.gelu(hidden).clamp(-10, 10),
    "gelu_accurate": _gelu_tanh,
    "gelu_fast": _gelu_tanh,
    "gelu_new": _gelu_tanh,
    "gelu_python_tanh": _gelu_tanh,
    "gelu_pytorch_tanh": _gelu_tanh,
    "silu": functional.silu,
    "swish": functional.silu,
}


class _MappedRows(Rows):
    """A lookup in a large table that is mapped from the cache's file. Few rows are ever read, so none is held on to."""

    def __init__(self, module: nn.Module, offset: int) -> None:
        super().__init__(module, offset=offset)
        expect_scattered_reads(self.table)

    def __call__(self, ids: Tensor) -> Tensor:
        rows = super().__call__(ids)
        forget(self.table)  # The pages are read from the file again when they are next needed.
        return rows


@torch.no_grad()
def serialize(transformer: Transformer, tokenizer_state: dict[str, Any], folder: Path) -> None:
    """Writes a merged model that is not prepacked, and `TextTokenizer.state()`, to a new folder."""
    with files.atomically(folder) as draft:
        draft.mkdir()
        with (draft / _FILE).open("wb") as file:
            torch.save({"model": _to_plain(transformer.architecture), "tokenizer": tokenizer_state}, file)


def deserialize(folder: Path, hardware: Hardware) -> tuple[Transformer, TextTokenizer]:
    """Returns the model and the tokenizer that `serialize` wrote. The weights are mapped from the file."""
    os.utime(folder)  # `prune` leaves a cache that was used recently.
    saved = torch.load(folder / _FILE, mmap=True, weights_only=True)
    if (transformer := _in_use.get(folder)) is None:
        architecture = _from_plain(saved["model"], can_prepack(hardware.device, hardware.dtype), InputQuantiser())
        transformer = _in_use[folder] = Transformer(architecture, hardware.dtype)
    return transformer, TextTokenizer.restored(saved["tokenizer"])


def _to_plain(value: Any) -> Any:
    """Returns a part of an architecture as lists, tensors, numbers and dictionaries that each name their `kind`."""
    if is_dataclass(value):
        plain_fields = {field.name: _field_to_plain(value, field.name) for field in fields(value)}
        return {"kind": type(value).__name__, **plain_fields}
    if isinstance(value, list):
        return [_to_plain(each) for each in value]
    if isinstance(value, Rows):
        return {"kind": "rows", "table": value.table.data, "offset": value.offset}
    if isinstance(value, Int8Linear):
        return {"kind": "int8_linear", "weight": value.weight, "scales": value.scales, "bias": value.bias}
    if isinstance(value, nn.Linear):
        return {"kind": "linear", "weight": value.weight.data, "bias": None if value.bias is None else value.bias.data}
    if isinstance(value, nn.LayerNorm):
        return {"kind": "layer_norm", "weight": value.weight.data, "bias": value.bias.data, "epsilon": value.eps}
    if isinstance(value, nn.Module):
        return {"kind": "rms_norm", "weight": value.weight.data, "epsilon": value.variance_epsilon}
    return value


def _field_to_plain(record: Any, name: str) -> Any:
    value = getattr(record, name)
    if name == "layer_parameters":
        return []  # They serve only training, and moving a stack to a card.
    if name == "activation":
        if record.activation_name not in ACTIVATIONS:
            raise InputError(f"this model's activation, {value}, is not supported here; use `export`")
        return {"kind": "activation", "name": record.activation_name}
    if name == "position_bias" and value is not None:
        # The bias depends on distance alone, so its first column and first row hold all of it.
        bias = value(_LONGEST_SEQUENCE)[0]  # [heads, queries, keys]
        return {"kind": "position_bias", "by_distance": torch.cat([bias[:, 1:, 0].flip(1), bias[:, 0]], 1)}
    return _to_plain(value)


def _from_plain(value: Any, prepacks: bool, quantiser: InputQuantiser) -> Any:
    """Reverses `_to_plain`. Plain modules that hold only their tensors stand in for transformers' own."""
    if isinstance(value, list):
        return [_from_plain(each, prepacks, quantiser) for each in value]
    if not isinstance(value, dict):
        return value
    kind = value.pop("kind")
    if kind in _RECORDS:
        restored = {}
        for name, field in value.items():
            is_output_layer = kind == Architecture.__name__ and name == "output"  # The search reads it in slices.
            restored[name] = _from_plain(field, prepacks and not is_output_layer, quantiser)
        return _RECORDS[kind](**restored)
    match kind:
        case "activation":
            return ACTIVATIONS[value["name"]]
        case "rows":
            rows_class = _MappedRows if value["table"].nbytes > _LARGEST_RESIDENT_TABLE else Rows
            return rows_class(_module_with(weight=value["table"]), offset=value["offset"])
        case "position_bias":
            return partial(_position_bias, value["by_distance"])
        case "int8_linear":
            return Int8Linear(value["weight"], value["scales"], value["bias"], quantiser)
        case "linear" if prepacks:
            return PrepackedLinear(value["weight"], value["bias"])
        case "linear":
            return _module_with(weight=value["weight"], bias=value["bias"])
        case "layer_norm":
            return _module_with(weight=value["weight"], bias=value["bias"], eps=value["epsilon"])
        case "rms_norm":
            return _module_with(weight=value["weight"], variance_epsilon=value["epsilon"])
    raise ValueError(f"the inference cache holds a part of an unknown kind, {kind}")


def _module_with(**attributes: Any) -> nn.Module:
    module = nn.Module()
    vars(module).update(attributes)
    return module


def _position_bias(by_distance: Tensor, length: int) -> Tensor:
    """Takes the bias [heads, distances], with distance 0 in the middle, and returns [1, heads, length, length]."""
    positions = torch.arange(length)
    distances = positions[None] - positions[:, None]
    return by_distance[None, :, distances + _LONGEST_SEQUENCE - 1]
