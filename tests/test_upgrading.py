"""A home that version 0.3.0 really made, taken from this repository's history, opens whole."""

import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from lrmt import api
from lrmt.api.context import database
from lrmt.jobs.data.lineage import LINEAGE_FILE
from testbed import toy
from testbed.servers import eventually
from tests.commands import Cli
from tests.homes import copy_home, environment_for, files_in, prepare, queue_only, rows_of, stored_paths

RELEASE = "b2d8d3c"
# The program that is installed now calls a function that the release did not have.
RELEASED_PROGRAM = f"""#!/bin/sh
exec {shlex.quote(sys.executable)} -c 'from lrmt.ui.cli import main; main(prog_name="lrmt-jobs")' "$@"
"""


def await_exit(pid):
    """In a container, nothing may collect a background worker that has ended."""
    with suppress(psutil.NoSuchProcess):
        eventually(lambda: psutil.Process(pid).status() == psutil.STATUS_ZOMBIE)


@pytest.fixture(scope="module")
def released(tmp_path_factory, toy_model):
    folder = tmp_path_factory.mktemp("released")
    code = subprocess.run(["git", "archive", RELEASE], cwd=Path(__file__).parents[1], capture_output=True)
    if code.returncode:
        pytest.skip("the repository's history is not here")
    (folder / "code").mkdir()
    subprocess.run(["tar", "x"], input=code.stdout, cwd=folder / "code", check=True)
    # The release's processes import their libraries sooner if they seldom collect garbage.
    (folder / "code/.typing/sitecustomize.py").write_text("import gc; gc.set_threshold(200_000)\n")
    cli = Cli(folder, environment_for(folder) | {"PYTHONPATH": str(folder / "code/.typing")}).real
    cli.program = folder / "lrmt-jobs"
    cli.program.write_text(RELEASED_PROGRAM)
    cli.program.chmod(0o755)
    # That version did not see the first test sentence inside the last training row.
    tests = [pair for pair in toy.pairs(60, seed=5) if len(pair[0].split()) == 6][:12]
    joined = tuple(f"{one}. {other}" for one, other in zip(tests[0], toy.pairs(1, seed=6)[0], strict=True))
    cli.recipe = toy.recipe(toy_model, toy.write_csv(folder / "words.csv", [*toy.pairs(300, 1000), joined]), steps=40)
    cli.recipe["corpora"]["given"] = {"from": str(toy.write_csv(folder / "given.csv", tests)), "role": "test"}
    cli.recipe["phases"][0]["checkpoint_every"] = 10
    cli.id = cli.json("submit", cli.save(cli.recipe), "--wait")["run"]
    cli.scores = cli.json("results")
    for worker in cli.json("status")["workers"]:
        await_exit(worker["pid"])
    (split,) = folder.glob("home/cache/splits/*")
    cli.rows = {
        kind: {
            tuple(line.split("\t")) for path in split.glob(f"*.{kind}.tsv") for line in path.read_text().splitlines()
        }
        for kind in ("train", "dev", "test")
    }
    return cli


def test_a_copy_that_was_made_before_the_upgrade_owns_its_files(released, home):
    original = files_in(released.folder / "home")
    api.runs()  # The new version has seen this place empty.
    database.cache_clear()
    for path in home.glob("runs.sqlite*"):
        path.unlink()
    copy_home(f"{released.folder}/home/.", home)
    assert [each["value"] for each in api.results()] == [each["value"] for each in released.scores]
    shutil.rmtree(home / "cache")
    assert all(path.is_relative_to(home) and path.exists() for path in stored_paths(released.id))
    assert rows_of(released.id) == released.rows
    assert api.translator(released.id)(["ɛna fie nsuo"])[0]
    assert api.prune()["removed"]
    api.delete(released.id)
    assert files_in(released.folder / "home") == original


@pytest.mark.parametrize("fate", ["deleted", "rebuilt with another split"])
def test_a_split_that_the_cache_had_lost_is_made_again(released, home, fate):
    (split,) = copy_home(released.folder / "home", home).glob("cache/splits/*")
    if fate == "deleted":
        shutil.rmtree(home / "cache")
    else:
        shutil.copyfile(split / "words.train.tsv", split / "words.test.tsv")
    assert rows_of(released.id) == released.rows


def test_a_new_evaluation_leaves_out_the_sentence_that_leaked(released, home, cli, inline_steps):
    copy_home(released.folder / "home", home)
    scores = [each for each in cli.json("evaluate", released.id, "--wait")["results"] if each["test_set"] == "given"]
    assert {(each["sentences"], each["details"]["seen_rows"]) for each in scores} == {(11, 1)}


@pytest.mark.parametrize("given_as", ["run", "export"])
def test_its_held_out_rows_stay_held_out_for_a_run_that_builds_on_it(released, home, tmp_path, given_as):
    shutil.rmtree(copy_home(released.folder / "home", home) / "cache")
    base = f"run:{released.id}"
    if given_as == "export":
        base = api.export(released.id, tmp_path / "exported")["path"]
        Path(base, LINEAGE_FILE).unlink(missing_ok=True)  # That version's exports have none.
    child = prepare(queue_only(released.recipe | {"seed": 1, "model": {"base": base}}, tmp_path))
    assert child["test"] == released.rows["test"]
    assert not child["train"] & (released.rows["dev"] | released.rows["test"])


def test_a_grown_corpus_follows_its_split_even_in_the_first_command(released, home, tmp_path):
    copy_home(released.folder / "home", home)
    corpora = released.recipe["corpora"]
    grown = corpora["words"] | {"from": str(toy.write_csv(tmp_path / "grown.csv", toy.pairs(420, 1000)))}
    rows = prepare(queue_only(released.recipe | {"corpora": corpora | {"words": grown}}, tmp_path))
    assert not rows["train"] & (released.rows["dev"] | released.rows["test"])
