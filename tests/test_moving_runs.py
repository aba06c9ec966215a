"""A home can be copied or moved, and a run can be packed and carried to another one."""

import json
import shutil
import sqlite3
import zipfile
from pathlib import Path

import pytest

from lrmt import api
from testbed import faults, toy
from tests import homes
from tests.commands import Cli
from tests.homes import copy_home, files_in, prepare, queue_only, rows_of, stored_paths

SENTENCE = ["ɛna fie nsuo"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory, toy_model, toy_corpus):
    """A home with one finished run, whose base model is a folder beside it, and that run's pack."""
    folder = tmp_path_factory.mktemp("trained")
    cli = Cli.with_own_home(folder)
    cli.recipe = toy.recipe(shutil.copytree(toy_model, folder / "base"), toy_corpus, steps=60, checkpoint_every=20)
    cli.id = cli.json("submit", cli.save(cli.recipe), "--wait")["run"]
    cli.pack = Path(cli.json("pack", cli.id, "--output", "toy.lrmt")["path"])
    return cli


def test_a_copy_of_a_home_uses_and_deletes_only_its_own_files(trained, home, tmp_path):
    original = files_in(trained.folder / "home/runs")
    shutil.rmtree(copy_home(trained.folder / "home", home) / "cache")
    assert all(path.is_relative_to(home) and path.exists() for path in stored_paths(trained.id))
    assert len(api.translator(trained.id)(SENTENCE)[0].split()) == 3
    page = Path(api.report(trained.id, tmp_path / "report.html")["html"]).read_text()
    assert page.count("data:image/png") == len(api.show(trained.id)["artifacts"])
    assert api.prune()["removed"]
    api.delete(trained.id)
    assert not list(home.glob("runs/*"))
    assert files_in(trained.folder / "home/runs") == original


def test_a_command_that_waits_does_not_recreate_a_moved_home(trained, home, tmp_path):
    run = queue_only(trained.recipe, tmp_path)
    api.pause(run)
    next(watching := api.watch(run))
    home.rename(tmp_path / "moved")
    with pytest.raises(api.LrmtError, match="removed or moved"):
        next(watching)
    assert not home.exists()


def test_nothing_that_is_stored_names_the_home(trained):
    home = trained.folder / "home"
    with sqlite3.connect(home / "runs.sqlite") as database:
        assert str(home) not in "\n".join(database.iterdump())
    assert [path for path in home.glob("runs/**/*.json") if str(home) in path.read_text()] == []


@pytest.mark.parametrize("given_as", ["run", "export", "export without its run"])
def test_a_run_that_builds_on_another_keeps_its_rows_apart(trained, home, tmp_path, given_as):
    copy_home(trained.folder / "home", home)
    parent = rows_of(trained.id)
    base = f"run:{trained.id}" if given_as == "run" else api.export(trained.id, tmp_path / "exported")["path"]
    if given_as == "export without its run":
        api.delete(trained.id)
    child = prepare(queue_only(trained.recipe | {"seed": 1, "model": {"base": base}}, tmp_path))
    assert child == parent


def test_a_pack_is_used_and_scored_elsewhere_without_its_base_folder(trained, database_url, cli, home):
    translation = trained.run("translate", trained.id, *SENTENCE).stdout.splitlines()
    away = (trained.folder / "base").rename(trained.folder / "away")
    try:
        assert cli.json("unpack", trained.pack) == {"run": trained.id, "state": "succeeded", "runs": [trained.id]}
        assert all(path.is_relative_to(home) and path.exists() for path in stored_paths(trained.id))
        assert api.translator(trained.id)(SENTENCE) == translation
    finally:
        away.rename(trained.folder / "base")
    assert json.loads(json.dumps(api.show(trained.id)["metrics"])) == trained.json("show", trained.id)["metrics"]
    scores = [(each["model"], each["metric"], each["value"]) for each in trained.json("results")]
    assert [(each["model"], each["metric"], each["value"]) for each in api.results()] == scores
    assert "already in this home" in cli.run("unpack", trained.pack, status=2).stderr


def test_a_paused_run_is_continued_elsewhere_with_the_run_it_builds_on(
    trained, home, tmp_path, inline_steps, monkeypatch
):
    monkeypatch.setenv("LRMT_HOME", str(copy_home(trained.folder / "home", first := tmp_path / "first")))
    recipe = trained.recipe | {"model": {"base": f"run:{trained.id}"}}
    child = queue_only(recipe | {"phases": [recipe["phases"][0] | {"steps": 2}]}, tmp_path, "child")
    with pytest.raises(api.InputError, match=f"lrmt-jobs pause {child}"):
        api.pack(child, tmp_path / "child.lrmt")
    api.pause(child)
    api.pack(child, tmp_path / "child.lrmt")
    shutil.rmtree(first)
    monkeypatch.setenv("LRMT_HOME", str(home))
    assert api.unpack(tmp_path / "child.lrmt") == {"run": child, "state": "paused", "runs": [trained.id, child]}
    api.resume(child)
    assert api.wait(child)["state"] == "succeeded"
    lead = {(each["run"], each["model"]): each["value"] for each in api.results(metrics=["chrf++"])}
    assert lead[child, "baseline"] == pytest.approx(lead[trained.id, "main"], abs=1)


def test_a_parents_checkpoint_that_has_been_swapped_is_refused_here_and_in_a_pack(trained, home, tmp_path):
    copy_home(trained.folder / "home", home)
    api.pause(child := queue_only(trained.recipe | {"model": {"base": f"run:{trained.id}"}}, tmp_path, "child"))
    api.pack(child, tmp_path / "child.lrmt")
    used = Path(api.show(child)["recipe"]["model"]["parent"]["checkpoint"])
    shutil.rmtree(used)
    next(used.parent.glob("step-*")).rename(used)
    with pytest.raises(api.LrmtError, match="have changed since"):
        prepare(child)
    api.cancel(child)
    api.delete(child)
    with pytest.raises(api.InputError, match="copy of that run has other weights"):
        api.unpack(tmp_path / "child.lrmt")


def test_packs_whose_base_folders_differ_only_in_name_can_share_a_home(trained, home, tmp_path, toy_model):
    run = queue_only(trained.recipe | {"model": {"base": str(toy_model)}}, tmp_path, "other")
    api.cancel(run)
    api.pack(run, tmp_path / "other.lrmt")
    api.delete(run)
    for pack in (trained.pack, tmp_path / "other.lrmt"):
        api.unpack(pack)
    assert len(prepare(run)["test"]) == 30


def test_a_queued_evaluation_scores_its_file_as_it_was_and_refuses_swapped_columns(
    trained, home, tmp_path, monkeypatch
):
    copy_home(trained.folder / "home", home)
    rows, evaluate = [(f"ɛna fie fie {n}", f"the father is house {n}") for n in range(9)], api.evaluate

    def evaluate_then_remove(run, tests):
        queued = evaluate(run, tests)
        Path(tests[0]).unlink()
        return queued

    monkeypatch.setattr(api, "evaluate", evaluate_then_remove)
    run = homes.evaluate(trained.id, tests=[str(toy.write_csv(tmp_path / "new.csv", rows))])
    assert {each["sentences"] for each in api.results([run])} == {9}
    swapped = toy.write_csv(tmp_path / "new.csv", [row[::-1] for row in rows])
    with homes.steps_in_this_process():
        refused = api.show(api.evaluate(trained.id, tests=[str(swapped)])["run"])
    assert refused["state"] == "failed"
    assert refused["steps"][0]["error"].startswith("new: the columns look swapped")


def altered(pack, path, members=None, records=lambda _: None):
    with zipfile.ZipFile(pack) as original, zipfile.ZipFile(path, "w") as archive:
        contents = {name: original.read(name) for name in original.namelist()}
        records((index := json.loads(contents["pack.json"]))["runs"][0])
        for name, content in (contents | {"pack.json": json.dumps(index)} | (members or {})).items():
            archive.writestr(name, content)
    return path


def test_a_pack_that_is_damaged_or_points_outside_the_home_adds_nothing(trained, home, tmp_path):
    outside, inside = tmp_path / "outside", f"runs/{trained.id}"
    changes = [
        *({"members": {name: "x"}} for name in ("../outside", str(outside), f"{inside}/../../../outside")),
        {"members": {"runs.sqlite": "x"}},
        {"members": {f"{inside}/data/corpora.json": '{"../../../../outside": {}}'}},
        {"records": lambda run: run.update(id="../../outside")},
        {"records": lambda run: run.update(folder=str(outside))},
        {"records": lambda run: run["steps"][1]["checkpoints"][0].update(path=str(outside))},
        {"records": lambda run: run["steps"][1]["checkpoints"][0].update(path={"$home": f"{inside}/../../.."})},
        {"records": lambda run: run["steps"][1].update(phase="../../../outside")},
        {"records": lambda run: run["steps"][2]["scores"][0].update(value=None)},
    ]
    packs = [altered(trained.pack, tmp_path / f"{number}.lrmt", **each) for number, each in enumerate(changes)]
    faults.flip_a_byte(flipped := shutil.copyfile(trained.pack, tmp_path / "flipped.lrmt"))
    (cut := tmp_path / "cut.lrmt").write_bytes(trained.pack.read_bytes()[:5000])
    for pack in (*packs, flipped, cut):
        with pytest.raises(api.InputError, match="is damaged, or was not written by"):
            api.unpack(pack)
    assert (api.runs(), list(home.glob("runs/*")), list(home.glob("bases/*")), outside.exists()) == ([], [], [], False)
