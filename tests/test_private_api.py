"""Each private call into another library gives the same result once the library has removed the private name."""

import ctypes
import subprocess
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from sacrebleu.metrics import BLEU, CHRF, TER

from lrmt.jobs.core import private_api
from lrmt.jobs.core.errors import LrmtError


class PublicOnly:
    """An object as seen from outside a release that renamed its private members. Its own methods still find them."""

    def __init__(self, real):
        self.real = real

    @property
    def __class__(self):
        return type(self.real)

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.real, name)


def random_tensors(seed):
    generator = torch.Generator().manual_seed(seed)
    return [torch.randn(shape, generator=generator) for shape in ((5, 37), (129,), (2, 3, 4))]


@pytest.mark.slow
def test_importing_the_module_imports_no_library():
    check = "import sys, lrmt.jobs.core.private_api; print({'torch', 'numpy', 'sacrebleu'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("foreach_zero_", ()), ("foreach_mul_", (0.3,)), ("foreach_add_", (random_tensors(1), -0.7))],
)
def test_operations_on_lists_of_tensors(name, arguments, monkeypatch):
    expected, found = random_tensors(0), random_tensors(0)
    getattr(private_api, name)(expected, *arguments)
    monkeypatch.delattr(torch, f"_{name}")
    getattr(private_api, name)(found, *arguments)
    assert all(map(torch.equal, found, expected))
    assert not any(map(torch.equal, found, random_tensors(0)))


def test_the_int8_product_is_exact(monkeypatch):
    generator = torch.Generator().manual_seed(0)
    levels = private_api.int8_weight_levels()
    inputs = torch.randint(256, (3, 64), generator=generator, dtype=torch.uint8)
    weight = torch.randint(-levels, levels + 1, (500, 64), generator=generator, dtype=torch.int8)
    expected = private_api.Int8Kernel(weight, torch.full((500,), 0.5), 128)(inputs, torch.float32)
    monkeypatch.setattr(torch.ops, "onednn", SimpleNamespace())
    assert not private_api.has_int8_kernel()
    assert torch.equal(private_api.Int8Kernel(weight, torch.full((500,), 0.5), 128)(inputs, torch.float32), expected)


@pytest.mark.parametrize("has_bias", [False, True])
def test_a_packed_linear_layer_needs_its_original_weight_no_longer(has_bias, monkeypatch):
    torch.manual_seed(0)
    hidden, weight = torch.randn(7, 32), torch.randn(48, 32)
    bias = torch.randn(48) if has_bias else None
    expected = private_api.packed_linear(hidden, private_api.pack_linear_weight(weight), bias)
    monkeypatch.setattr(torch.ops, "mkldnn", SimpleNamespace())
    packed = private_api.pack_linear_weight(weight)
    weight.zero_()  # Loading gives the original's pages back to the system.
    torch.testing.assert_close(private_api.packed_linear(hidden, packed, bias), expected)


def test_the_processor_has_the_same_features(monkeypatch):
    features = ("avx2", "avx512_bf16", "avx512_vnni", "no_such_feature")
    expected = list(map(private_api.cpu_supports, features))
    monkeypatch.delattr(torch.cpu, "get_capabilities")
    assert list(map(private_api.cpu_supports, features)) == expected


def test_torchs_own_openmp_is_found(monkeypatch):
    expected = private_api.openmp_parallel()
    with monkeypatch.context() as patch:
        patch.delattr(torch._C, "__file__")
        found = private_api.openmp_parallel()
    assert ctypes.cast(found, ctypes.c_void_p).value == ctypes.cast(expected, ctypes.c_void_p).value


def test_importing_bitsandbytes_leaves_no_stand_in_behind(monkeypatch):
    monkeypatch.delitem(sys.modules, "kernels", raising=False)
    assert private_api.import_bitsandbytes().optim.AdamW8bit
    assert "kernels" not in sys.modules
    monkeypatch.setitem(sys.modules, "kernels", real := SimpleNamespace())
    private_api.import_bitsandbytes()
    assert sys.modules["kernels"] is real


@pytest.mark.slow
def test_a_streaming_dataset_has_the_same_rows(monkeypatch):
    import datasets

    def rows():
        with private_api.datasets_without_torch():
            stream = datasets.Dataset.from_dict({"text": ["a", "b"]}).to_iterable_dataset()
        return list(stream)

    with private_api.datasets_without_torch():
        assert not datasets.config.TORCH_AVAILABLE
    assert datasets.config.TORCH_AVAILABLE
    expected = rows()
    monkeypatch.delattr(datasets, "config")
    assert rows() == expected == [{"text": "a"}, {"text": "b"}]


@pytest.mark.slow
def test_an_export_is_refused_clearly_without_ctranslate2s_loader(monkeypatch):
    from ctranslate2.converters import transformers as loaders

    monkeypatch.delattr(loaders, "T5Loader")
    with pytest.raises(LrmtError, match="CTranslate2 has no T5Loader"):
        private_api.ctranslate2_model_spec("T5Loader", model=None)


SENTENCES = [
    ("The cat (a tabby) sat on the mat, twice.", ["The cat sat on the mat.", "A tabby cat sat, twice, on the mat!"]),
    ("Ɔbaa no kɔ sukuu.", ["Abofra no kɔɔ sukuu ɛnnɛ."]),
    ("a much longer output than this", ["Hi"]),
    ("", ["Nothing was written."]),
    ("no reference", [""]),
    ("", [""]),
]


@pytest.mark.parametrize(
    "make_metric", [BLEU, partial(BLEU, effective_order=True), CHRF, partial(CHRF, word_order=2), TER]
)
def test_sacrebleus_counts_and_scores(make_metric):
    metric = make_metric()
    expected = [private_api.sacrebleu_statistics(metric, *sentence) for sentence in SENTENCES]
    assert [private_api.sacrebleu_statistics(PublicOnly(metric), *sentence) for sentence in SENTENCES] == expected
    for counts in [*expected, np.sum(expected, axis=0).tolist()]:
        found = private_api.sacrebleu_score(PublicOnly(metric), counts)
        assert found == pytest.approx(private_api.sacrebleu_score(metric, counts), abs=1e-12)


def test_the_flores_model_has_the_same_place(monkeypatch):
    from sacrebleu.tokenizers import tokenizer_spm

    monkeypatch.setenv("SACREBLEU", tokenizer_spm.SACREBLEU_DIR)
    expected = private_api.flores_model_location()
    monkeypatch.delattr(tokenizer_spm, "SPM_MODELS")
    monkeypatch.delattr(tokenizer_spm, "SACREBLEU_DIR")
    assert private_api.flores_model_location() == expected
