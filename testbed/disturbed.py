"""twi-curriculum through the queue, twice: once left alone, and once while its files are taken from under it.

The model is a miniature NLLB in the real repository's layout, on a mock hub that fails once on one of its shards.
"""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file

from benchmarks.harness import Bench, print_heading, print_row, read_pairs, write_pairs
from testbed import miniature
from testbed.mock_hub import hub_handler, serving
from testbed.sharding import SHARDS, shard

_MODEL = "facebook/nllb-200-distilled-600M"
_SYNTHETIC = "ghananlpcommunity/pristine-twi-english-parallel-sentences"


class Outcome(NamedTuple):
    weights: dict[tuple[str, int], bytes]  # of each phase's best and last checkpoints, by phase and step
    scores: list[tuple[Any, ...]]
    shard_requests: int  # for the shard that may fail


class _Home:
    def __init__(self, folder: Path, hub: str) -> None:
        self.folder, self.home = folder, folder / "home"
        self._environment = {"HF_ENDPOINT": hub, "HF_HOME": str(folder / "hf"), "LRMT_LOCK_DIR": str(folder / "locks")}

    def ask(self, *arguments: object) -> Any:
        places = {"LRMT_HOME": str(self.home), "LRMT_DATABASE_URL": "", "LRMT_BROKER_URL": ""}
        command = [Path(sys.executable).with_name("lrmt-jobs"), *map(str, arguments), "--json"]
        done = subprocess.run(command, env=os.environ | self._environment | places, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stdout + done.stderr)
        return json.loads(done.stdout)


def run_curriculum(
    folder: Path, model: Path, synthetic: Path, human: Path, overrides: Sequence[str], disturb: bool
) -> Outcome:
    """`model` holds a pytorch_model.bin, and `synthetic` is a dataset's folder. The run reads a copy of `human`."""
    folder.mkdir()
    corpus = Path(shutil.copyfile(human, folder / "human.csv"))
    faults = {SHARDS[1]: [500]} if disturb else {}
    handler = hub_handler({_MODEL: shard(model, folder / "nllb"), _SYNTHETIC: synthetic}, faults)
    with serving(handler) as hub:
        place = _Home(folder, hub)
        settings = [f"--set={each}" for each in (f"corpora.human.from={corpus}", *overrides)]
        run = place.ask("submit", "twi-curriculum", *settings)["run"]
        if disturb:
            corpus.write_text("text,label\nDabi,No\n", encoding="utf-8")  # It is replaced before `prepare` starts.
            _disturb_between_phases(place, run)
        scores = place.ask("wait", run)["results"]
    weights = {}
    checkpoints = place.ask("show", run)["checkpoints"]
    last = {each["phase"]: each for each in checkpoints}
    # Which others a phase keeps depends on the clock, and on when it was paused.
    for checkpoint in (each for each in checkpoints if each["best"] or each in last.values()):
        tensors = load_file(Path(checkpoint["path"], "adapter_model.safetensors"))
        weights[checkpoint["phase"], checkpoint["step"]] = b"".join(each.numpy().tobytes() for each in tensors.values())
    described = [tuple(each[key] for key in ("model", "test_set_hash", "direction", "value")) for each in scores]
    return Outcome(weights, described, sum(name == SHARDS[1] for name, _ in handler.downloads))


def _disturb_between_phases(place: _Home, run: str) -> None:
    while (shown := place.ask("show", run))["steps"][1]["state"] != "succeeded":
        if shown["state"] == "failed":
            raise RuntimeError(shown["steps"])
        time.sleep(0.5)
    place.ask("pause", run)
    if place.ask("show", run)["steps"][2]["state"] != "paused":
        raise RuntimeError("the second phase ended before it could be paused")
    (place.folder / "human.csv").unlink()
    shutil.rmtree(place.home / "cache")
    place.home = place.home.rename(place.folder / "moved home")
    place.ask("resume", run)


def compare(bench: Bench) -> None:
    shutil.rmtree(work := bench.work / "disturbed", ignore_errors=True)
    (work / "synthetic").mkdir(parents=True)
    akuapem = read_pairs(bench.data / "twi-akuapem/verified_data.csv", columns=["Akuapem Twi", "English"])
    write_pairs(work / "synthetic/train.csv", akuapem)
    tokenizer = miniature.train_tokenizer((sentence for pair in akuapem for sentence in pair), pieces=2000)
    miniature.save_random_model(model := work / "model", tokenizer, init_std=0.1, **miniature.shape(64, 2, 4, 128))
    torch.save(load_file(model / "model.safetensors"), model / "pytorch_model.bin")
    (model / "model.safetensors").unlink()

    overrides = ["phases.synthetic.steps=600", "phases.human.epochs=2", "decoding.max_tokens=24"]
    overrides += [f"phases.{name}.learning_rate=5e-3" for name in ("synthetic", "human")]
    inputs = (model, work / "synthetic", bench.data / "twi-human/train.csv", overrides)
    calm, disturbed = (
        run_curriculum(work / name, *inputs, disturb=name == "disturbed") for name in ("calm", "disturbed")
    )
    print_heading("twi-curriculum, disturbed against left alone", ["what", "count", "equal"])
    print_row("best and last checkpoints", len(disturbed.weights), disturbed.weights == calm.weights)
    print_row("scores", len(disturbed.scores), disturbed.scores == calm.scores)
    print_row("requests for the failing shard", disturbed.shard_requests, "")
    if (disturbed.weights, disturbed.scores) != (calm.weights, calm.scores):
        raise SystemExit(1)
