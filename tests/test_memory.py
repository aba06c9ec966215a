"""The memory planner, and carrying on after memory runs out."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from lrmt.jobs.core.errors import InputError, LrmtError
from lrmt.jobs.decoding import translator
from lrmt.jobs.models import placement
from lrmt.jobs.models.base_model import BaseModel
from lrmt.jobs.models.loading import TrainableModel
from lrmt.jobs.recipes.loading import find_recipe, load_recipe
from lrmt.jobs.recipes.models import Model
from lrmt.jobs.recipes.phases import Phase
from lrmt.jobs.recipes.schema import Memory
from lrmt.jobs.runtime.device import GIB, MIB, Device
from lrmt.jobs.runtime.hardware import Hardware
from lrmt.jobs.tasks.translation.memory import Workload, plan_decoding, plan_training, trainable_parameters
from lrmt.jobs.training.losses import ExactLoss, SampledLoss
from lrmt.jobs.training.optimizer import Optimizer
from lrmt.jobs.training.packed_accumulation import PackedGradientAccumulator
from testbed import miniature, toy
from testbed.servers import free_port
from tests import models
from tests.models import FORWARD, distance

RTX_2060 = Device("cuda", "RTX 2060", "fp16", available=5700 * MIB, overhead=560 * MIB)
TWI = Workload(longest_example=256, longest_update=4096, softmax_rows=33_024, trained_rows=None)
FULL = ["model.adapter=none", "model.quantization=none"]
PAIRS = toy.pairs(24, seed=5)


@pytest.fixture
def nllb(tmp_path):
    """From one of NLLB's sizes and some overrides to a recipe and its base model."""

    def recipe_and_base(size, *overrides):
        transformers.M2M100Config(**miniature.NLLB_SHAPES[size]).save_pretrained(tmp_path)
        return load_recipe(find_recipe("twi-direct"), overrides), BaseModel(size, tmp_path)

    return recipe_and_base


def test_cards_with_quick_fp16_get_fp16_except_for_t5():
    assert RTX_2060.precisions("auto", overflows_in_fp16=False) == ["fp16"]
    assert RTX_2060.precisions("auto", overflows_in_fp16=True)[0] == "fp32"
    assert replace(RTX_2060, fast_half="bf16").precisions("auto", overflows_in_fp16=True) == ["bf16"]


@pytest.mark.parametrize(("size", "staged"), [("600M", False), ("1.3B", False), ("3.3B", True)])
def test_qlora_and_scoring_are_planned_within_a_6_gb_card(nllb, size, staged):
    training, decoding = plan_training(*nllb(size), RTX_2060, TWI), plan_decoding(*nllb(size), RTX_2060)
    assert max(training.needed, decoding.resident + decoding.room) <= RTX_2060.budget(None)
    assert (training.recompute, decoding.staged) == (False, staged)


def test_a_full_fine_tune_of_600m_needs_the_8_bit_optimizer_and_the_rows_in_use(nllb):
    assert plan_training(*nllb("600M", *FULL), RTX_2060, replace(TWI, trained_rows=32_000)).optimizer_bits == 8
    with pytest.raises(InputError, match=r"needs at least .* nf4 with a LoRA adapter"):
        plan_training(*nllb("600M", *FULL), RTX_2060, replace(TWI, softmax_rows=256_206))


def test_less_memory_gives_smaller_passes_then_checkpointing_then_a_refusal(nllb):
    recipe, base = nllb("600M")
    plans = []
    with pytest.raises(InputError, match=r"raise memory\.limit"):
        for limit in range(4 * GIB, GIB, -20 * MIB):
            limited = recipe.model_copy(update={"memory": Memory(limit=limit)})
            plans.append(plan_training(limited, base, RTX_2060, TWI))
            assert plans[-1].needed + RTX_2060.overhead <= limit
    plain = [plan.micro_batch_tokens for plan in plans if not plan.recompute and not plan.graphs]
    assert plans[0].graphs
    assert plain == sorted(plain, reverse=True)
    assert (plain[-1], plans[-1].recompute) == (TWI.longest_example, True)
    assert trainable_parameters(recipe, base, TWI) == 2_359_296


def gradient(model, examples, micro_batch_tokens=10_000):
    loss = ExactLoss(model.transformer.architecture)
    gradients = PackedGradientAccumulator(model.transformer, loss, model.parameters, micro_batch_tokens)
    torch.manual_seed(0)
    gradients.compute(examples)
    return [parameter.grad for parameter in model.parameters]


def test_activation_checkpointing_repeats_the_same_dropout(toy_model):
    model, examples = models.trainable(toy_model, quantization="nf4"), models.examples(toy_model, PAIRS)
    plain = gradient(model, examples)
    model.transformer.recompute = True
    assert distance(gradient(model, examples), plain) == 0


@pytest.mark.parametrize(("slots", "recomputes"), [(150, False), (1, True)])
def test_after_running_out_of_memory_the_update_is_whole(random_model, slots, recomputes):
    # Its activation is smooth. With ReLU, rounding can move an input across zero, which changes the gradient.
    folder = random_model("marian")
    model, examples = models.trainable(folder, adapter={"dropout": 0}), models.examples(folder, PAIRS)
    expected, forward = gradient(model, examples), model.transformer.forward

    def short_of_memory(batch):
        if batch.source[0].numel() + batch.target[0].numel() > slots and not model.transformer.recompute:
            torch.empty(1 << 60, dtype=torch.uint8)
        return forward(batch)

    model.transformer.forward = short_of_memory
    assert distance(gradient(model, examples), expected) < 1e-4
    assert model.transformer.recompute == recomputes
    model.transformer.forward = lambda _: torch.empty(1 << 60, dtype=torch.uint8)
    with pytest.raises(LrmtError, match="does not fit"):
        gradient(model, examples)


def test_after_running_out_of_memory_every_sentence_is_still_translated(toy_model, monkeypatch):
    sources, state = [source for source, _ in PAIRS], translator.KVCache
    expected = models.translator(toy_model, beams=2).translate(sources, FORWARD)

    def short_of_memory(transformer, memory, *rest):
        return state(transformer, memory, *rest) if len(memory) <= 5 else torch.empty(1 << 60, dtype=torch.uint8)

    monkeypatch.setattr(translator, "KVCache", short_of_memory)
    monkeypatch.setattr(translator, "_SENTENCES_PER_ROUND", 10)
    assert models.translator(toy_model, beams=2).translate(sources, FORWARD) == expected


def test_training_the_rows_in_use_gives_them_their_exact_gradient_and_spares_the_rest(random_model, tmp_path):
    folder = random_model("nllb")
    examples, settings = models.examples(folder, PAIRS), Model(base=str(folder), adapter=None)
    used = np.unique(np.concatenate([side for example in examples for side in example]))
    whole, partial = (TrainableModel(models.base(folder), settings, models.CPU, tokens) for tokens in (None, used))
    for model in (whole, partial):
        torch.manual_seed(0)
        loss = SampledLoss(model.transformer.architecture, used)
        PackedGradientAccumulator(model.transformer, loss, model.parameters, 10_000).compute(examples)
    assert distance([partial.parameters[-1].grad[:-1]], [whole.parameters[0].grad[used]]) < 1e-5

    Optimizer(partial.parameters, Phase(name="p", corpus="c"), models.CPU).step(0.01)
    partial.save(tmp_path)
    saved = transformers.AutoModelForSeq2SeqLM.from_pretrained(tmp_path).lm_head.weight
    assert (saved != whole.parameters[0]).any(1).nonzero().flatten().tolist() == used.tolist()


def test_the_8_bit_optimizer_learns_and_resumes_exactly(toy_model, tmp_path):
    examples, phase = models.examples(toy_model, PAIRS), Phase(name="p", corpus="c")

    def train(steps, start=None):
        model = models.trainable(toy_model, Hardware(torch.device("cpu"), "bf16"), adapter=None)
        optimizer = Optimizer(model.parameters, phase, models.CPU, bits=8)
        gradients = PackedGradientAccumulator(
            model.transformer, ExactLoss(model.transformer.architecture), model.parameters, 10_000
        )
        if start:
            model.load(start, same_phase=True)
            optimizer.restore(torch.load(start / "optimizer", weights_only=True))
        losses = []
        for step in steps:
            torch.manual_seed(step)
            losses.append(float(gradients.compute(examples)))
            optimizer.step(1e-3)
            if step == 4:
                model.save(tmp_path)
                torch.save(optimizer.state(), tmp_path / "optimizer")
        return losses

    unbroken = train(range(15))
    assert unbroken[-1] < unbroken[0] / 2
    assert train(range(5, 15), start=tmp_path) == unbroken[5:]


def test_moving_a_tensor_does_not_damage_one_that_shared_its_memory():
    first = torch.rand(512, 512)
    second, expected = first.view(512, 512), first.clone()
    placement.separate_aliases([first, second])
    for tensor in (first, second):
        placement.place(tensor, torch.device("cpu"), torch.float64)
        assert torch.equal(tensor, expected.double())


def test_doctor_passes_and_names_a_dead_broker(cli):
    cli.environment = {"LRMT_BROKER_URL": f"redis://127.0.0.1:{free_port()}"}
    outcomes = {each["check"]: each["outcome"] for each in cli.json("doctor", status=1)}
    assert outcomes.pop("broker") == "failed"
    del outcomes["disk"]
    assert set(outcomes.values()) == {"ok"}
    assert {"database", "gradients, fp32", "QLoRA, fp32", "decoding, fp32", "convolution, fp32"} <= outcomes.keys()
