"""A speech run through the queue, and what can be done with it afterwards."""

import json
import os
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from transformers import Wav2Vec2CTCTokenizer, Wav2Vec2FeatureExtractor, Wav2Vec2Model

from lrmt.jobs.scoring.metrics import measure
from testbed import toy_speech
from testbed.toy_speech import encoded, record, speak, write_manifest


def test_an_xls_r_miniature_learns_through_the_queue_and_is_then_used(cli, speech_model, toy_clips, tmp_path, home):
    unlabelled = [(name, who) for name, _, who in record(tmp_path, 3, seed=5)]
    recipe = toy_speech.recipe(speech_model("xls-r"), toy_clips, epochs=25)
    recipe["corpora"]["blind"] = {
        "from": str(write_manifest(tmp_path / "blind.csv", unlabelled, ("file", "speaker"))),
        "role": "test",
    }
    assert len(cli.json("submit", cli.save(recipe), "--dry-run")["forecast"]["steps"]) == 3
    done = cli.json("submit", cli.save(recipe), "--wait")
    run, scores = done["run"], {(each["model"], each["metric"]): each for each in done["results"]}
    assert [step["phase"] for step in done["steps"]] == [None, "baseline", "main", None, None]
    assert max(scores[model, "cer"]["value"] for model in ("baseline", "main")) < 10  # tones need only a head
    assert all(each["low"] <= each["value"] <= each["high"] and each["test_set"] == "clips" for each in scores.values())
    assert "norm:lrmt-1" in scores["main", "wer"]["signature"]
    made = [Path(path) for path in done["artifacts"]]
    assert [
        path.name.partition(".")[0] for path in made
    ] == "baseline main loss dev-scores phases sentences lengths confusions".split()  # noqa: SIM905
    assert "CER" in Path(cli.json("report", run)["html"]).read_text()
    assert cli.json("compare", f"{run}:baseline", run)["tests"][0]["metrics"][0]["metric"] == "wer"
    assert measure("cer", made[1].read_text().splitlines(), toy_speech.sentences(3, 5)).value < 15
    assert "dev WER" in cli.run("show", run).stdout

    # The miniature knows its tones at one phase only, so the pauses at which it will be cut are made exact.
    paragraphs = [" ".join(toy_speech.sentences(10, seed)) + " " for seed in range(8)]
    long, sound = "".join(paragraphs), [each for text in paragraphs for each in (speak(text), np.zeros(3200))]
    (tmp_path / "long.flac").write_bytes(encoded(np.concatenate(sound), "flac"))
    (tmp_path / "quiet.wav").write_bytes(encoded(np.zeros(9000)))
    (tmp_path / "broken.mp3").write_text("not sound")
    result = cli.run("transcribe", run, "quiet.wav", "broken.mp3", "long.flac", status=2)
    *nothing, heard = result.stdout.splitlines()
    assert (nothing, "broken.mp3 cannot be read" in result.stderr) == (["", ""], True)
    assert measure("cer", [heard], [long]).value < 20
    assert "use `lrmt-jobs transcribe`" in cli.run("translate", run, "mma", status=2).stderr

    for folder in (home / "cache").glob("*/*"):
        os.utime(folder, (1, 1))
    cli.run("prune")
    again = cli.json("evaluate", run, "--checkpoint", "best", "--test", toy_clips, "--wait")["results"]
    assert {(each["sentences"], each["details"]["seen_rows"]) for each in again} == {(20, 40)}
    assert len(cli.json("evaluate", run, "--wait")["results"]) == 4

    cli.run("export", run, "--output", "out")
    assert json.loads((tmp_path / "out/speech.json").read_text())["base"] == speech_model("xls-r").name
    spoken = cli.run("transcribe", run, "5-0.wav").stdout.strip()
    assert (
        without_this_package(speech_model("xls-r"), tmp_path / "out", speak(toy_speech.sentences(1, 5)[0], seed=(5, 0)))
        == spoken
    )


@torch.no_grad()
def without_this_package(base, folder, sound):
    """As docs/speech.md shows it."""
    model, weights = Wav2Vec2Model.from_pretrained(base), load_file(folder / "bottleneck.safetensors")
    weights |= {f"head.{name}": each for name, each in load_file(folder / "head.safetensors").items()}

    def linear(name, x):
        return torch.nn.functional.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])

    for n, layer in enumerate(model.encoder.layers):
        layer.feed_forward.register_forward_hook(
            lambda _, __, x, n=n: (
                x + linear(f"encoder.{n}.up", torch.nn.functional.gelu(linear(f"encoder.{n}.down", x)))
            )
        )
    inputs = Wav2Vec2FeatureExtractor()(sound, sampling_rate=16_000, return_tensors="pt").input_values
    ids = linear("head", model(inputs).last_hidden_state[0]).argmax(-1)
    return Wav2Vec2CTCTokenizer(folder / "vocab.json").decode(ids)


def test_a_manifest_whose_recordings_are_elsewhere_is_refused_at_submit(cli, speech_model, tmp_path):
    manifest = write_manifest(tmp_path / "clips.csv", [("a.wav", "mma", "x")])
    refusal = cli.run("submit", cli.save(toy_speech.recipe(speech_model("base"), manifest)), status=2).stderr
    assert "none of its recordings is there" in refusal
