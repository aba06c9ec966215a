"""Schedules, batches by token count, label smoothing and Muon."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from lrmt.jobs.recipes.phases import Phase
from lrmt.jobs.training.losses import ChunkedCrossEntropyLoss, SampledSoftmaxLoss
from lrmt.jobs.training.muon import Muon, orthogonalise
from lrmt.jobs.training.optimizer import learning_rate
from lrmt.jobs.training.sampler import BatchSampler, Source
from tests import models


def phase(**settings):
    return Phase(name="p", corpus="c", **settings)


def test_the_linear_schedule_falls_evenly_and_wastes_no_step():
    rates = [learning_rate(phase(learning_rate=1, warmup=2, schedule="linear"), step, 6) for step in range(6)]
    assert rates == [0.5, 1, 1, 0.75, 0.5, 0.25]


@pytest.mark.parametrize("steps", [100, 4000, 100_000])
def test_inverse_square_root_is_the_original_transformers_rule_at_any_length(steps):
    settings = phase(learning_rate=(384 * 4000) ** -0.5, warmup=4000, schedule="inverse-sqrt")
    for step in (1, steps // 2, steps):
        expected = 384**-0.5 * min(step**-0.5, step * 4000**-1.5)
        assert learning_rate(settings, step - 1, steps) == pytest.approx(expected)


@given(st.lists(st.integers(2, 50), min_size=1, max_size=80), st.integers(50, 900), st.integers(1, 2))
def test_batches_by_tokens_are_even_and_repeat_no_example_early(lengths, budget, directions):
    def order():
        return BatchSampler([Source(len(lengths), directions, 1, np.array(lengths))], phase(batch_tokens=budget), 0)

    ongoing = order()
    updates = [ongoing.update(step) for step in range(ongoing.steps)]
    assert all(update and abs(sum(lengths[row] for _, row, _ in update) - budget) < 50 for update in updates)
    seen, epoch = [example for update in updates for example in update], len(lengths) * directions
    assert [len(set(seen[start * epoch : (start + 1) * epoch])) for start in range(3)] == [epoch] * 3
    assert order().update(ongoing.steps - 1) == updates[-1]


def test_in_a_mix_by_tokens_weights_are_shares_of_the_tokens():
    sources = [Source(90, 1, 3, np.full(90, 10)), Source(40, 1, 1, np.full(40, 50))]
    order = BatchSampler(sources, phase(batch_tokens=400, epochs=1), 0)
    assert [np.bincount([each[0] for each in order.update(step)]).tolist() for step in range(order.steps)] == [
        [30, 2]
    ] * 3


@pytest.mark.parametrize("sampled", [False, True])
def test_label_smoothing_gives_torchs_gradient_and_reports_plain_cross_entropy(random_model, sampled):
    architecture = models.trainable(random_model("nllb"), adapter=None).transformer.architecture
    weight = architecture.output.weight
    hidden, labels = torch.randn(30, weight.shape[1], requires_grad=True), torch.randint(4, 60, (30,))
    loss = (
        SampledSoftmaxLoss(architecture, np.arange(60, dtype=np.int32), 0.3)
        if sampled
        else ChunkedCrossEntropyLoss(architecture, 0.3)
    )
    values, gradients = [], []
    for _ in range(40 if sampled else 1):
        loss.resample()
        values.append(loss(hidden, labels, torch.ones(30, dtype=torch.bool)))
        gradients.append(torch.autograd.grad(values[-1], hidden)[0])
    logits = hidden @ weight.t()
    expected = torch.autograd.grad(
        functional.cross_entropy(logits, labels, reduction="sum", label_smoothing=0.3), hidden
    )
    assert models.distance([torch.stack(gradients).mean(0)], expected) < (0.03 if sampled else 1e-5)
    plain = functional.cross_entropy(logits, labels, reduction="sum")
    assert torch.stack(values).mean().item() == pytest.approx(plain.item(), rel=0.01)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("shape", [(3, 32, 96), (3, 96, 32)])
def test_orthogonalising_keeps_directions_and_evens_out_their_sizes(shape, dtype):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    matrices = 1e-5 * left * torch.logspace(0, -1.3, 32) @ right
    seen = left.mT @ orthogonalise(matrices, dtype).float() @ right.mT
    assert (seen - torch.eye(32)).abs().max() < 0.45
    assert not orthogonalise(torch.zeros(shape), dtype).any()


def test_muon_steps_as_torchs_does():
    torch.manual_seed(0)
    shapes = [(32, 32), (64, 32), (32, 32), (32, 64)]
    ours, theirs = ([torch.nn.Parameter(torch.zeros(shape)) for shape in shapes] for _ in range(2))
    muon, reference = Muon(ours, 0.1, torch.float32), torch.optim.Muon(theirs, 0.01, adjust_lr_fn="match_rms_adamw")
    for _ in range(5):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = torch.randn_like(one)
            other.grad = one.grad.clone()
        muon.step(0.01)
        reference.step()
    assert models.distance([each.data for each in ours], [each.data for each in theirs]) < 0.3
