"""twi-curriculum through the real queue, either left alone or while its files are taken from under it.

The model is a miniature NLLB in the real repository's layout, on a mock hub that fails once on one of its shards.
"""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from safetensors.torch import load_file

from testbed.mock_hub import hub_handler, serving
from testbed.sharding import SHARDS, shard

_MODEL = "facebook/nllb-200-distilled-600M"
_SYNTHETIC = "ghananlpcommunity/pristine-twi-english-parallel-sentences"


class Outcome(NamedTuple):
    """What a run made, in a form that can be compared with another run's."""

    weights: dict[tuple[str, int], bytes]  # of each phase's best and last checkpoints, by phase and step
    scores: list[tuple[Any, ...]]

    @classmethod
    def of(cls, checkpoints: list[dict[str, Any]], scores: list[dict[str, Any]]) -> Self:
        """Takes the checkpoints that `show --json` lists, and the scores that `results --json` lists."""
        last = {each["phase"]: each for each in checkpoints}
        weights = {}
        for checkpoint in checkpoints:
            # Which others a phase keeps depends on the clock, and on when it was paused.
            if checkpoint["best"] or checkpoint in last.values():
                tensors = load_file(Path(checkpoint["path"], "adapter_model.safetensors")).values()
                weights[checkpoint["phase"], checkpoint["step"]] = b"".join(each.numpy().tobytes() for each in tensors)
        keys = ("model", "test_set_hash", "direction", "value")
        return cls(weights, [tuple(each[key] for key in keys) for each in scores])


class _Home:
    """Runs the installed program on a home under `folder`."""

    def __init__(self, folder: Path, hub: str) -> None:
        self.folder = folder
        self.home = folder / "home"
        self._hub = hub

    def start(self, *arguments: str) -> subprocess.Popen[str]:
        environment = os.environ | {
            "HF_ENDPOINT": self._hub,
            "HF_HOME": str(self.folder / "hf"),
            "LRMT_HOME": str(self.home),
            "LRMT_LOCK_DIR": str(self.folder / "locks"),
            "LRMT_DATABASE_URL": "",
            "LRMT_BROKER_URL": "",
        }
        command = [Path(sys.executable).with_name("lrmt-jobs"), *arguments]
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def ask(self, *arguments: str) -> Any:
        process = self.start(*arguments, "--json")
        answer, messages = process.communicate()
        if process.returncode:
            raise RuntimeError(answer + messages)
        return json.loads(answer)


def run_curriculum(
    folder: Path, model: Path, synthetic: Path, human: Path, overrides: Sequence[str], disturb: bool
) -> tuple[Outcome, int]:
    """Returns the outcome, and how often the hub was asked for the shard that fails in a disturbed run.

    `model` holds a pytorch_model.bin, and `synthetic` is a dataset's folder. The run reads a copy of `human`.
    """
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
    outcome = Outcome.of(place.ask("show", run)["checkpoints"], scores)
    return outcome, sum(name == SHARDS[1] for name, _ in handler.downloads)


def _disturb_between_phases(place: _Home, run: str) -> None:
    with place.start("wait", run) as waiting:
        has_succeeded = any("train_phase synthetic: succeeded" in line for line in waiting.stderr)
        waiting.kill()
    if not has_succeeded:
        raise RuntimeError(place.ask("show", run)["steps"])
    place.ask("pause", run)
    if place.ask("show", run)["steps"][2]["state"] != "paused":
        raise RuntimeError("the second phase ended before it could be paused")
    (place.folder / "human.csv").unlink()
    shutil.rmtree(place.home / "cache")
    place.home = place.home.rename(place.folder / "moved home")
    place.ask("resume", run)
