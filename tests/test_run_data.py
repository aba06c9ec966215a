"""A run keeps the rows that `submit` checked, whatever becomes of its corpora, the cache or its base model."""

import os
import shutil
from functools import partial
from http.server import SimpleHTTPRequestHandler

import pytest

from lrmt import api
from lrmt.jobs.core.reporting import Reporter
from lrmt.jobs.data import text_splitter
from lrmt.jobs.data.audio.clips import Clip
from lrmt.jobs.data.audio_splitter import find_heard_clips
from lrmt.jobs.data.prepared import Part, read_clips
from lrmt.jobs.steps.contract import StepSpec, run_step
from testbed import faults, toy, toy_speech
from testbed.mock_hub import serving
from tests.homes import prepare, queue_only, rows_of, spec_of
from tests.test_splitting import numbered


@pytest.fixture
def site(tmp_path):
    """The URL at which the test's folder is served."""
    with serving(partial(SimpleHTTPRequestHandler, directory=tmp_path)) as url:
        yield url


@pytest.fixture(params=["local", "partly remote"])
def recipe_for(request, tmp_path, site):
    toy.write_csv(tmp_path / "remote.csv", numbered(range(9000, 9100)))

    def write(rows):
        recipe = toy.scratch_recipe(toy.write_csv(tmp_path / "words.csv", numbered(rows)))
        if request.param == "partly remote":
            recipe["corpora"]["remote"] = {"from": f"{site}/remote.csv", "role": "dev"}
        return recipe

    return write


def test_a_queued_run_trains_on_the_rows_that_were_submitted(recipe_for, tmp_path, home):
    run = queue_only(recipe_for(range(300)), tmp_path)
    recipe_for(range(500, 600))
    shutil.rmtree(home / "cache")
    assert set().union(*prepare(run).values()) - set(numbered(range(9000, 9100))) == set(numbered(range(300)))


def test_a_run_does_not_need_the_folder_that_it_was_submitted_in(tmp_path, toy_model, toy_corpus, monkeypatch):
    shutil.copytree(toy_model, tmp_path / "base")
    (passing := tmp_path / "passing").mkdir()
    monkeypatch.chdir(passing)
    monkeypatch.setenv("LRMT_HOME", "../elsewhere")
    spec = spec_of(queue_only(toy.recipe("../base", toy_corpus), passing))
    monkeypatch.chdir(tmp_path)
    shutil.rmtree(passing)
    assert run_step("prepare", spec, Reporter()).facts["model"]["base"] == str(tmp_path / "base")


def test_a_grown_corpus_keeps_the_sides_of_a_run_that_is_still_queued(recipe_for, tmp_path, home):
    first = queue_only(recipe_for(range(300)), tmp_path)
    shutil.rmtree(home / "cache")
    grown = queue_only(toy.scratch_recipe(toy.write_csv(tmp_path / "grown.csv", numbered(range(420)))), tmp_path)
    after, before = prepare(grown), prepare(first)
    assert before["test"] < after["test"]
    assert before["train"] < after["train"]


def test_a_trial_on_part_of_a_corpus_changes_no_later_split(tmp_path, home):
    recipe = toy.scratch_recipe(toy.write_csv(tmp_path / "words.csv", numbered(range(300))))
    whole = prepare(first := queue_only(recipe, tmp_path))
    trial = recipe | {"corpora": {"words": recipe["corpora"]["words"] | {"limit": 170}}}
    assert prepare(queue_only(trial, tmp_path, "trial"))["test"] - whole["test"]
    shutil.rmtree(home / "cache")
    assert api.check_recipe_data(tmp_path / "toy.yaml")["corpora"]["words"]["kept"]["test"] == 30
    assert rows_of(first) == prepare(queue_only(recipe, tmp_path)) == whole


def test_damaged_rows_are_made_again_or_refused_but_never_used(tmp_path, home):
    corpus = toy.write_csv(tmp_path / "words.csv", numbered(range(300)))
    rows = prepare(run := queue_only(toy.scratch_recipe(corpus), tmp_path))
    data = spec_of(run).folder / "data"
    for damaged in (data / "words.test.tsv", *home.glob("cache/corpora/*/text")):
        faults.flip_a_byte(damaged)
    assert rows_of(run) == rows
    shutil.copyfile(data / "words.train.tsv", data / "words.test.tsv")
    toy.write_csv(corpus, numbered(range(1000, 1300)))
    with pytest.raises(api.LrmtError, match=r"words\.test\.tsv no longer holds the rows"):
        rows_of(run)


def test_a_lost_split_that_followed_a_deleted_run_is_made_again(tmp_path):
    first = queue_only(toy.scratch_recipe(toy.write_csv(tmp_path / "first.csv", numbered(range(300)))), tmp_path)
    rows = prepare(
        run := queue_only(toy.scratch_recipe(toy.write_csv(tmp_path / "grown.csv", numbered(range(420)))), tmp_path)
    )
    api.cancel(first)
    api.delete(first)
    shutil.rmtree(spec_of(run).folder / "data")
    assert len(rows["test"]) > 30
    assert rows_of(run) == rows


def test_a_base_model_that_changes_while_its_run_is_queued_is_refused(tmp_path, toy_model, toy_corpus):
    run = queue_only(toy.recipe(base := shutil.copytree(toy_model, tmp_path / "base"), toy_corpus), tmp_path)
    faults.flip_a_byte(base / "pytorch_model.bin")
    with pytest.raises(api.LrmtError, match="have changed since"):
        prepare(run)


@pytest.mark.parametrize("reader", ["submit", "prepare"])
def test_the_cache_can_be_deleted_while_it_is_in_use(tmp_path, toy_corpus, monkeypatch, reader):
    spec = spec_of(queue_only(toy.scratch_recipe(toy_corpus), tmp_path))
    write, deletions = text_splitter.TextSplitter.write, [spec.cache]

    def delete_then_write(self):
        if deletions:
            shutil.rmtree(deletions.pop())
        write(self)

    monkeypatch.setattr(text_splitter.TextSplitter, "write", delete_then_write)
    if reader == "submit":
        other = spec_of(queue_only(toy.scratch_recipe(toy_corpus), tmp_path))
    else:
        other = StepSpec(spec.recipe, tmp_path / "other", spec.cache)
    facts = run_step("prepare", other, Reporter()).facts
    assert (deletions, facts["corpora"]["words"]["test"]["pairs"]) == ([], 30)


def test_a_base_model_that_is_swapped_by_renaming_is_refused(tmp_path, toy_model, toy_corpus):
    base, other = (shutil.copytree(toy_model, tmp_path / name) for name in ("base", "other"))
    faults.flip_a_byte(other / "pytorch_model.bin")
    prepare(run := queue_only(toy.recipe(base, toy_corpus), tmp_path))
    original = base.rename(tmp_path / "original")
    other.rename(base)
    with pytest.raises(api.LrmtError, match="have changed since"):
        spec_of(run).base()
    base.rename(other)
    shutil.copytree(original, base)
    assert spec_of(run).base().folder == base


@pytest.mark.parametrize("partly_remote", [False, True])
def test_a_speech_run_keeps_its_sound_and_notices_damage(
    tmp_path, home, site, speech_model, monkeypatch, partly_remote
):
    (recordings := tmp_path / "recordings").mkdir()
    clips = toy_speech.record(recordings, 24)
    recipe = toy_speech.recipe(speech_model("xls-r"), toy_speech.write_manifest(recordings / "clips.tsv", clips[:20]))
    (name,) = recipe["corpora"]
    recipe["corpora"][name]["holdout"] = {"dev": 2, "test": 2}
    if partly_remote:
        toy_speech.write_manifest(shutil.copytree(recordings, tmp_path / "served") / "more.tsv", clips[20:])
        recipe["corpora"]["more"] = {"from": f"{site}/served/more.tsv", "role": "test", "speaker": False}
    run = queue_only(recipe, tmp_path)
    shutil.rmtree(recordings)
    shutil.rmtree(home / "cache")
    monkeypatch.setenv("LRMT_HOME", str(home.rename(tmp_path / "moved")))
    prepare(run)
    parts = spec_of(run).corpora(Reporter())[name].parts
    kept = [clip for part in parts.values() for clip, _ in read_clips(part)]
    assert len(kept) == 20
    assert all(clip.samples().any() for clip in kept)
    for pack in spec_of(run).folder.glob("data/*.pcm"):
        pack.write_bytes(bytes(pack.stat().st_size))
    with pytest.raises(api.LrmtError, match="is damaged"):
        kept[0].samples()


def test_prune_leaves_the_decoded_sound_that_a_run_shares(tmp_path, home, speech_model, toy_clips):
    run = queue_only(toy_speech.recipe(speech_model("xls-r"), toy_clips), tmp_path)
    os.utime(*(packs := list(home.glob("cache/audio/*"))), (0, 0))
    assert api.prune()["removed"] == []
    api.cancel(run)
    size = (packs[0] / "samples.pcm").stat().st_size
    assert api.delete(run)["freed_bytes"] < size <= api.prune()["freed_bytes"]


def test_a_known_voice_is_left_out_only_if_the_run_kept_its_speakers_apart(tmp_path):
    def part(name, *clips):
        (path := tmp_path / name).write_text(
            "".join(f"{Clip('', *each, 'a.pcm', 0, 1).cell}\tword\n" for each in clips)
        )
        return Part(str(path), len(clips), "")

    trained, tests = part("train", ("ama", "1")), {"new": part("new", ("ama", "1"), ("ama", "2"), ("kofi", "3"))}
    assert find_heard_clips(tests, [trained], [part("own", ("ama", "4"))]) == {"new": [0]}
    assert find_heard_clips(tests, [trained], [part("own", ("yaw", "4"))]) == {"new": [0, 1]}
