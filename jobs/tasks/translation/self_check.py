"""Proof, on this device and in each precision it may use, that training and decoding compute the right thing.

It builds a tiny NLLB-like model, so it needs no download and takes seconds.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import transformers
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from lrmt.jobs.decoding.beam_search import beam_search
from lrmt.jobs.decoding.kv_cache import KVCache
from lrmt.jobs.decoding.next_tokens import NextTokens
from lrmt.jobs.models.base_model import BaseModel
from lrmt.jobs.models.loading import TrainableModel, load_for_scoring
from lrmt.jobs.recipes.models import Lora, Model
from lrmt.jobs.recipes.phases import Phase
from lrmt.jobs.runtime.device import gibibytes
from lrmt.jobs.runtime.hardware import Hardware, open_device
from lrmt.jobs.tokenizers.examples import Example
from lrmt.jobs.training.losses import ExactLoss, SampledLoss
from lrmt.jobs.training.optimizer import Optimizer
from lrmt.jobs.training.packed_accumulation import PackedGradientAccumulator, label_count

_TOLERANCE = {"fp32": 1e-3, "fp16": 0.03, "bf16": 0.1}
_TF32_TOLERANCE = 5e-3  # By default, cuDNN convolves fp32 with a 10-bit mantissa on Ampere and newer cards.
_PAD, _END, _USED_TOKENS = 1, 2, 64


def check_device() -> list[tuple[str, str, str]]:
    """(what was checked, ok or failed, detail) for each check."""
    device = open_device(None)
    checks = [("device", "ok", device.label), ("memory", "ok", f"{gibibytes(device.available)} available")]
    checks.append(("precision", "ok", ", else ".join(device.precisions("auto", overflows_in_fp16=False))))
    trials: dict[str, Callable[[BaseModel, Hardware], tuple[bool, str]]] = {
        "gradients": _gradients_match,
        "QLoRA": _qlora_learns,
        "decoding": _decoding_matches,
        "convolution": lambda _, hardware: _convolution_matches(hardware),
    }
    with tempfile.TemporaryDirectory() as folder:
        base = _tiny_model(Path(folder))
        for precision in device.native_precisions:
            for name, trial in trials.items():
                try:
                    passed, detail = trial(base, Hardware.of(device, precision))
                except Exception as error:  # a broken driver or library may raise anything
                    passed, detail = False, f"{type(error).__name__}: {error}"
                checks.append((f"{name}, {precision}", "ok" if passed else "failed", detail))
    return checks


def _tiny_model(folder: Path) -> BaseModel:
    torch.manual_seed(0)
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 256, "layerdrop": 0.0}
    shape = {f"{side}_{key}": size for side in ("encoder", "decoder") for key, size in sizes.items()}
    config = transformers.M2M100Config(vocab_size=4102, d_model=128, dropout=0.0, attention_dropout=0.0, **shape)
    config.init_std = 0.06  # at the default, the frozen output layer is too faint for an adapter to steer
    transformers.M2M100ForConditionalGeneration(config).save_pretrained(folder)
    return BaseModel(str(folder), folder)


def _examples(seed: int) -> list[Example]:
    generator = np.random.default_rng(seed)
    sources = [generator.integers(4, _USED_TOKENS, generator.integers(4, 40), np.int32) for _ in range(16)]
    return [Example(source, np.pad(source[:-1], 1, constant_values=_END)) for source in sources]


def _padded(sequences: list[np.ndarray], padding: int) -> Tensor:
    return pad_sequence([torch.from_numpy(each).long() for each in sequences], batch_first=True, padding_value=padding)


def _gradients_match(base: BaseModel, hardware: Hardware) -> tuple[bool, str]:
    model = TrainableModel(base, Model(base=base.name, adapter=None), hardware)
    gradients = PackedGradientAccumulator(
        model.transformer,
        ExactLoss(model.transformer.architecture),
        model.parameters,
        512,
        hardware.device.type == "cuda",
    )
    reference = transformers.M2M100ForConditionalGeneration.from_pretrained(base.folder)
    scale, errors = 256.0, []
    for examples in map(_examples, range(4)):  # on CUDA: a plain pass, then new and reused graphs
        gradients.compute(examples, scale)
        sources, labels = _padded([each.source for each in examples], _PAD), [each.target[1:] for each in examples]
        loss = reference(input_ids=sources, attention_mask=sources != _PAD, labels=_padded(labels, -100)).loss
        expected = torch.cat([each.flatten() for each in torch.autograd.grad(loss, list(reference.parameters()))])
        ours = torch.cat([each.grad.flatten() for each in model.parameters if each.grad is not None]).cpu() / scale
        errors.append((ours - expected).norm() / expected.norm())
    worst = float(torch.stack(errors).max())
    return worst < _TOLERANCE[hardware.precision], f"differ from transformers' by {worst:.1e}"


def _qlora_learns(base: BaseModel, hardware: Hardware) -> tuple[bool, str]:
    settings = Model(base=base.name, quantization="nf4", adapter=Lora(targets=["all-linear"]))
    model = TrainableModel(base, settings, hardware)
    loss = SampledLoss(model.transformer.architecture, np.arange(_USED_TOKENS, dtype=np.int32))
    gradients = PackedGradientAccumulator(
        model.transformer, loss, model.parameters, 2048, hardware.device.type == "cuda"
    )
    optimizer = Optimizer(model.parameters, Phase(name="check", corpus="check"), hardware)
    losses = []
    for examples in map(_examples, range(20)):
        losses.append(float(gradients.compute(examples, optimizer.loss_scale)) / label_count(examples))
        optimizer.step(1e-2)
    return losses[-1] < losses[0] - 0.3, f"loss fell from {losses[0]:.2f} to {losses[-1]:.2f}"


@torch.no_grad()
def _decoding_matches(base: BaseModel, hardware: Hardware) -> tuple[bool, str]:
    """Compares the winners' scores: a random model has near ties that rounding may break either way."""
    sources, beams, length = _padded([each.source for each in _examples(0)], _PAD), 4, 20
    reference = transformers.M2M100ForConditionalGeneration.from_pretrained(base.folder)
    options = {"num_beams": beams, "max_new_tokens": length, "output_scores": True, "return_dict_in_generate": True}
    expected = reference.generate(input_ids=sources, attention_mask=sources != _PAD, **options).sequences_scores

    transformer = load_for_scoring(base, None, hardware)
    ids = sources.to(hardware.device)
    memory = transformer.encode(torch.stack([ids, torch.arange(ids.shape[1]).to(ids).expand_as(ids), ids != _PAD]))
    state = KVCache(transformer, memory.view(*ids.shape, -1), ids != _PAD, beams, length)
    found = beam_search(state, NextTokens(transformer.architecture, _PAD), [_END], _END, [length] * len(ids), beams)
    worst = float((torch.tensor([float(each.score) for each in found]) - expected).abs().max())
    return worst < _TOLERANCE[hardware.precision], f"scores differ from transformers' by {worst:.1e}"


def _convolution_matches(hardware: Hardware) -> tuple[bool, str]:
    """Speech models convolve through cuDNN, which can be missing or wrong on a card that multiplies matrices well."""
    generator = torch.Generator().manual_seed(0)
    frames, kernel = torch.randn(1, 256, 400, generator=generator), torch.randn(256, 256, 3, generator=generator) / 32

    def output_and_gradient(device: torch.device, dtype: torch.dtype) -> list[Tensor]:
        inputs = frames.to(device, dtype, copy=True).requires_grad_()
        output = functional.conv1d(inputs, kernel.to(device, dtype), stride=2)
        (gradient,) = torch.autograd.grad(output, inputs, output.detach())
        return [each.detach().cpu().double() for each in (output, gradient)]

    found = output_and_gradient(hardware.device, hardware.dtype)
    expected = output_and_gradient(torch.device("cpu"), torch.float64)
    errors = [(ours - exact).norm() / exact.norm() for ours, exact in zip(found, expected, strict=True)]
    worst = float(torch.stack(errors).max())
    return worst < max(_TOLERANCE[hardware.precision], _TF32_TOLERANCE), f"differs from the CPU's fp64 by {worst:.1e}"
