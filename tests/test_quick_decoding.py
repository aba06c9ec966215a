"""int8 layers, the shortlist and the key-value cache's rebuilding, against exact decoding."""

import os
import subprocess
import sys

import pytest
import torch

from lrmt.jobs.decoding import shortlist
from lrmt.jobs.decoding.kv_cache import KVCache
from lrmt.jobs.decoding.next_tokens import NextTokens
from lrmt.jobs.models import inference_cache
from lrmt.jobs.models.int8 import InputQuantiser, Int8Linear
from testbed import families, toy
from tests.models import CPU, FORWARD, translator

SOURCES = [source for source, _ in toy.pairs(60, seed=7777, lexicon=toy.STANDARD)]

LARGEST_ERROR = """
import torch
from lrmt.jobs.models.int8 import InputQuantiser, Int8Linear
from lrmt.jobs.runtime.hardware import open_cpu
weight, hidden = torch.ones(64, 256), torch.ones(40, 256)
print(open_cpu().fast_half, float((Int8Linear.of(weight, None, InputQuantiser())(hidden) - 256).abs().max()))
"""


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_an_int8_layer_is_close_and_one_tokens_outliers_do_not_touch_another(dtype):
    torch.manual_seed(0)
    weight, bias, hidden = torch.randn(96, 128), torch.randn(96).to(dtype), torch.randn(20, 128).to(dtype)
    hidden[0, 0], hidden[1] = 60_000, 0
    layer = Int8Linear.of(weight, bias, InputQuantiser())
    expected = hidden.float() @ weight.t() + bias
    errors = (layer(hidden) - expected).norm(dim=1) / expected.norm(dim=1)
    assert errors.max() < 0.03
    assert torch.equal(layer(hidden[5:7].clone()), layer(hidden)[5:7])


@pytest.mark.slow
def test_int8_does_not_overflow_on_a_processor_with_only_avx2():
    limits = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}
    half, error = subprocess.check_output([sys.executable, "-c", LARGEST_ERROR], env=os.environ | limits).split()
    assert (half, float(error) < 0.01) == (b"None", True)


def test_int8_and_the_shortlist_write_what_exact_decoding_does_and_survive_the_cache(toy_model, tmp_path):
    exact = translator(toy_model, beams=4).translations(SOURCES, FORWARD)
    quick = translator(toy_model, beams=4, screened=True, int8=True)
    inference_cache.serialize(quick.transformer, quick.tokenizer.state([FORWARD]), tmp_path / "cache")
    found = quick.translations(SOURCES, FORWARD)
    assert sum(ours.text != right.text for ours, right in zip(found, exact, strict=True)) <= 1
    assert max(abs(ours.confidence - right.confidence) for ours, right in zip(found, exact, strict=True)) < 0.05

    quick.transformer, _ = inference_cache.deserialize(tmp_path / "cache", CPU)
    assert quick.translations(SOURCES, FORWARD) == found
    assert inference_cache.deserialize(tmp_path / "cache", CPU)[0] is quick.transformer


@pytest.mark.parametrize("name", ["nllb", "marian"])
@torch.no_grad()
def test_the_shortlist_finds_each_best_beams_tokens_with_their_exact_odds(random_model, name):
    architecture = translator(random_model(name), beams=1, screened=True).transformer.architecture
    weight = architecture.output.weight.data
    hidden = torch.randn(40, 3, weight.shape[1], generator=torch.Generator().manual_seed(0))
    hidden[..., 0] *= 8  # Real models have a few dimensions that are far larger than the rest.
    hidden *= 4 / (hidden @ weight.t()).std()
    exact_scores, exact_ids = NextTokens(architecture, pad=1).best(hidden, 5)
    scores, ids = shortlist.ShortlistedNextTokens(architecture, pad=1, first_tokens=[2]).best(hidden, 5)
    assert torch.equal(ids[::3], exact_ids[::3])
    torch.testing.assert_close((scores - scores[:, :1])[::3], (exact_scores - exact_scores[:, :1])[::3])


def test_a_trimmed_vocabulary_writes_only_its_own_tokens_and_the_sources(toy_model):
    tokenizer = translator(toy_model, beams=1).tokenizer
    kept = sorted({tokenizer.end, *tokenizer.encode(["mother father child house water food dog tree"])[0]})
    trimmed = translator(toy_model, beams=4, screened=True, kept=kept)
    assert trimmed.translate(["dua fie agya"], FORWARD).sentences == ["tree house father"]
    sources, _ = trimmed.tokenize(["sika owia kwan"], FORWARD)
    (found,) = trimmed.search(sources, trimmed.encode(sources), FORWARD)
    assert found.tokens and set(found.tokens) <= {*kept, *sources[0]}


@pytest.mark.parametrize("name", ["nllb", "t5"])
@torch.no_grad()
def test_the_cache_forgets_dead_beams_and_still_matches_a_whole_forward_pass(random_model, name):
    model = translator(random_model(name), beams=4)
    transformer = model.transformer
    (memory,) = model.encode(model.tokenize(SOURCES[:1], families.direction(name))[0])
    cache = KVCache(transformer, memory[None], torch.ones(1, len(memory), dtype=torch.bool), 4, 64)
    generator = torch.Generator().manual_seed(0)
    written = torch.zeros(1, 0, dtype=torch.int64)
    for step in range(60):
        tokens = torch.randint(5, 50, (len(written),), generator=generator)
        written = torch.cat([written, tokens[:, None]], 1)
        hidden = cache.decode_step(tokens[None])
        if step < 59:
            parents = torch.randint(len(written), (4,), generator=generator)
            cache.reorder_beams(parents[None])
            written = written[parents]

    own = transformer.self_attention_context(transformer.decoder, torch.ones_like(written), causal=True)
    source = transformer.cross_attention_context(memory.repeat(4, 1), torch.zeros(1, 1, 1, len(memory)), rows=4)
    whole = transformer.decode(written, torch.arange(60).expand_as(written), own, source).unflatten(0, (4, 60))
    torch.testing.assert_close(hidden, whole[:, -1], atol=1e-4, rtol=1e-4)
    assert cache._ancestry.shape[-1] < 4 * 60 / 2
