"""The checks of `lrmt-jobs doctor`, which prove that training and decoding compute the right thing on this device.

They run in each precision that the device may use. The model is a tiny one like NLLB, so they need no download and take
only seconds.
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
from lrmt.jobs.training.losses import ChunkedCrossEntropyLoss, SampledSoftmaxLoss
from lrmt.jobs.training.optimizer import Optimizer
from lrmt.jobs.training.packed_accumulation import PackedGradientAccumulator, label_count

_TOLERANCE = {"fp32": 1e-3, "fp16": 0.03, "bf16": 0.1}
_TF32_TOLERANCE = 5e-3  # By default, cuDNN convolves fp32 with a 10-bit mantissa on Ampere and newer cards.
_PAD = 1
_END = 2
_USED_TOKENS = 64
_IGNORED_LABEL = -100  # transformers leaves this label out of its loss.


def check_device() -> list[tuple[str, str, str]]:
    """Runs every check. Returns each one's name, its outcome, which is "ok" or "failed", and a detail."""
    device = open_device(None)
    checks = [
        ("device", "ok", device.label),
        ("memory", "ok", f"{gibibytes(device.available)} available"),
        ("precision", "ok", ", else ".join(device.precisions("auto", overflows_in_fp16=False))),
    ]
    # Each trial returns whether it passed, and what it measured.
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
                except Exception as error:  # A broken driver or library may raise anything.
                    passed, detail = False, f"{type(error).__name__}: {error}"
                checks.append((f"{name}, {precision}", "ok" if passed else "failed", detail))
    return checks


def _tiny_model(folder: Path) -> BaseModel:
    torch.manual_seed(0)
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 256, "layerdrop": 0.0}
    shape = {f"{side}_{key}": size for side in ("encoder", "decoder") for key, size in sizes.items()}
    config = transformers.M2M100Config(vocab_size=4102, d_model=128, dropout=0.0, attention_dropout=0.0, **shape)
    config.init_std = 0.06  # At the default, the frozen output layer is too faint for an adapter to steer.
    transformers.M2M100ForConditionalGeneration(config).save_pretrained(folder)
    return BaseModel(str(folder), folder)


def _examples(seed: int) -> list[Example]:
    """Returns an update's worth of random sentences, each with a copy of itself as its target."""
    generator = np.random.default_rng(seed)
    sources = [generator.integers(4, _USED_TOKENS, generator.integers(4, 40), np.int32) for _ in range(16)]
    return [Example(source, np.pad(source[:-1], 1, constant_values=_END)) for source in sources]


def _padded(sequences: list[np.ndarray], padding: int) -> Tensor:
    return pad_sequence([torch.from_numpy(each).long() for each in sequences], batch_first=True, padding_value=padding)


def _accumulator(
    model: TrainableModel, loss: ChunkedCrossEntropyLoss, micro_batch_tokens: int
) -> PackedGradientAccumulator:
    use_graphs = model.transformer.device.type == "cuda"
    return PackedGradientAccumulator(model.transformer, loss, model.parameters, micro_batch_tokens, use_graphs)


def _gradients_match(base: BaseModel, hardware: Hardware) -> tuple[bool, str]:
    """Compares the gradients of a full fine-tune with those that transformers computes on the CPU in fp32."""
    model = TrainableModel(base, Model(base=base.name, adapter=None), hardware)
    accumulator = _accumulator(model, ChunkedCrossEntropyLoss(model.transformer.architecture), micro_batch_tokens=512)
    reference = transformers.M2M100ForConditionalGeneration.from_pretrained(base.folder)
    loss_scale = 256.0
    errors = []
    # On CUDA, these updates cover a pass without a graph, new graphs and reused ones.
    for examples in map(_examples, range(4)):
        accumulator.compute(examples, loss_scale)
        ours = torch.cat([each.grad.flatten() for each in model.parameters if each.grad is not None]).cpu() / loss_scale
        sources = _padded([each.source for each in examples], _PAD)
        labels = _padded([each.target[1:] for each in examples], _IGNORED_LABEL)
        loss = reference(input_ids=sources, attention_mask=sources != _PAD, labels=labels).loss
        expected = torch.cat([each.flatten() for each in torch.autograd.grad(loss, list(reference.parameters()))])
        errors.append((ours - expected).norm() / expected.norm())
    worst = float(torch.stack(errors).max())
    return worst < _TOLERANCE[hardware.precision], f"differ from transformers' by {worst:.1e}"


def _qlora_learns(base: BaseModel, hardware: Hardware) -> tuple[bool, str]:
    """Trains LoRA on NF4 weights with the sampled softmax, and requires the loss to fall."""
    settings = Model(base=base.name, quantization="nf4", adapter=Lora(targets=["all-linear"]))
    model = TrainableModel(base, settings, hardware)
    loss = SampledSoftmaxLoss(model.transformer.architecture, np.arange(_USED_TOKENS, dtype=np.int32))
    accumulator = _accumulator(model, loss, micro_batch_tokens=2048)
    optimizer = Optimizer(model.parameters, Phase(name="check", corpus="check"), hardware)
    losses = []
    for examples in map(_examples, range(20)):
        losses.append(float(accumulator.compute(examples, optimizer.loss_scale)) / label_count(examples))
        optimizer.step(1e-2)
    return losses[-1] < losses[0] - 0.3, f"loss fell from {losses[0]:.2f} to {losses[-1]:.2f}"


@torch.no_grad()
def _decoding_matches(base: BaseModel, hardware: Hardware) -> tuple[bool, str]:
    """Compares beam search with transformers' by the winners' scores.

    Their tokens may differ, because a random model has near ties that rounding can break either way.
    """
    beams = 4
    length = 20
    sources = _padded([each.source for each in _examples(0)], _PAD)
    reference = transformers.M2M100ForConditionalGeneration.from_pretrained(base.folder)
    options = {"num_beams": beams, "max_new_tokens": length, "output_scores": True, "return_dict_in_generate": True}
    expected = reference.generate(input_ids=sources, attention_mask=sources != _PAD, **options).sequences_scores

    transformer = load_for_scoring(base, None, hardware)
    ids = sources.to(hardware.device)
    is_token = ids != _PAD
    positions = torch.arange(ids.shape[1]).to(ids).expand_as(ids)
    encoder_output = transformer.encode(torch.stack([ids, positions, is_token])).view(*ids.shape, -1)
    cache = KVCache(transformer, encoder_output, is_token, beams, length)
    next_tokens = NextTokens(transformer.architecture, _PAD)
    found = beam_search(cache, next_tokens, prompt=[_END], end=_END, caps=[length] * len(ids), beams=beams)
    worst = float((torch.tensor([float(each.score) for each in found]) - expected).abs().max())
    return worst < _TOLERANCE[hardware.precision], f"scores differ from transformers' by {worst:.1e}"


def _convolution_matches(hardware: Hardware) -> tuple[bool, str]:
    """Speech models convolve through cuDNN, which can be missing or wrong on a card that multiplies matrices well."""
    generator = torch.Generator().manual_seed(0)
    frames = torch.randn(1, 256, 400, generator=generator)
    kernel = torch.randn(256, 256, 3, generator=generator) / 32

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
