"""The cache of decoded sound holds only what the recordings themselves decide."""

import errno
import os
from pathlib import Path

import av
import numpy as np
import pytest

from lrmt.jobs.core import files
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.audio import waveforms
from lrmt.jobs.data.audio.manifests import read_groups
from lrmt.jobs.data.audio.packs import decode_group
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.recipes.corpora import Corpus
from testbed.mock_hub import hub_handler, serving
from testbed.toy_speech import encoded, record, speak, write_manifest
from tests.test_speech_data import write_shards


@pytest.fixture
def manifest(tmp_path):
    return write_manifest(tmp_path / "clips.tsv", record(tmp_path / "clips", 3))


@pytest.fixture
def decode(tmp_path):
    def decode(source):
        fetcher = Fetcher(tmp_path / "cache")
        (group,) = read_groups(Corpus.model_validate({"from": str(source)}), fetcher, [])
        return decode_group(group, fetcher)

    return decode


def faults(result):
    return [each.fault for each in result[1]]


def fail_for(patch, owner, name, file, error, times):
    """Makes `owner.name` raise so many times when its first argument is the file."""
    real, errors = getattr(owner, name), [error] * times

    def failing(subject, *arguments, **options):
        if errors and str(getattr(subject, "name", subject)).endswith(file):
            raise errors.pop()
        return real(subject, *arguments, **options)

    patch.setattr(owner, name, failing)


@pytest.mark.parametrize("owner", [Path, av])
def test_one_passing_error_loses_no_clip(decode, manifest, monkeypatch, owner):
    fail_for(monkeypatch, owner, "open", "0-1.wav", OSError(errno.EIO, "Input/output error"), times=1)
    assert faults(decode(manifest)) == [None] * 3


@pytest.mark.parametrize(("owner", "name"), [(Path, "open"), (av, "open"), (os, "stat")])
@pytest.mark.parametrize("code", [errno.EIO, errno.EACCES])
def test_a_clip_that_the_machine_will_not_read_stops_the_work(decode, manifest, monkeypatch, owner, name, code):
    with monkeypatch.context() as patch:
        fail_for(patch, owner, name, "0-1.wav", OSError(code, os.strerror(code)), times=99)
        with pytest.raises(InputError, match=rf"cannot read .*0-1.wav: {os.strerror(code)}"):
            decode(manifest)
    assert faults(decode(manifest)) == [None] * 3


@pytest.mark.parametrize("code", [errno.EIO, errno.EACCES, errno.ENOMEM, errno.EAGAIN])
def test_a_system_error_inside_ffmpeg_is_not_kept_as_a_verdict(decode, manifest, monkeypatch, code):
    with monkeypatch.context() as patch:
        fail_for(patch, av, "open", "0-1.wav", av.error.classes[code](code, os.strerror(code)), times=99)
        assert faults(decode(manifest)) == [None, "broken", None]
    assert faults(decode(manifest)) == [None] * 3


def test_damaged_files_are_broken_and_do_not_stop_the_work(decode, tmp_path):
    cuts = {
        f"{size}.{suffix}": encoded(speak("mama", 48_000), suffix, 48_000)[:size]
        for suffix in ("wav", "flac", "mp3", "ogg", "webm", "m4a")
        for size in (0, 20, 40)
    }
    for name, content in cuts.items():
        (tmp_path / name).write_bytes(content)
    manifest = write_manifest(tmp_path / "cut.tsv", [(name, "a", "") for name in cuts])
    first = decode(manifest)
    inode = first[0].stat().st_ino
    assert faults(first) == ["broken"] * len(cuts)
    assert decode(manifest)[0].stat().st_ino == inode


def test_a_verdict_of_the_released_version_is_checked_again(decode, manifest, tmp_path):
    clips = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in sorted(tmp_path.glob("clips/*"))]
    folder = tmp_path / "cache/audio" / files.value_hash(1, "", clips)[:32]
    files.write_json(folder / "index.json", [["broken", "", 0, 0]] * 3)
    (folder / "samples.pcm").touch()
    assert faults(decode(manifest)) == [None] * 3


@pytest.mark.parametrize("name", ["samples.pcm", "index.json"])
@pytest.mark.parametrize("harm", [Path.unlink, lambda path: os.truncate(path, 30)])
def test_a_pack_that_has_lost_anything_is_rebuilt(decode, manifest, name, harm):
    pack, decoded = decode(manifest)
    samples = pack.read_bytes()
    harm(pack.with_name(name))
    assert decode(manifest) == (pack, decoded)
    assert pack.read_bytes() == samples


def test_a_clip_replaced_by_one_of_the_same_size_and_time_is_decoded(decode, manifest, tmp_path):
    clip = tmp_path / "clips/0-1.wav"
    clip.write_bytes(encoded(speak("mama")))
    decode(manifest)
    before = clip.stat()
    clip.write_bytes(encoded(speak("nana")))
    os.utime(clip, ns=(before.st_atime_ns, before.st_mtime_ns))
    pack, (_, found, _) = decode(manifest)
    assert clip.stat().st_size == before.st_size
    assert np.fromfile(pack, "<i2", found.length, offset=2 * found.start) / 32768 == pytest.approx(
        speak("nana"), abs=1e-3
    )


def test_a_shard_is_decoded_once(decode, tmp_path, monkeypatch):
    write_shards(tmp_path / "shards", [[*record(tmp_path, 2), ("absent.wav", "a")]], tmp_path)
    first = decode(tmp_path / "shards")
    monkeypatch.delattr(waveforms, "decode")
    assert decode(tmp_path / "shards") == first
    assert faults(first) == [None, None, "missing"]


def test_a_clip_that_a_server_lacked_is_asked_for_again(decode, tmp_path):
    served = tmp_path / "served"
    write_manifest(served / "clips.tsv", record(served, 2))
    (served / "0-1.wav").rename(tmp_path / "aside")
    with serving(hub_handler({"team/speech": served})) as address:
        url = f"{address}/team/speech/resolve/main/clips.tsv"
        assert faults(decode(url)) == [None, "missing"]
        (tmp_path / "aside").rename(served / "0-1.wav")
        assert faults(decode(url)) == [None, None]
