"""Forecasting from manifests, and refusing what the disk cannot hold."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import av
import pyarrow
import pyarrow.parquet
import pytest

from lrmt.jobs.core import disk
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.audio import waveforms
from lrmt.jobs.data.audio_splitter import write_audio_split
from lrmt.jobs.data.audio_survey import require_room_for_sound, survey_corpora
from lrmt.jobs.data.prepared import open_prepared
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.data.store import prepare_corpora
from lrmt.jobs.recipes.validation import parse_recipe
from lrmt.jobs.runtime.calibration import examine_device
from lrmt.jobs.steps.forecast import forecast
from lrmt.jobs.tasks.speech.phase_data import SpeechData
from testbed import toy, toy_speech
from testbed.mock_hub import hub_handler, serving
from testbed.toy_speech import encoded, record, speak, write_manifest
from tests.test_speech_data import write_shards

BYTES_PER_SECOND = 32_000


@pytest.fixture
def fetcher(home):
    return Fetcher(home / "cache")


@pytest.fixture
def leave_free(monkeypatch):
    usage = shutil.disk_usage("/")
    return lambda size: monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=size))


def recipe_for(source, model="model", **settings):
    corpora = {"clips": {"from": str(source)} | settings}
    return parse_recipe(toy_speech.recipe(model, source) | {"corpora": corpora})


def decoded_bytes(fetcher):
    return sum(path.stat().st_size for path in fetcher.cache.glob("audio/*/samples.pcm"))


def write_parquet(path, clips):
    cells = {"audio": [{"bytes": clip, "path": "clip.wav"} for clip in clips], "text": ["a"] * len(clips)}
    pyarrow.parquet.write_table(pyarrow.table(cells), path)
    return path


def test_the_hubs_shards_are_forecast_from_their_manifests(cli, tmp_path, speech_model):
    folder = tmp_path / "repository/train_tarred"
    folder.mkdir(parents=True)
    for number in range(2):
        rows = [{"audio_filepath": f"{number}-{row}.webm", "text": "a", "duration": 20.0} for row in range(50)]
        (folder / f"manifest_{number}.json").write_text("".join(json.dumps(row) + "\n" for row in rows))
    asked = []

    class Handler(hub_handler({"team/speech": folder.parent})):
        def parse_request(self):
            asked.append(self.raw_requestline.decode())
            return super().parse_request()

    corpus = {"from": "hub:team/speech", "folder": "train_tarred", "holdout": {"dev": 10, "test": 10}}
    recipe = cli.save(toy_speech.recipe(speech_model("base"), None) | {"corpora": {"clips": corpus}})
    with serving(Handler) as address:
        cli.environment |= {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path / "hub")}
        found = cli.json("submit", recipe, "--dry-run")["forecast"]
    assert found["steps"][0]["updates"] == 2 * 80 / 4
    assert found["disk_bytes"] - sum(step["disk_bytes"] for step in found["steps"]) == 100 * 20 * BYTES_PER_SECOND
    assert not [line for line in asked if "audio_shards/" in line]


def test_a_speech_forecast_decodes_nothing_and_counts_the_updates_that_will_run(fetcher, toy_clips, speech_model):
    recipe = parse_recipe(toy_speech.recipe(speech_model("base"), toy_clips))
    examine_device(str(fetcher.cache))
    found = forecast(recipe.as_json(), str(fetcher.cache))
    assert decoded_bytes(fetcher) == 0
    corpora = open_prepared(prepare_corpora(recipe, fetcher, write_audio_split))
    assert found["steps"][0]["updates"] == SpeechData(recipe, recipe.phases[0], corpora).sampler.steps
    assert found["disk_bytes"] - found["steps"][0]["disk_bytes"] == pytest.approx(decoded_bytes(fetcher), rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["headers", "milliseconds", "parquet", "shards", "urls"])
def test_sound_is_estimated_without_durations_and_credited_once_decoded(fetcher, tmp_path, leave_free, kind):
    rows = record(tmp_path, 8 if kind in ("shards", "urls") else 100)
    source = write_manifest(tmp_path / "clips.tsv", rows)
    if kind == "milliseconds":
        write_manifest(source, [(name, text, 100 * len(text)) for name, text, _ in rows], ("path", "text", "duration"))
    elif kind == "parquet":
        source = write_parquet(tmp_path / "clips.parquet", [(tmp_path / row[0]).read_bytes() for row in rows] * 6)
    elif kind == "shards":
        write_shards(source := tmp_path / "shards", [rows], tmp_path)
        (source / "manifest_0.json").write_text((source / "manifest_0.json").read_text().replace("duration", "other"))
    with serving(hub_handler({"team/speech": tmp_path})) as address:
        recipe = recipe_for(f"{address}/team/speech/resolve/main/clips.tsv" if kind == "urls" else source)
        estimate = survey_corpora(recipe, fetcher)["clips"].undecoded_bytes
        leave_free(estimate // 2)
        with pytest.raises(InputError, match=r"MiB for decoded sound.*corpora.NAME.limit"):
            require_room_for_sound(recipe, fetcher)
        leave_free(estimate * 2)
        prepare_corpora(recipe, fetcher, write_audio_split)
        assert estimate == pytest.approx(decoded_bytes(fetcher), rel=0.03)
        leave_free(0)
        require_room_for_sound(recipe, fetcher)


@pytest.mark.slow
def test_a_hub_dataset_that_holds_its_sound_is_counted_from_its_files_ends(tmp_path):
    (repository := tmp_path / "repository").mkdir()
    for number in range(3):
        write_parquet(repository / f"train-{number}.parquet", [encoded(speak("mama"))] * 300)
    script = """
import json, sys, pathlib
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.recipes.validation import parse_recipe
from lrmt.jobs.data.audio_survey import survey_corpora
survey = survey_corpora(parse_recipe(json.loads(sys.argv[1])), Fetcher(pathlib.Path(sys.argv[2])))["clips"]
print(survey.rows, survey.sound_bytes, "torch" in sys.modules)
"""
    command = [sys.executable, "-c", script, json.dumps(recipe_for("hub:team/speech").as_json()), tmp_path / "cache"]
    with serving(hub_handler({"team/speech": repository})) as address:
        environment = os.environ | {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path / "hub")}
        printed = subprocess.check_output(command, env=environment, text=True)
    assert printed.split() == ["900", str(round(900 * 0.4 * BYTES_PER_SECOND)), "False"]


def test_common_voice_states_its_durations_in_a_file_of_their_own(fetcher, tmp_path):
    write_manifest(tmp_path / "train.tsv", [("a.mp3", "a", ""), ("b.mp3", "a", ""), ("long.mp3", "a", "")])
    write_manifest(tmp_path / "test.tsv", [("c.mp3", "a", "")])
    durations = [("a.mp3", 1500), ("b.mp3", 2500), ("long.mp3", 40_000), ("c.mp3", 3000), ("unused.mp3", 9000)]
    write_manifest(tmp_path / "clip_durations.tsv", durations, ("clip", "duration[ms]"))
    survey = survey_corpora(recipe_for(tmp_path), fetcher)["clips"]
    assert {side: sorted(clips) for side, clips in survey.sides.items()} == {
        "train": [1.5, 2.5],
        "dev": [],
        "test": [3],
    }
    assert survey.sound_bytes == 47 * BYTES_PER_SECOND


def test_only_a_sample_of_a_long_manifest_is_opened(fetcher, tmp_path, monkeypatch):
    (tmp_path / "clip.wav").write_bytes(encoded(speak("mama")))
    recipe, opened = recipe_for(write_manifest(tmp_path / "clips.tsv", [("clip.wav", "a", "")] * 5000)), []
    monkeypatch.setattr(
        waveforms, "duration", lambda stream, real=waveforms.duration: opened.append(stream) or real(stream)
    )
    assert survey_corpora(recipe, fetcher)["clips"].sound_bytes == pytest.approx(5000 * 0.4 * BYTES_PER_SECOND)
    assert len(opened) == 64


def test_a_recording_with_no_duration_in_its_header_is_measured(tmp_path):
    with av.open(tmp_path / "clip.webm", "w", options={"live": "1"}) as container:  # as a browser records
        stream = container.add_stream("libopus", 48_000, layout="mono")
        frame = av.AudioFrame.from_ndarray(speak("ma" * 10, 48_000)[None], "fltp", "mono")
        frame.sample_rate, frame.pts = 48_000, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    with av.open(tmp_path / "clip.webm") as container:
        assert container.duration is None
    with (tmp_path / "clip.webm").open("rb") as file:
        assert waveforms.duration(file) == pytest.approx(2, abs=0.05)


def test_a_translation_run_whose_checkpoints_do_not_fit_is_refused(fetcher, toy_model, toy_corpus, leave_free):
    recipe = parse_recipe(toy.recipe(toy_model, toy_corpus)).as_json()
    examine_device(str(fetcher.cache))
    found = forecast(recipe, str(fetcher.cache))
    leave_free(found["disk_bytes"])
    assert forecast(recipe, str(fetcher.cache)) == found
    leave_free(found["steps"][0]["disk_bytes"])
    with pytest.raises(InputError, match=r"for its corpora, \d+ MiB for checkpoints.*LRMT_HOME"):
        forecast(recipe, str(fetcher.cache))


def test_each_file_system_must_hold_its_own_share(tmp_path, leave_free):
    leave_free(3 << 30)
    checkpoints = disk.Need("checkpoints", tmp_path / "home/runs", 2 << 30, "move the home")
    model = disk.Need("the base model", tmp_path / "hub", 2 << 30, "move the models")
    with pytest.raises(InputError, match=r"has 3.0 GiB free, and the run needs about 4.0 GiB"):
        disk.require_room([checkpoints, model])
    disk.require_room([checkpoints, model._replace(folder=Path("/dev/hub"))])
