"""The packed forward pass and fused loss against transformers and PEFT."""

import math

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from peft import LoraConfig, PeftModel, get_peft_model

from lrmt.jobs.models.operations import dropout
from lrmt.jobs.models.packing import pack
from lrmt.jobs.recipes.loading import find_recipe, load_recipe
from lrmt.jobs.runtime.hardware import Hardware
from lrmt.jobs.tokenizers.examples import Example
from lrmt.jobs.training import losses
from lrmt.jobs.training.accumulation import split_by_tokens
from lrmt.jobs.training.losses import ChunkedCrossEntropyLoss, SampledSoftmaxLoss
from lrmt.jobs.training.packed_accumulation import PackedGradientAccumulator, label_count, summed_loss
from testbed import families, miniature, toy
from tests import models
from tests.models import distance, flat

PAIRS = toy.pairs(40, seed=5)
LORA = {"targets": "all-linear", "dropout": 0}


def our_gradient(model, examples, loss=None, tokens_per_pass=10_000, seed=0):
    gradients = PackedGradientAccumulator(
        model.transformer,
        loss or ChunkedCrossEntropyLoss(model.transformer.architecture),
        model.parameters,
        tokens_per_pass,
    )
    torch.manual_seed(seed)
    summed = gradients.compute(examples)
    return float(summed) / label_count(examples), [parameter.grad for parameter in model.parameters]


@pytest.mark.parametrize(
    ("name", "adapter", "quantization"),
    [(name, adapter, "none") for name in families.NAMES for adapter in (LORA, None)]
    + [("nllb", LORA, "nf4"), ("t5", LORA, "nf4")],
)
def test_loss_and_gradients_equal_those_of_transformers(
    random_model, tmp_path, monkeypatch, name, adapter, quantization
):
    monkeypatch.setattr(losses, "LOSS_CHUNK_LOGITS", 1)
    folder = random_model(name)
    model = models.trainable(folder, adapter=adapter, quantization=quantization)
    examples = models.examples(folder, PAIRS, families.direction(name))
    assert pack(examples).source.shape[1] in range(2, len(PAIRS) // 4)
    loss, gradients = our_gradient(model, examples)

    model.save(tmp_path)
    nf4 = transformers.BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True)
    options = {"quantization_config": nf4, "device_map": {"": "cpu"}} if quantization == "nf4" else {}
    reference = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder if adapter else tmp_path, **options)
    if adapter:
        reference = PeftModel.from_pretrained(reference, tmp_path, is_trainable=True, torch_device="cpu")
    expected = families.reference_loss(name, reference.train(), folder, PAIRS)
    expected.backward()
    trained = [
        parameter
        for key, parameter in reference.named_parameters()
        if parameter.requires_grad and not (name == "marian" and "embed_positions" in key)
    ]
    assert loss == pytest.approx(expected.item(), rel=1e-5)
    assert distance(gradients, [torch.zeros_like(each) if each.grad is None else each.grad for each in trained]) < 1e-4
    assert not adapter or all(gradient.any() for gradient in gradients)


@pytest.mark.parametrize("sampled", [False, True])
def test_any_split_of_an_update_gives_the_same_gradient(random_model, sampled):
    folder = random_model("nllb")
    model, examples = models.trainable(folder, adapter=LORA), models.examples(folder, PAIRS)
    used = np.unique(np.concatenate([example.target for example in examples]))
    loss = SampledSoftmaxLoss(model.transformer.architecture, used) if sampled else None
    whole = our_gradient(model, examples, loss)
    for tokens_per_pass in (1, 100):
        split = our_gradient(model, examples, loss, tokens_per_pass)
        assert split[0] == pytest.approx(whole[0], rel=1e-5)
        assert distance(split[1], whole[1]) < 1e-4


def test_the_sampled_loss_estimates_the_exact_one(random_model):
    """With random weights most probability lies on unused rows, so a missing correction would show."""
    folder = random_model("nllb")
    model, examples = models.trainable(folder, adapter=LORA), models.examples(folder, PAIRS)
    used = np.unique(np.concatenate([example.target for example in examples]))
    exact = our_gradient(model, examples)
    loss = SampledSoftmaxLoss(model.transformer.architecture, used)
    losses, gradients = zip(*(our_gradient(model, examples, loss, seed=seed) for seed in range(25)), strict=True)
    assert np.mean(losses) == pytest.approx(exact[0], rel=0.003)
    mean = torch.stack([flat(gradient) for gradient in gradients]).mean(0)
    assert distance([mean], exact[1]) < distance(gradients[0], exact[1]) / 3


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_nf4_trains_the_same_after_a_dev_pass(random_model, precision):
    folder = random_model("nllb")
    model = models.trainable(folder, Hardware(torch.device("cpu"), precision), adapter=LORA, quantization="nf4")
    examples = models.examples(folder, PAIRS)
    before = our_gradient(model, examples)
    with torch.no_grad():
        summed_loss(model.transformer, ChunkedCrossEntropyLoss(model.transformer.architecture), pack(examples))
    assert distance(our_gradient(model, examples)[1], before[1]) == 0
    assert model.transformer.architecture.output.weight.dtype == model.transformer.dtype
    assert {parameter.dtype for parameter in model.parameters} == {torch.float32}


def test_dropout_drops_its_share_keeps_the_mean_and_follows_the_seed():
    ones = torch.ones(300, 333, requires_grad=True)
    torch.manual_seed(1)
    first, second = dropout(ones, 0.1), dropout(ones, 0.1)
    torch.manual_seed(1)
    assert torch.equal(dropout(ones, 0.1), first)
    assert not torch.equal(first, second)
    assert (first == 0).float().mean().item() == pytest.approx(0.1, abs=0.005)
    assert first.mean().item() == pytest.approx(1, abs=0.005)
    assert torch.equal(torch.autograd.grad(first.sum(), ones)[0], first)


@given(st.lists(st.tuples(st.integers(1, 128), st.integers(2, 129)), min_size=1, max_size=40), st.integers(1, 3000))
def test_packing_and_splitting_lose_no_token(lengths, budget):
    examples = [Example(np.arange(s) + 1000 * n, np.arange(t) + 1000 * n) for n, (s, t) in enumerate(lengths)]
    parts = split_by_tokens(examples, budget)
    assert sorted(example.source[0] for part in parts for example in part) == [1000 * n for n in range(len(lengths))]
    assert all(len(part) == 1 or sum(example.tokens for example in part) <= budget for part in parts)
    batch = pack(examples)
    for number, example in enumerate(examples, 1):
        in_source, in_target = batch.source[2] == number, batch.target[2] == number
        assert batch.source[0][in_source].tolist() == example.source.tolist()
        assert batch.target[3][in_target].tolist() == example.target[1:].tolist()
        assert torch.equal(in_source.any(1), in_target.any(1))


def test_the_twi_adapter_has_the_published_size():
    adapter = load_recipe(find_recipe("twi-curriculum")).model.adapter
    with torch.device("meta"):
        model = transformers.M2M100ForConditionalGeneration(transformers.M2M100Config(**miniature.NLLB_600M))
        assert model.num_parameters() == 615_073_792
        adapted = get_peft_model(model, LoraConfig(r=adapter.rank, target_modules=adapter.targets))
    assert sum(math.prod(each.shape) for each in adapted.parameters() if each.requires_grad) == 2_359_296
