"""Recordings, manifests, and which clips go where."""

import io
import json
import os
import tarfile
import tracemalloc
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet
import pytest

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.audio import waveforms
from lrmt.jobs.data.audio_splitter import write_audio_split
from lrmt.jobs.data.prepared import open_prepared, read_clips
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.data.store import prepare_corpora
from lrmt.jobs.recipes.validation import parse_recipe
from testbed import toy_speech
from testbed.mock_hub import hub_handler, serving
from testbed.toy_speech import encoded, record, speak, write_manifest


@pytest.fixture
def prepare(tmp_path):
    def prepare(source, others=None, **settings):
        corpora = {"clips": {"from": str(source)} | settings} | (others or {})
        recipe = parse_recipe(toy_speech.recipe("model", source) | {"corpora": corpora})
        return open_prepared(prepare_corpora(recipe, Fetcher(tmp_path / "cache"), write_audio_split))["clips"]

    return prepare


def names(corpus, side):
    return [clip.name for clip, _ in read_clips(corpus.parts[side])]


def write_shards(folder, rows_by_shard, sounds):
    (folder / "audio_shards").mkdir(parents=True)
    for number, rows in enumerate(rows_by_shard):
        records = [{"audio_filepath": f"audio/{name}", "duration": 1.0, "shard_id": number} for name, *_ in rows]
        records = [each | ({"text": row[1]} if row[1] else {}) for each, row in zip(records, rows, strict=True)]
        (folder / f"manifest_{number}.json").write_text("".join(json.dumps(each) + "\n" for each in records))
        with tarfile.open(folder / f"audio_shards/audio_{number}.tar.xz", "w:xz") as shard:
            for name, *_ in reversed([row for row in rows if (sounds / row[0]).exists()]):
                shard.add(sounds / name, name)


@pytest.mark.parametrize(
    ("suffix", "rate", "channels"),
    [
        ("wav", 44_100, 2),
        ("flac", 22_050, 1),
        ("mp3", 32_000, 2),
        ("ogg", 48_000, 1),
        ("webm", 48_000, 2),
        ("m4a", 44_100, 2),
        ("wav", 8000, 1),
    ],
)
def test_every_format_decodes_to_the_same_sound(suffix, rate, channels):
    tone = 0.4 * np.sin(2 * np.pi * 440 * np.arange(2 * rate) / rate)
    samples = np.concatenate(list(waveforms.decode(io.BytesIO(encoded(tone, suffix, rate, channels))))) / 32768
    assert len(samples) == pytest.approx(32_000, abs=800)
    assert np.abs(np.fft.rfft(samples[8000:24_000])).argmax() == 440
    assert samples[8000:24_000].std() == pytest.approx(0.4 / 2**0.5, rel=0.1)


def test_joined_and_slightly_damaged_recordings_are_read_to_their_end():
    parts = [encoded(speak("ma" * 15, rate), "mp3", rate, channels) for rate, channels in ((44_100, 2), (32_000, 1))]
    joined = bytearray(b"".join(parts))
    joined[9000:9300] = bytes(300)
    assert sum(map(len, waveforms.decode(io.BytesIO(joined)))) / 16_000 == pytest.approx(6, abs=0.3)


def test_a_playlist_is_not_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("private.wav").write_bytes(encoded(speak("mama")))
    Path("list.wav").write_text("ffconcat version 1.0\nfile private.wav\n")
    with pytest.raises(waveforms.BrokenAudioError), Path("list.wav").open("rb") as playlist:
        list(waveforms.decode(playlist))


def test_an_hour_is_cut_in_its_pauses_in_bounded_memory():
    loud = np.random.default_rng(0).integers(-9000, 9000, 16_000, np.int16)
    blocks = (loud * (second % 7 != 6) for second in range(3600))
    tracemalloc.start()
    pieces = [(len(piece), piece[-800:].any()) for piece in waveforms.cut_at_pauses(blocks, 30 * 16_000)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sum(length for length, _ in pieces) == 3600 * 16_000
    assert not any(length > 30 * 16_000 or ends_loud for length, ends_loud in pieces[:-1])
    assert peak < 16 << 20


def test_every_kind_of_manifest_gives_the_same_clips(prepare, tmp_path):
    rows = record(tmp_path, 8)
    expected = prepare(write_manifest(tmp_path / "a.tsv", rows)).parts["train"].sha256
    (tmp_path / "b.jsonl").write_text("".join(json.dumps({"text": b, "audio_filepath": a}) + "\n" for a, b, _ in rows))
    cells = {"audio": [{"bytes": (tmp_path / row[0]).read_bytes(), "path": row[0]} for row in rows]}
    pyarrow.parquet.write_table(pyarrow.table(cells | {"sentence": [row[1] for row in rows]}), tmp_path / "c.parquet")
    write_shards(tmp_path / "shards", [rows[:3], rows[3:]], tmp_path)
    windows = [(f".\\{name} ", text.replace("ɛ", "ε")) for name, text, _ in rows]
    found = [
        prepare(tmp_path / "b.jsonl"),
        prepare(tmp_path / "c.parquet"),
        prepare(tmp_path / "shards"),
        prepare(write_manifest(tmp_path / "d.csv", windows, ("Recording", "Said")), columns=["recording", "said"]),
        prepare(write_manifest(tmp_path / "e.tsv", rows[1:], rows[0]), header=False),
    ]
    assert [each.parts["train"].sha256 for each in found] == [expected] * 5
    with pytest.raises(InputError, match="no column of recordings"):
        prepare(tmp_path / "d.csv")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["parquet", "shards", "files"])
def test_speech_on_the_hub(cli, tmp_path, kind):
    rows, repository = record(tmp_path / "sounds", 6), tmp_path / "repository"
    repository.mkdir()
    corpus = {"from": "hub:team/speech", "limit": 5}
    if kind == "shards":
        write_shards(repository / "train_tarred", [rows[:3], rows[3:]], tmp_path / "sounds")
        corpus["folder"] = "train_tarred"
    elif kind == "files":
        write_manifest(repository / "metadata.csv", record(repository, 6), ("file_name", "transcription", "speaker"))
    else:
        cells = {"audio": [{"bytes": (tmp_path / "sounds" / row[0]).read_bytes(), "path": row[0]} for row in rows]}
        features = {"audio": {"_type": "Audio"}, "text": {"dtype": "string", "_type": "Value"}}
        described = {"huggingface": json.dumps({"info": {"features": features}})}
        table = pyarrow.table(cells | {"text": [row[1] for row in rows]}, metadata=described)
        pyarrow.parquet.write_table(table, repository / "train.parquet")
    with serving(hub_handler({"team/speech": repository})) as address:
        cli.environment |= {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path / "hub")}
        recipe = cli.save(toy_speech.recipe("team/absent", None) | {"corpora": {"clips": corpus}})
        assert cli.json("data", "check", recipe)["corpora"]["clips"]["kept"] == {"train": 5}


def test_a_common_voice_folder_brings_its_own_sides(prepare, tmp_path):
    write_manifest(tmp_path / "train.tsv", record(tmp_path / "clips", 12, speakers=1))
    write_manifest(tmp_path / "test.tsv", record(tmp_path / "clips", 3, seed=1))
    write_manifest(tmp_path / "dev.tsv", [])
    assert prepare(tmp_path).report["kept"] == {"train": 12, "test": 3}
    with_dev = prepare(tmp_path, holdout={"dev": 4})
    assert with_dev.report["kept"] == {"train": 8, "dev": 4, "test": 3}
    assert "too few speakers (1)" in with_dev.report["warnings"][0]


def test_unfit_clips_are_counted_and_listed_but_a_test_set_keeps_its_hard_ones(prepare, tmp_path):
    rows = record(tmp_path, 3)
    sounds = {
        "broken": b"RIFF, and then nothing of use",
        "silent": encoded(np.zeros(16_000)),
        "too_short": encoded(speak("a")),
        "too_long": encoded(speak("ma" * 160)),
        "impossible_label": encoded(speak("man")),
        "no_transcript": encoded(speak("mana")),
        "duplicate": (tmp_path / rows[0][0]).read_bytes(),
    }
    for reason, content in sounds.items():
        (tmp_path / f"{reason}.wav").write_bytes(content)
    texts = {"impossible_label": "mmmmmmmmm", "no_transcript": "…"}
    rows += [(f"{reason}.wav", texts.get(reason, "a"), "") for reason in [*sounds, "missing"]]
    corpus = prepare(write_manifest(tmp_path / "all.csv", rows))
    assert corpus.dropped == dict.fromkeys([*sounds, "missing"], 1)
    listed = Path(corpus.parts["train"].path).with_name("clips.dropped.txt").read_text()
    assert "all.csv, line 5, broken: broken.wav" in listed
    assert all(f"{reason}: {reason}.wav" in listed for reason in corpus.dropped)

    fresh = write_manifest(tmp_path / "fresh.csv", record(tmp_path, 2, seed=1))
    folder = Path(
        prepare(fresh, {"all": {"from": str(tmp_path / "all.csv"), "role": "test"}}).parts["train"].path
    ).parent
    assert open_prepared(folder)["all"].dropped == {"broken": 1, "no_transcript": 1, "missing": 1}


@pytest.mark.parametrize("holdout", [{"dev": 10, "test": 10}, {"dev": 0.1, "test": 0.1}])
def test_held_out_speakers_are_not_trained_on_and_recurring_transcripts_stay(prepare, toy_clips, holdout):
    corpus = prepare(toy_clips, holdout=holdout)
    speakers = [{clip.speaker for clip, _ in read_clips(part)} for part in corpus.parts.values()]
    assert (list(map(len, speakers)), len(set.union(*speakers)), corpus.dropped) == ([4, 1, 1], 6, {})
    assert corpus.report["suspect"]["recurring_transcript"] > 0


def test_small_speakers_are_held_out_before_large_ones(prepare, tmp_path):
    rows = [
        (name, text, "abbbbbbbbccccccccd"[index % 18]) for index, (name, text, _) in enumerate(record(tmp_path, 36))
    ]
    corpus = prepare(write_manifest(tmp_path / "clips.tsv", rows), holdout={"dev": 0.05, "test": 0.05})
    assert corpus.report["kept"] == {"train": 32, "dev": 2, "test": 2}


def test_a_list_of_recordings_can_be_transcribed_but_not_trained_on(prepare, toy_clips, tmp_path):
    bare = write_manifest(tmp_path / "bare.csv", [row[:1] for row in record(tmp_path, 3, seed=4)], ["path"])
    folder = Path(prepare(toy_clips, {"bare": {"from": str(bare), "role": "test"}}).parts["train"].path).parent
    assert open_prepared(folder)["bare"].report["kept"] == {"test": 3}
    with pytest.raises(InputError, match="no column of transcripts"):
        prepare(bare)
    with pytest.raises(InputError, match="line 3: it has an offset"):
        prepare(write_manifest(bare, [("4-0.wav", "a", 0.0), ("4-0.wav", "m", 1.5)], ["path", "text", "offset"]))


def test_leaks_between_corpora_are_judged_by_sound_and_speaker(prepare, tmp_path):
    rows, tested = record(tmp_path, 4), record(tmp_path, 1, seed=1)
    (tmp_path / "copy.wav").write_bytes((tmp_path / rows[0][0]).read_bytes())
    tested = [("copy.wav", "other words", "someone"), (tested[0][0], rows[2][1], rows[1][2])]
    test = {"test": {"from": str(write_manifest(tmp_path / "test.tsv", tested)), "role": "test"}}
    corpus = prepare(manifest := write_manifest(tmp_path / "train.tsv", rows), test)
    assert (corpus.dropped, names(corpus, "train")) == (
        {"leaked_audio": 1, "leaked_speaker": 1},
        ["0-2.wav", "0-3.wav"],
    )
    assert prepare(manifest, test, speaker=False).dropped == {"leaked_audio": 1}


def test_a_recording_is_decoded_again_only_when_it_changes(prepare, tmp_path, monkeypatch):
    manifest = write_manifest(tmp_path / "clips.tsv", record(tmp_path, 4))
    before = prepare(manifest).sha256
    with monkeypatch.context() as patch:
        patch.delattr(waveforms, "decode")
        assert prepare(manifest, holdout={"test": 1}).sha256 == before
    (tmp_path / "0-1.wav").write_bytes(encoded(speak("mamamama mama mama")))
    os.utime(tmp_path / "0-1.wav", (1, 1))
    assert prepare(manifest).sha256 != before
