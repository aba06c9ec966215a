"""The speech models against transformers' own, and their training."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file

from lrmt.jobs.core.errors import InputError, Stopped
from lrmt.jobs.core.reporting import Reporter
from lrmt.jobs.decoding.ctc import greedy_decode
from lrmt.jobs.recipes.validation import parse_recipe, schema_for, validated
from lrmt.jobs.scoring.history import dev_ranks
from lrmt.jobs.steps.contract import run_step
from lrmt.jobs.tasks.speech.autoregressive_model import tidied
from lrmt.jobs.tasks.speech.loading import open_speech_model
from lrmt.jobs.tasks.speech.model import SpeechModel
from lrmt.jobs.tokenizers.alphabet import Alphabet
from lrmt.jobs.training.checkpoints import best_first
from testbed import toy_speech
from tests import models
from tests.steps import Recorder, curves

TEXTS = ["mma ɛna", "n'ama nɛm an maa", "an"]
SOUNDS = [(toy_speech.speak(text) * 32768).astype(np.int16) for text in TEXTS]


@pytest.fixture
def opened(speech_model, tmp_path):
    def opened(name, **model):
        document = toy_speech.recipe(speech_model(name), "clips.tsv")
        recipe = parse_recipe(document | {"model": document["model"] | model})
        Alphabet.of(TEXTS).save(tmp_path)
        torch.manual_seed(0)
        base = replace(models.base(speech_model(name)), text_folder=tmp_path)
        return open_speech_model(base, recipe, models.CPU, adapted=True, for_training=True)

    return opened


def reference_states(folder):
    """Clip by clip, so with no padding."""
    encoder, extractor = transformers.Wav2Vec2Model.from_pretrained(folder), transformers.Wav2Vec2FeatureExtractor()
    inputs = (extractor(each / 32768, sampling_rate=16_000, return_tensors="pt").input_values for each in SOUNDS)
    return torch.cat([encoder(each).last_hidden_state[0] for each in inputs])


@pytest.mark.parametrize("name", ["xls-r", "base"])
def test_with_the_adapter_off_a_batch_gives_the_base_encoders_states_for_each_clip_alone(opened, speech_model, name):
    model, expected = opened(name), reference_states(speech_model(name))
    assert model.transformer.architecture.decoder is None
    features = list(map(model.features, SOUNDS))
    assert [len(each) for each in features] == [model.frames(len(each)) for each in SOUNDS]
    for parameter in model.layer_matrices:
        assert parameter.std().item() == pytest.approx(1e-3, rel=0.1)
        parameter.data *= 300
    assert not torch.allclose(model.encode(features), expected, atol=0.01)
    model.switch_adapter(on=False)
    torch.testing.assert_close(model.encode(features), expected, atol=2e-4, rtol=0)


def test_a_new_head_starts_from_the_letters_that_it_shares(opened, speech_model):
    model, theirs = opened("base"), transformers.Wav2Vec2ForCTC.from_pretrained(speech_model("base")).lm_head
    assert len(model.alphabet.ids) == len(theirs.weight) - 1
    ours = [model.alphabet.ids[symbol] for symbol in ("<pad>", "|", "n", "a", "m")]
    assert torch.equal(model.head.weight[ours], theirs.weight[[0, 4, 5, 6, 7]])


def test_greedy_decoding_merges_repeats_that_no_blank_separates():
    alphabet = Alphabet.of(TEXTS)
    frames = [alphabet.ids[symbol] for symbol in ("<pad>", "m", "<pad>", "m", "m", "|", "a")]
    logits = torch.eye(len(alphabet.ids))[frames]
    assert greedy_decode(logits, alphabet) == "mm a"
    logits[2, 0] = torch.inf
    assert greedy_decode(logits, alphabet) is None


def test_whispers_loss_and_transcripts_are_transformers(opened, speech_model):
    model, folder = opened("whisper"), speech_model("whisper")
    model.switch_adapter(on=False)
    reference = transformers.WhisperForConditionalGeneration.from_pretrained(folder)
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(folder)
    mels = extractor([each / 32768 for each in SOUNDS], sampling_rate=16_000, return_tensors="pt").input_features
    prompt, labels, features = (
        [257, 260, 261, 262],
        [model.labels(text, 0) for text in TEXTS],
        list(map(model.features, SOUNDS)),
    )

    def logits(mel, written):
        return reference(mel[None], decoder_input_ids=torch.tensor([prompt + written])).logits[0, 3:, :257]

    pairs = zip(mels, labels, strict=True)
    expected = sum(
        torch.nn.functional.cross_entropy(logits(a, b[:-1]), torch.tensor(b), reduction="sum") for a, b in pairs
    )
    assert model.loss(features, labels).item() == pytest.approx(expected.item(), rel=1e-4)
    written = []
    while len(written) < 13 and (token := int(logits(mels[0], written)[-1].argmax())) != 256:
        written.append(token)
    with torch.no_grad():
        ours = model.transcribe(features, [0, 0, 0], beams=1)[0].text
    assert ours == " ".join(transformers.AutoTokenizer.from_pretrained(folder).decode(written).split())
    assert model.labels("<|endoftext|>", 0).count(256) == 1
    assert model.labels("ma" * 30, 0) is None


@pytest.mark.parametrize("adapter", ["bottleneck", "lora"])
@pytest.mark.parametrize("name", ["xls-r", "whisper"])
def test_checkpointed_activations_give_every_trained_tensor_its_gradient(opened, name, adapter):
    model, found = opened(name, adapter=adapter), []
    for parameter in model.parameters:
        parameter.data += 0.02 * torch.randn_like(parameter)
    features = list(map(model.features, SOUNDS))
    for model.transformer.recompute in (False, True):
        model.transformer.training = True
        torch.manual_seed(1)
        found.append(
            torch.autograd.grad(model.loss(features, [model.labels(each, 99) for each in TEXTS]), model.parameters)
        )
    assert all(gradient.any() for gradient in found[1])
    assert models.distance(*found) < 1e-5


@pytest.mark.parametrize(
    ("name", "adapter", "epochs"), [("base", "bottleneck", 30), ("whisper", "bottleneck", 30), ("whisper", "lora", 16)]
)
def test_training_lowers_the_loss_and_never_changes_the_base(
    prepared, speech_model, toy_clips, monkeypatch, name, adapter, epochs
):
    made = []
    recipe = toy_speech.recipe(speech_model(name), toy_clips, epochs=epochs, checkpoint_every=80)
    recipe["model"]["adapter"] = adapter
    spec = prepared(recipe | {"training": {"precision": "fp32"}})

    def keep_frozen_weights(self, family, model, *given, **options):
        construct(self, family, model, *given, **options)
        made.extend((each, each.clone()) for each in model.parameters() if not each.requires_grad)

    construct = SpeechModel.__init__
    with monkeypatch.context() as patch:
        patch.setattr(SpeechModel, "__init__", keep_frozen_weights)
        facts = run_step("train_phase", spec, Reporter()).facts
    assert sum(each.numel() for each, _ in made) == facts["total_parameters"] - facts["trainable_parameters"]
    assert all(torch.equal(*pair) for pair in made)
    losses = list(curves(spec)["dev_loss"].values())
    assert losses[-1] < 0.8 * losses[0]
    scores = run_step("evaluate", spec, Reporter()).scores
    assert [(each.model, each.metric) for each in scores] == [
        (a, b) for a in ("baseline", "main") for b in ("wer", "cer")
    ]
    assert scores[3].value < scores[1].value


def test_neither_stopping_nor_the_size_of_the_cache_changes_the_weights(prepared, speech_model, toy_clips):
    recipe = toy_speech.recipe(speech_model("base"), toy_clips)
    unbroken, broken = (
        prepared(recipe, "unbroken"),
        prepared(recipe | {"training": {"feature_cache": 20_000}}, "broken"),
    )
    assert run_step("train_phase", unbroken, Reporter()).facts["feature_cache_bytes"] > 100_000
    for stop_at in [("training", 3), ("measuring on dev", 10)]:
        with pytest.raises(Stopped):
            run_step("train_phase", broken, Recorder(stop_at))
    assert 0 < run_step("train_phase", broken, Reporter()).facts["feature_cache_bytes"] <= 20_000
    for file in ("bottleneck.safetensors", "head.safetensors"):
        first, second = (load_file(spec.phase_folder("main") / "step-000020" / file) for spec in (unbroken, broken))
        torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert list(curves(broken)["dev_cer"]) == ["0", "10", "20"]


def test_cer_and_then_loss_break_ties_in_wer():
    found = {"dev_wer": [100, 103, 100, 99], "dev_cer": [90, 80, 80, 95], "dev_loss": [1, 2, 3, 9]}
    assert best_first(range(5), dev_ranks({name: dict(enumerate(each)) for name, each in found.items()})) == [
        3,
        1,
        2,
        0,
        4,
    ]


@pytest.mark.parametrize(
    ("name", "changes", "outcome"),
    [
        ("whisper", {"languages": "kin_Latn"}, {"proxy_language": "sw", "baseline": "base"}),
        ("whisper", {"languages": "swh_Latn"}, {"proxy_language": None}),
        ("whisper", {"languages": "ewe"}, "lacks 'ewe'; name a related language"),
        ("whisper", {"model": {"max_seconds": 40}}, "30 seconds at most"),
        ("xls-r", {}, {"baseline": "head"}),
        ("base", {}, {"baseline": "base"}),
        ("xls-r", {"model": {"baseline": "base"}}, "no head"),
        ("xls-r", {"model": {"adapter": "none"}}, "use bottleneck or lora"),
        ("xls-r", {"model": {"adapter": {"rank": 4}}}, "model.adapter: unknown key 'rank'"),
        ("xls-r", {"languages": {"source": "kin", "target": "eng"}}, "one language"),
    ],
)
def test_what_submit_settles_or_refuses(speech_model, name, changes, outcome):
    document = toy_speech.recipe(speech_model(name), "clips.tsv")
    document |= changes | {"model": document["model"] | changes.get("model", {})}
    family = models.base(speech_model(name)).speech_family
    if isinstance(outcome, str):
        with pytest.raises(InputError, match=outcome):
            family.settle(validated(schema_for(document), document))
    else:
        settled = family.settle(validated(schema_for(document), document))
        assert settled.model_dump(include=set(outcome)) == outcome


def test_only_a_transcript_that_ran_to_the_cap_loses_its_loop():
    assert tidied(" Minnim " + "nɛ " * 30 + "n", capped=True) == "Minnim nɛ"
    assert tidied(" Dabi, dabi, dabi, dabi, dabi, dabi.", capped=False).count("abi") == 6
