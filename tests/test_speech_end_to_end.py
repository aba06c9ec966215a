"""A speech run through the real queue, and what can be done with it afterwards."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import Wav2Vec2CTCTokenizer, Wav2Vec2FeatureExtractor, Wav2Vec2Model

from lrmt import api
from lrmt.jobs.scoring.metrics import measure
from testbed import toy_speech
from testbed.servers import eventually
from testbed.toy_speech import encoded, record, speak, write_manifest
from tests import homes
from tests.commands import Cli

UNLABELLED_SEED = 5
UNLABELLED_TEXTS = toy_speech.sentences(3, UNLABELLED_SEED)


def needing_adapters(model, folder):
    """Copies the XLS-R miniature, and changes it so that a head alone cannot tell the tones apart.

    Its layers write only to the first half of the hidden state, and its last norm lets only the second half out.
    Adapters can carry what it hears from one half to the other, and nothing else that is trained can.
    """
    shutil.copytree(model, folder)
    weights = load_file(folder / "model.safetensors")
    last_norm = weights["wav2vec2.encoder.layer_norm.weight"]
    half = len(last_norm) // 2
    last_norm[:half] = 0
    writers = ("feature_projection.projection", "attention.out_proj", "feed_forward.output_dense", "masked_spec_embed")
    # With louder inputs and outputs, the adapters learn in about half of the run's updates.
    gains = {"feed_forward.intermediate_dense": 5, "feed_forward.output_dense": 3, "encoder.layer_norm.weight": 8}
    for name, tensor in weights.items():
        if any(writer in name for writer in writers):
            tensor[half:] = 0
        for part, gain in gains.items():
            if part in name:
                tensor *= gain
    save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})
    return folder


@pytest.fixture(scope="module")
def finished(tmp_path_factory, speech_model, toy_clips):
    """The installed program, a worker and its step processes do the run. Later commands run in this process."""
    folder = tmp_path_factory.mktemp("speech-end-to-end")
    cli = Cli.with_own_home(folder)
    cli.base = needing_adapters(speech_model("xls-r"), folder / "miniature")
    unlabelled = [(name, who) for name, _, who in record(folder, len(UNLABELLED_TEXTS), UNLABELLED_SEED)]
    blind = write_manifest(folder / "blind.csv", unlabelled, ("file", "speaker"))
    recipe = toy_speech.recipe(cli.base, toy_clips, epochs=25, learning_rate=1.5e-2)
    recipe["model"]["adapter"]["reduction"] = 2
    recipe["corpora"]["blind"] = {"from": str(blind), "role": "test"}
    cli.forecast = cli.json("submit", cli.save(recipe), "--dry-run")["forecast"]
    cli.done = cli.real.json("submit", cli.save(recipe), "--wait")
    cli.id = cli.done["run"]
    eventually(lambda: not cli.json("status")["workers"])
    return cli


def character_error_rates(scores):
    return {each["model"]: each["value"] for each in scores if each["metric"] == "cer"}


def test_the_adapted_model_learns_what_a_trained_head_cannot(finished):
    assert len(finished.forecast["steps"]) == 3
    assert [step["phase"] for step in finished.done["steps"]] == [None, "baseline", "main", None, None]
    rates = character_error_rates(finished.done["results"])
    assert rates["main"] < 10
    assert rates["baseline"] > 40


def test_the_baseline_is_as_good_as_a_head_can_be(speech_model, toy_clips, tmp_path):
    run = homes.train(toy_speech.recipe(speech_model("xls-r"), toy_clips, epochs=25), tmp_path)
    rates = character_error_rates(api.results([run]))
    assert max(rates["baseline"], rates["main"]) < 10  # On the unchanged miniature, tones need only a head.


def test_the_run_is_scored_drawn_and_reported(finished):
    run, scores = finished.id, finished.done["results"]
    assert all(each["low"] <= each["value"] <= each["high"] and each["test_set"] == "clips" for each in scores)
    assert all("norm:lrmt-2" in each["signature"] for each in scores if each["metric"] == "wer")
    made = [Path(path) for path in finished.done["artifacts"]]
    kinds = [path.name.partition(".")[0] for path in made]
    assert kinds == ["baseline", "main", "loss", "dev-scores", "phases", "sentences", "lengths", "confusions"]
    assert measure("cer", made[1].read_text().splitlines(), UNLABELLED_TEXTS).value < 15
    assert "CER" in Path(finished.json("report", run)["html"]).read_text()
    assert finished.json("compare", f"{run}:baseline", run)["tests"][0]["metrics"][0]["metric"] == "wer"
    assert "dev WER" in finished.run("show", run, "--verbose").stdout


def test_long_silent_and_broken_recordings_each_get_a_line(finished, tmp_path):
    # The miniature knows its tones at one phase only, so the pauses at which it will be cut are made exact.
    paragraphs = [" ".join(toy_speech.sentences(10, seed)) + " " for seed in range(8)]
    sound = [each for text in paragraphs for each in (speak(text), np.zeros(3200))]
    quiet, broken, long = (tmp_path / name for name in ("quiet.wav", "broken.mp3", "long.flac"))
    quiet.write_bytes(encoded(np.zeros(9000)))
    broken.write_text("not sound")
    long.write_bytes(encoded(np.concatenate(sound), "flac"))
    result = finished.run("transcribe", finished.id, quiet, broken, long, status=2)
    *nothing, heard = result.stdout.splitlines()
    assert nothing == ["", ""]
    assert "broken.mp3 cannot be read" in result.stderr
    assert measure("cer", [heard], ["".join(paragraphs)]).value < 20
    assert "use `lrmt-jobs transcribe`" in finished.run("translate", finished.id, "mma", status=2).stderr


def test_a_pruned_run_is_scored_again(finished, toy_clips):
    for folder in (finished.folder / "home/cache").glob("*/*"):
        os.utime(folder, (1, 1))
    finished.run("prune")
    again = finished.json("evaluate", finished.id, "--checkpoint", "best", "--test", toy_clips, "--wait")["results"]
    assert {(each["sentences"], each["details"]["seen_rows"]) for each in again} == {(20, 40)}
    assert len(finished.json("evaluate", finished.id, "--wait")["results"]) == 4


def test_an_export_transcribes_without_this_package_and_only_with_its_adapters(finished, tmp_path):
    finished.run("export", finished.id, "--output", tmp_path / "out")
    assert json.loads((tmp_path / "out/speech.json").read_text())["base"] == finished.base.name
    sounds = [speak(text, seed=(UNLABELLED_SEED, index)) for index, text in enumerate(UNLABELLED_TEXTS)]
    files = [f"{UNLABELLED_SEED}-{index}.wav" for index in range(len(sounds))]
    ours = finished.real.run("transcribe", finished.id, *files).stdout.splitlines()
    assert without_this_package(finished.base, tmp_path / "out", sounds) == ours
    assert measure("cer", ours, UNLABELLED_TEXTS).value < 15
    unadapted = without_this_package(finished.base, tmp_path / "out", sounds, with_adapters=False)
    assert measure("cer", unadapted, UNLABELLED_TEXTS).value > 40


@torch.no_grad()
def without_this_package(base, folder, sounds, with_adapters=True):
    """As docs/speech.md shows it."""
    model, weights = Wav2Vec2Model.from_pretrained(base), load_file(folder / "bottleneck.safetensors")
    weights |= {f"head.{name}": each for name, each in load_file(folder / "head.safetensors").items()}

    def linear(name, x):
        return torch.nn.functional.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])

    def adapted(n, x):
        return x + linear(f"encoder.{n}.up", torch.nn.functional.gelu(linear(f"encoder.{n}.down", x)))

    def transcribe(sound):
        inputs = Wav2Vec2FeatureExtractor()(sound, sampling_rate=16_000, return_tensors="pt").input_values
        ids = linear("head", model(inputs).last_hidden_state[0]).argmax(-1)
        return Wav2Vec2CTCTokenizer(folder / "vocab.json").decode(ids)

    if with_adapters:
        for n, layer in enumerate(model.encoder.layers):
            layer.feed_forward.register_forward_hook(lambda _, __, x, n=n: adapted(n, x))
    return [transcribe(sound) for sound in sounds]


def test_a_manifest_whose_recordings_are_elsewhere_is_refused_at_submit(cli, speech_model, tmp_path):
    manifest = write_manifest(tmp_path / "clips.csv", [("a.wav", "mma", "x")])
    refusal = cli.run("submit", cli.save(toy_speech.recipe(speech_model("base"), manifest)), status=2).stderr
    assert "none of its recordings is there" in refusal
