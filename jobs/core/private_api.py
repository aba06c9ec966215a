"""Every call that we make to a private or unstable name in another library.

Our version ranges are open, so a later release may remove any of these names. Each function therefore looks for the
name when it is called, and otherwise reaches the same result through the library's public interface, though perhaps
more slowly. Libraries are imported inside the functions, so importing this module costs nothing.
"""

from __future__ import annotations

import ctypes
import importlib
import os
import string
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any

from lrmt.jobs.core.errors import LrmtError

if TYPE_CHECKING:
    import torch
    from torch import Tensor

_USUAL_ROWS = 256  # oneDNN lays a weight out for inputs of about this many rows.
_CPU_INFO = Path("/proc/cpuinfo")
_FLORES_MODEL_URL = "https://tinyurl.com/flores200sacrebleuspm"


# torch


def foreach_zero_(tensors: Sequence[Tensor]) -> None:
    """Sets every tensor to zero. On a GPU, the private form takes a few kernel launches for the whole list."""
    import torch

    if hasattr(torch, "_foreach_zero_"):
        torch._foreach_zero_(list(tensors))
        return
    for tensor in tensors:
        tensor.zero_()


def foreach_mul_(tensors: Sequence[Tensor], factor: float) -> None:
    """Multiplies every tensor by `factor`, in place."""
    import torch

    if hasattr(torch, "_foreach_mul_"):
        torch._foreach_mul_(list(tensors), factor)
        return
    for tensor in tensors:
        tensor.mul_(factor)


def foreach_add_(tensors: Sequence[Tensor], others: Sequence[Tensor], alpha: float) -> None:
    """Adds `alpha * others[i]` to `tensors[i]`, in place."""
    import torch

    if hasattr(torch, "_foreach_add_"):
        torch._foreach_add_(list(tensors), list(others), alpha=alpha)
        return
    for tensor, other in zip(tensors, others, strict=True):
        tensor.add_(other, alpha=alpha)


def has_int8_kernel() -> bool:
    """Returns whether `Int8Kernel` has oneDNN's kernel. Its fallback is slower than multiplying in fp32."""
    import torch

    operators = torch.ops.onednn
    return hasattr(operators, "qlinear_prepack") and hasattr(operators, "qlinear_pointwise") and cpu_supports("avx2")


class Int8Kernel:
    """Multiplies uint8 inputs by an int8 weight [outputs, inputs] on a CPU, and by each output's scale.

    It keeps a copy of the weight. An input of `zero_point` stands for zero.
    """

    def __init__(self, weight: Tensor, scales: Tensor, zero_point: int) -> None:
        import torch

        self._scales = scales
        self._zero_point = zero_point
        self._multiply = None
        if has_int8_kernel():
            self._multiply = torch.ops.onednn.qlinear_pointwise.default
            self._weight = torch.ops.onednn.qlinear_prepack(weight, [_USUAL_ROWS, weight.shape[1]])
            self._weight_zero_points = torch.zeros(len(weight), dtype=torch.int64)
        else:
            self._weight = weight.clone()

    def __call__(self, inputs: Tensor, dtype: torch.dtype) -> Tensor:
        """Takes inputs [rows, inputs], and returns the product [rows, outputs] in fp32 or bf16."""
        if self._multiply is None:
            exact: Tensor = (inputs.double() - self._zero_point) @ self._weight.double().t()
            return (exact * self._scales).to(dtype)
        weight = self._weight, self._scales, self._weight_zero_points
        output: Tensor = self._multiply(inputs, 1.0, self._zero_point, *weight, None, 1.0, 0, dtype, "none", [], "")
        return output


@cache
def int8_weight_levels() -> int:
    """Returns the largest weight for which `Int8Kernel` is exact.

    A processor without VNNI adds each two products in 16 bits, which overflow unless the weights keep to 7 bits.
    """
    import torch

    width = 64
    kernel = Int8Kernel(torch.full((width, width), 127, dtype=torch.int8), torch.ones(width), zero_point=0)
    product = kernel(torch.full((width, width), 255, dtype=torch.uint8), torch.float32)
    return 127 if (product == width * 127 * 255).all() else 63


def pack_linear_weight(weight: Tensor) -> Tensor:
    """Returns a copy of a CPU weight [outputs, inputs] for `packed_linear`, in the layout of oneDNN's kernels.

    Without oneDNN's operators, the copy is a plain one.
    """
    import torch

    operators = torch.ops.mkldnn
    if not (hasattr(operators, "_reorder_linear_weight") and hasattr(operators, "_linear_pointwise")):
        return weight.clone()
    packed: Tensor = operators._reorder_linear_weight(weight, _USUAL_ROWS)
    return packed


def packed_linear(hidden: Tensor, packed_weight: Tensor, bias: Tensor | None) -> Tensor:
    """Applies a linear layer to hidden [rows, inputs], with a weight from `pack_linear_weight`."""
    import torch

    if not packed_weight.is_mkldnn:
        return torch.nn.functional.linear(hidden, packed_weight, bias)
    output: Tensor = torch.ops.mkldnn._linear_pointwise(hidden, packed_weight, bias, "none", [], "")
    return output


def cpu_supports(feature: str) -> bool:
    """Returns whether the processor has an instruction set, such as `avx512_bf16`, and torch may use it."""
    import torch

    if feature.startswith("avx512") and torch.backends.cpu.get_cpu_capability() != "AVX512":
        return False
    if hasattr(torch.cpu, "get_capabilities"):
        return bool(torch.cpu.get_capabilities().get(feature))
    return _CPU_INFO.exists() and feature in _CPU_INFO.read_text().split()


def openmp_parallel() -> Callable[..., int] | None:
    """Returns `GOMP_parallel` from the OpenMP library that torch uses, or None if torch does not use GNU's.

    Other packages bring their own copies of OpenMP, so the name is looked up through one of torch's libraries.
    """
    import torch

    library = getattr(getattr(torch, "_C", None), "__file__", None)
    if library is None:
        library = Path(torch.__file__).with_name("lib") / "libtorch_cpu.so"
    try:
        return getattr(ctypes.CDLL(str(library)), "GOMP_parallel", None)
    except OSError:
        return None


# bitsandbytes


def import_bitsandbytes() -> ModuleType:
    """Imports bitsandbytes without letting it download and run native code. Call this before using PEFT too.

    On a CPU with AVX512-BF16, the import asks the `kernels` package for a library from the hub. Only the repacked
    weights of bitsandbytes' own layer use that library, and we never make those. There is no setting for this, so
    during the import `kernels` is a stand-in that has no library to give, and bitsandbytes uses the code that it was
    installed with. A release that no longer asks for `kernels` is imported as usual.
    """
    stand_in = ModuleType("kernels")
    vars(stand_in)["get_kernel"] = lambda *_, **__: SimpleNamespace(gemm_4bit_forward=None)
    real = sys.modules.get("kernels")
    sys.modules["kernels"] = stand_in
    try:
        return importlib.import_module("bitsandbytes")
    finally:
        if real is None:
            del sys.modules["kernels"]
        else:
            sys.modules["kernels"] = real


# datasets


@contextmanager
def datasets_without_torch() -> Iterator[None]:
    """Keeps `datasets` from importing torch while the block opens a streaming dataset.

    It would import torch only to share a counter with data loaders, which we do not use. Without the switch, the
    block gives the same dataset a few seconds later.
    """
    import datasets

    config: Any = getattr(datasets, "config", None)
    if not hasattr(config, "TORCH_AVAILABLE"):
        yield
        return
    was_available = config.TORCH_AVAILABLE
    config.TORCH_AVAILABLE = False
    try:
        yield
    finally:
        config.TORCH_AVAILABLE = was_available


# CTranslate2


def ctranslate2_model_spec(loader_name: str, model: Any) -> Any:
    """Returns CTranslate2's description of a transformers model, from its loader of that name, such as `T5Loader`.

    This alone has no fallback. CTranslate2's public converter writes its files without showing the description, and
    would give a trained Marian model the wrong start token, so the export is refused instead.
    """
    from ctranslate2.converters import transformers as loaders

    loader = getattr(loaders, loader_name, None)
    if loader is None or not hasattr(loader, "get_model_spec"):
        raise LrmtError(
            f"the installed CTranslate2 has no {loader_name}, which this export needs. Install the version in "
            "constraints.txt, or export in another format."
        )
    return loader().get_model_spec(model)


# sacreBLEU


def sacrebleu_statistics(metric: Any, hypothesis: str, references: Sequence[str]) -> list[float]:
    """Returns one sentence's counts under a BLEU, CHRF or TER object. A corpus's counts are the sum of these."""
    from sacrebleu.metrics import BLEU, TER

    reference_streams = [[reference] for reference in references]
    if hasattr(metric, "_extract_corpus_statistics"):
        (counts,) = metric._extract_corpus_statistics([hypothesis], reference_streams)
        return list(counts)
    if isinstance(metric, BLEU):
        score = metric.corpus_score([hypothesis], reference_streams)
        return [score.sys_len, score.ref_len, *score.counts, *score.totals]
    if isinstance(metric, TER):
        score = metric.corpus_score([hypothesis], reference_streams)
        return [score.num_edits, score.ref_length]
    # sacreBLEU publishes no counts for chrF. It scores each sentence against the reference that suits it best.
    candidates = [_chrf_statistics(metric, hypothesis, reference) for reference in references]
    return max(candidates, key=lambda counts: _chrf_score(metric, counts))


def sacrebleu_score(metric: Any, counts: Sequence[float]) -> float:
    """Returns the score, from 0 to 100, for the counts of `sacrebleu_statistics` or for a sum of them."""
    if hasattr(metric, "_compute_score_from_stats"):
        return float(metric._compute_score_from_stats(list(counts)).score)

    from sacrebleu.metrics import BLEU, TER

    if isinstance(metric, BLEU):
        order = metric.max_ngram_order
        score = metric.compute_bleu(
            correct=list(counts[2 : 2 + order]),
            total=list(counts[2 + order :]),
            sys_len=int(counts[0]),
            ref_len=int(counts[1]),
            smooth_method=metric.smooth_method,
            smooth_value=metric.smooth_value,
            effective_order=metric.effective_order,
            max_ngram_order=order,
        )
        return float(score.score)
    if isinstance(metric, TER):
        edits, reference_length = counts[:2]
        if reference_length:
            return 100 * (edits / reference_length)
        return 100.0 if edits else 0.0
    return _chrf_score(metric, counts)


def _chrf_statistics(metric: Any, hypothesis: str, reference: str) -> list[float]:
    """Returns three counts for each order of n-gram: the hypothesis's, the reference's, and those in both."""
    counts: list[float] = []
    for written, expected in zip(_chrf_ngrams(metric, hypothesis), _chrf_ngrams(metric, reference), strict=True):
        # A hypothesis is not blamed for n-grams of an order that the reference is too short to have.
        counts += [written.total() if expected else 0, expected.total(), (written & expected).total()]
    return counts


def _chrf_ngrams(metric: Any, sentence: str) -> list[Counter[tuple[str, ...]]]:
    """Returns the n-grams of each order, first of characters and then of words, at chrF's default settings."""
    words = []
    for word in sentence.split():
        if len(word) > 1 and word[-1] in string.punctuation:
            words += [word[:-1], word[-1]]
        elif len(word) > 1 and word[0] in string.punctuation:
            words += [word[0], word[1:]]
        else:
            words.append(word)
    ngrams = []
    for units, highest_order in (("".join(words), metric.char_order), (words, metric.word_order)):
        for order in range(1, highest_order + 1):
            ngrams.append(Counter(tuple(units[start : start + order]) for start in range(len(units) - order + 1)))
    return ngrams


def _chrf_score(metric: Any, counts: Sequence[float]) -> float:
    """Returns the F-score of the mean precision and recall, over the orders of n-gram that both sides have."""
    precision, recall, orders = 0.0, 0.0, 0
    for written, expected, matched in zip(counts[0::3], counts[1::3], counts[2::3], strict=True):
        if written and expected:
            precision += matched / written
            recall += matched / expected
            orders += 1
    if not precision + recall:
        return 0.0
    precision, recall = precision / orders, recall / orders
    recall_weight: float = metric.beta**2
    return 100 * ((1 + recall_weight) * precision * recall / (recall_weight * precision + recall))


def flores_model_location() -> tuple[str, Path]:
    """Returns the address of spBLEU's SentencePiece model, and the path at which sacreBLEU looks for its copy."""
    from sacrebleu.tokenizers import tokenizer_spm

    url = _FLORES_MODEL_URL
    if hasattr(tokenizer_spm, "SPM_MODELS"):
        url = tokenizer_spm.SPM_MODELS["flores200"]["url"]
    folder = os.environ.get("SACREBLEU", Path.home() / ".sacrebleu")
    if hasattr(tokenizer_spm, "SACREBLEU_DIR"):
        folder = tokenizer_spm.SACREBLEU_DIR
    return url, Path(folder) / "models" / url.rpartition("/")[2]
