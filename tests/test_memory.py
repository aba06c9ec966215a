"""The memory planner, and carrying on after memory runs out."""

import itertools
import weakref
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from lrmt.jobs.core import files
from lrmt.jobs.core.errors import InputError, LrmtError, Stopped
from lrmt.jobs.core.reporting import Reporter
from lrmt.jobs.decoding import translator
from lrmt.jobs.models import placement
from lrmt.jobs.models.base_model import BaseModel
from lrmt.jobs.models.loading import TrainableModel
from lrmt.jobs.recipes.loading import find_recipe, load_recipe
from lrmt.jobs.recipes.models import Model
from lrmt.jobs.recipes.phases import Phase
from lrmt.jobs.recipes.schema import Memory
from lrmt.jobs.recipes.validation import parse_recipe
from lrmt.jobs.runtime import hardware
from lrmt.jobs.runtime.device import GIB, MIB, Device
from lrmt.jobs.runtime.hardware import Hardware
from lrmt.jobs.runtime.out_of_memory import AdaptiveBatcher, retry_when_out_of_memory
from lrmt.jobs.steps.contract import run_step
from lrmt.jobs.tasks.speech import memory as speech_memory
from lrmt.jobs.tasks.speech.ctc_model import CtcModel
from lrmt.jobs.tasks.speech.loading import open_speech_checkpoint, open_speech_model
from lrmt.jobs.tasks.speech.recogniser import Recogniser
from lrmt.jobs.tasks.translation import learner as translation_learner
from lrmt.jobs.tasks.translation.memory import Workload, plan_decoding, plan_training, trainable_parameters
from lrmt.jobs.training.accumulation import GradientAccumulator
from lrmt.jobs.training.losses import ChunkedCrossEntropyLoss, SampledSoftmaxLoss
from lrmt.jobs.training.optimizer import Optimizer
from lrmt.jobs.training.packed_accumulation import PackedGradientAccumulator
from testbed import miniature, toy, toy_speech
from testbed.servers import free_port
from tests import models
from tests.models import FORWARD, distance
from tests.steps import Recorder, curves

RTX_2060 = Device("cuda", "RTX 2060", "fp16", available=5700 * MIB, overhead=560 * MIB)
TWI = Workload(longest_example=256, longest_update=4096, softmax_rows=33_024, trained_rows=None)
FULL = ["model.adapter=none", "model.quantization=none"]
PAIRS = toy.pairs(24, seed=5)
STORED_PLAN_KEYS = [
    "precision",
    "optimizer_bits",
    "recompute",
    "tokens_per_pass",
    "resident",
    "working",
    "graphs",
    "device",
]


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


@pytest.fixture
def xls_r(tmp_path):
    """A recipe, and a base model of the size of XLS-R 300M."""
    sizes = {"hidden_size": 1024, "intermediate_size": 4096, "num_attention_heads": 16, "num_hidden_layers": 24}
    files.write_json(tmp_path / "config.json", {"model_type": "wav2vec2"} | sizes)
    return parse_recipe(toy_speech.recipe("xls-r", "clips.tsv")), BaseModel("xls-r", tmp_path)


@pytest.mark.parametrize("half", ["fp16", "bf16"])
def test_xls_r_is_planned_within_6_gib_without_checkpointing(xls_r, half):
    plan = speech_memory.plan_training(*xls_r, Device("cuda", "card", half, 6 * GIB, 700 * MIB))
    assert (plan.precision, plan.recompute) == (half, False)
    assert plan.micro_batch_tokens >= 3000


def test_less_memory_gives_speech_checkpointing_and_then_a_refusal(xls_r):
    assert speech_memory.plan_training(*xls_r, replace(RTX_2060, available=2200 * MIB)).recompute
    with pytest.raises(InputError) as refusal:
        speech_memory.plan_training(*xls_r, replace(RTX_2060, available=GIB))
    assert str(refusal.value).endswith(
        "1.00 GiB may be used. Free the device, raise memory.limit, lower model.max_seconds, or use a smaller model."
    )


def gradient(model, examples, micro_batch_tokens=10_000):
    loss = ChunkedCrossEntropyLoss(model.transformer.architecture)
    gradients = PackedGradientAccumulator(model.transformer, loss, model.parameters, micro_batch_tokens)
    torch.manual_seed(0)
    gradients.compute(examples)
    return [parameter.grad for parameter in model.parameters]


def saved_for_backward(compute):
    """Returns the result of `compute`, and the bytes of the activations that autograd kept while it ran."""
    sizes = {}

    def keep(tensor):
        if tensor.grad_fn is not None:  # Weights are there anyway, and so do not count.
            sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        return compute(), sum(sizes.values())


def test_activation_checkpointing_keeps_far_less_and_repeats_the_same_dropout(toy_model):
    model, examples = models.trainable(toy_model, quantization="nf4"), models.examples(toy_model, PAIRS)
    plain, plain_bytes = saved_for_backward(lambda: gradient(model, examples))
    model.transformer.recompute = True
    recomputed, recomputed_bytes = saved_for_backward(lambda: gradient(model, examples))
    assert recomputed_bytes < plain_bytes / 4
    assert distance(recomputed, plain) == 0


def test_activation_checkpointing_keeps_far_less_of_speech(speech_model):
    folder = speech_model("whisper")
    recipe = parse_recipe(toy_speech.recipe(folder, "clips.tsv"))
    model = open_speech_model(models.base(folder), recipe, models.CPU, adapted=True, for_training=True)
    features = [model.features((toy_speech.speak("mma an") * 32768).astype(np.int16))]
    model.transformer.training = True

    def gradients():
        torch.manual_seed(0)
        return torch.autograd.grad(model.loss(features, [model.labels("mma an", 99)]), model.parameters)

    plain, plain_bytes = saved_for_backward(gradients)
    model.transformer.recompute = True
    recomputed, recomputed_bytes = saved_for_backward(gradients)
    assert recomputed_bytes < plain_bytes / 2
    assert distance(recomputed, plain) < 1e-5


def run_out_of_memory():
    torch.empty(1 << 60, dtype=torch.uint8)


def test_only_a_shortage_of_memory_is_retried_and_its_tensors_are_freed_first():
    attempts = []

    def attempt():
        assert all(earlier() is None for earlier in attempts)
        activations = torch.zeros(8)
        attempts.append(weakref.ref(activations))
        if len(attempts) < 3:
            run_out_of_memory()
        return activations @ torch.zeros(9)

    with pytest.raises(RuntimeError, match="size"):
        retry_when_out_of_memory(attempt, use_less_memory=lambda: None)
    assert len(attempts) == 3


def test_batches_stay_smaller_after_a_shortage_until_one_item_is_too_large():
    batcher, tried = AdaptiveBatcher("too large"), []

    def process(batch):
        tried.append(len(batch))
        return list(batch) if len(batch) <= 4 else run_out_of_memory()

    assert [item for batch in batcher.map(process, range(12), lambda _: 10) for item in batch] == list(range(12))
    assert tried == [10, 6, 3, 3, 3, 3]
    with pytest.raises(LrmtError, match="too large"):
        list(batcher.map(lambda _: run_out_of_memory(), range(12)))


@pytest.mark.parametrize(("slots", "recomputes"), [(150, False), (1, True)])
def test_after_running_out_of_memory_the_update_is_whole(random_model, slots, recomputes):
    # Its activation is smooth. With ReLU, rounding can move an input across zero, which changes the gradient.
    folder = random_model("marian")
    model, examples = models.trainable(folder, adapter={"dropout": 0}), models.examples(folder, PAIRS)
    expected, forward = gradient(model, examples), model.transformer.forward

    def short_of_memory(batch):
        if batch.source[0].numel() + batch.target[0].numel() > slots and not model.transformer.recompute:
            run_out_of_memory()
        return forward(batch)

    model.transformer.forward = short_of_memory
    assert distance(gradient(model, examples), expected) < 1e-4
    assert model.transformer.recompute == recomputes
    model.transformer.forward = lambda _: run_out_of_memory()
    with pytest.raises(LrmtError, match="does not fit"):
        gradient(model, examples)


def test_after_running_out_of_memory_every_sentence_is_still_translated(toy_model, monkeypatch):
    sources, state = [source for source, _ in PAIRS], translator.KVCache
    expected = models.translator(toy_model, beams=2).translate(sources, FORWARD)

    def short_of_memory(transformer, memory, *rest):
        return state(transformer, memory, *rest) if len(memory) <= 5 else run_out_of_memory()

    monkeypatch.setattr(translator, "KVCache", short_of_memory)
    monkeypatch.setattr(translator, "_SENTENCES_PER_ROUND", 10)
    assert models.translator(toy_model, beams=2).translate(sources, FORWARD) == expected


@pytest.mark.parametrize("name", ["base", "whisper"])
def test_after_running_out_of_memory_every_clip_is_still_transcribed(speech_model, toy_clips, monkeypatch, name):
    folder = speech_model(name)
    recipe = parse_recipe(toy_speech.recipe(folder, toy_clips) | {"training": {"precision": "fp32"}})
    model = open_speech_checkpoint(models.base(folder), recipe, models.CPU, checkpoint=None)
    recordings = sorted(toy_clips.parent.rglob("*.wav"))[:7]
    transcribe, batches = model.transcribe, []

    def transcripts(most_clips):
        def short_of_memory(features, *rest):
            batches.append(len(features))
            return transcribe(features, *rest) if len(features) <= most_clips else run_out_of_memory()

        batches.clear()
        monkeypatch.setattr(model, "transcribe", short_of_memory)
        return list(Recogniser(model, batch_frames=100_000, beams=2).read_files(recordings))

    expected = transcripts(most_clips=7)
    assert batches == [7] and all(each["text"] for each in expected)
    assert transcripts(most_clips=2) == expected
    assert batches == [7, 4, 2, 2, 2, 1]
    with pytest.raises(LrmtError, match="too little memory to transcribe"):
        transcripts(most_clips=0)


@pytest.fixture(params=["translation", "speech"])
def short_recipe(request, toy_model, toy_corpus, speech_model, toy_clips):
    if request.param == "translation":
        recipe = toy.recipe(toy_model, toy_corpus, steps=4, checkpoint_every=4)
    else:
        recipe = toy_speech.recipe(speech_model("base"), toy_clips)
        recipe["phases"] = [{"name": "main", "corpus": "clips", "steps": 4, "checkpoint_every": 4}]
    return recipe | {"training": {"precision": "fp32"}}


def test_a_dev_check_that_runs_out_of_memory_gives_the_same_scores(prepared, short_recipe, monkeypatch):
    roomy, cramped = prepared(short_recipe, "roomy"), prepared(short_recipe, "cramped")
    run_step("train_phase", roomy, Reporter())
    pack, check, shortages = translation_learner.pack, CtcModel.check, []

    def require_room(examples):
        if len(examples) > 3:
            shortages.append(len(examples))
            run_out_of_memory()

    monkeypatch.setattr(translation_learner, "pack", lambda examples: require_room(examples) or pack(examples))
    monkeypatch.setattr(
        CtcModel, "check", lambda model, clips, *rest: require_room(clips) or check(model, clips, *rest)
    )
    run_step("train_phase", cramped, Reporter())
    assert shortages
    for name in (name for name in curves(roomy) if name.startswith("dev_")):
        assert curves(cramped)[name] == pytest.approx(curves(roomy)[name], rel=1e-4)


def test_a_phase_resumes_with_its_first_plan_even_after_a_passing_shortage(prepared, short_recipe, monkeypatch):
    spec = prepared(short_recipe)
    backward, calls = GradientAccumulator._backward, itertools.count()

    def short_of_memory_once(accumulator, loss):
        return run_out_of_memory() if next(calls) == 1 else backward(accumulator, loss)

    monkeypatch.setattr(GradientAccumulator, "_backward", short_of_memory_once)
    recorder, lines = Recorder(("training", 2)), []
    recorder.log = lines.append
    with pytest.raises(Stopped):
        run_step("train_phase", spec, recorder)
    assert any(line.startswith("Out of memory") for line in lines)
    plan = files.read_json(spec.phase_folder("main") / "memory_plan.json")
    assert list(plan) == STORED_PLAN_KEYS

    monkeypatch.setattr(hardware, "_MARGIN", 1 << 50)  # So little memory is now free that a new plan would be refused.
    facts = run_step("train_phase", spec, Reporter()).facts
    assert facts.get("tokens_per_pass", facts.get("frames_per_pass")) == plan["tokens_per_pass"]


def test_training_the_rows_in_use_gives_them_their_exact_gradient_and_spares_the_rest(random_model, tmp_path):
    folder = random_model("nllb")
    examples, settings = models.examples(folder, PAIRS), Model(base=str(folder), adapter=None)
    used = np.unique(np.concatenate([side for example in examples for side in example]))
    whole, partial = (TrainableModel(models.base(folder), settings, models.CPU, tokens) for tokens in (None, used))
    for model in (whole, partial):
        torch.manual_seed(0)
        loss = SampledSoftmaxLoss(model.transformer.architecture, used)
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
            model.transformer, ChunkedCrossEntropyLoss(model.transformer.architecture), model.parameters, 10_000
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


@pytest.mark.slow
def test_doctor_passes_and_names_a_dead_broker(cli):
    cli.environment = {"LRMT_BROKER_URL": f"redis://127.0.0.1:{free_port()}"}
    outcomes = {each["check"]: each["outcome"] for each in cli.json("doctor", status=1)}
    assert outcomes.pop("broker") == "failed"
    del outcomes["disk"]
    assert set(outcomes.values()) == {"ok"}
    assert {"database", "gradients, fp32", "QLoRA, fp32", "decoding, fp32", "convolution, fp32"} <= outcomes.keys()
