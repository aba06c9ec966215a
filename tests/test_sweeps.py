"""Sweeps over settings and seeds."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean, stdev

import pytest

from lrmt import api
from lrmt.api.context import transaction
from lrmt.db.models import Run, Schedule, State
from lrmt.jobs.core import files
from lrmt.jobs.steps.rivals import Rivals
from lrmt.scheduler import queue
from lrmt.scheduler.schedules import subject_of
from lrmt.scheduler.sweeps import advance_sweeps
from testbed import toy
from tests import homes
from tests.commands import Cli

RATE = "phases.main.learning_rate"


@pytest.fixture(scope="module")
def swept(tmp_path_factory, toy_model, toy_corpus):
    cli = Cli.with_own_home(tmp_path_factory.mktemp("swept"))
    recipe = cli.save(toy.recipe(toy_model, toy_corpus, steps=90, checkpoint_every=30))
    return cli, cli.json("sweep", recipe, "--vary", f"{RATE}=1e-2,1e-7", "--seeds", 2, "--wait")


def test_the_best_on_dev_wins_and_it_alone_is_scored(swept):
    cli, sweep = swept
    best, _ = sweep["settings"]
    scores = {run["run"]: run["dev_score"] for run in best["runs"]}
    assert float(best["varied"][RATE]) == 1e-2
    assert [run["seed"] for run in best["runs"]] == [42, 43]
    assert (best["dev_mean"], best["dev_spread"]) == (fmean(scores.values()), stdev(scores.values()))
    assert scores[sweep["best"]] == max(scores.values())
    assert {score["run"] for score in cli.json("results")} == {sweep["best"]}
    assert [path.parent.name for path in cli.folder.glob("home/runs/*/hypotheses")] == [sweep["best"]]
    page = cli.run("wait", sweep["sweep"]).stdout
    assert f"{best['dev_mean']:.2f}" in page
    assert "1 stopped as hopeless, 1 cancelled" in page
    assert all(run in cli.run("show", sweep["sweep"]).stdout for run in sweep["runs"])
    assert "is a sweep" in cli.run("logs", sweep["sweep"], status=2).stderr


def test_a_hopeless_setting_is_stopped_early_and_gets_no_second_seed(swept):
    cli, sweep = swept
    first, second = (cli.json("show", run["run"]) for run in sweep["settings"][1]["runs"])
    assert first["steps"][1]["facts"]["updates"] == 60
    assert (second["state"], second["steps"][0]["attempts"]) == ("cancelled", 0)


def test_the_runs_share_one_preparation(swept):
    cli, sweep = swept
    folders = [Path(cli.json("show", run)["folder"]) for run in sweep["runs"][:3]]
    for name in ("data/words.dev.tsv", "text/sentence_hashes.npz"):
        assert len({(folder / name).stat().st_ino for folder in folders}) == 1


def test_a_schedule_follows_the_winner_and_not_the_newest_run(swept):
    cli, sweep = swept
    with cli.in_its_home(), transaction() as session:
        assert subject_of(session, Schedule(recipe="toy", request={"checkpoint": "best"})).id == sweep["best"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "at least two runs"),
        (["--vary", RATE], "write KEY=V1,V2"),
        (["--vary", "seed=1,2"], "use --seeds"),
        (["--vary", f"{RATE}=0.1,1e-1"], "the same recipe"),
        (["--vary", f"{RATE}=0.1,-1"], "a number above 0"),
        (["--seeds", "101"], "may have 100"),
        (["--vary", "corpora.words.holdout.dev=10,20"], "different dev rows"),
        (["--vary", "phases.main.directions=forward,backward"], "different directions"),
        (["--seeds", "2", "--set", "corpora.words.holdout.dev=0"], "has no dev rows"),
    ],
)
def test_a_sweep_that_cannot_be_ranked_queues_nothing(cli, toy_corpus, options, message):
    assert message in cli.run("sweep", cli.save(toy.scratch_recipe(toy_corpus)), *options, status=2).stderr
    assert cli.json("runs") == []


def queue_sweep(folder, toy_corpus):
    with homes.no_worker():
        return api.sweep(homes.save_recipe(toy.scratch_recipe(toy_corpus), folder), ["phases.main.steps=1,2,3"])


def finish_training(run, dev_scores):
    with transaction() as session:
        for step in queue.lock_run(session, run).steps:
            step.facts = {"dev_scores": dev_scores}
            queue.succeed(step)


def test_many_workers_decide_a_sweep_once_on_the_directions_that_all_runs_have(database_url, tmp_path, toy_corpus):
    sweep = queue_sweep(tmp_path, toy_corpus)
    for run, scores in zip(sweep["runs"], ({"a-b": 10, "b-a": 90}, {"a-b": 20}, {"a-b": 15}), strict=True):
        assert api.show_sweep(sweep["sweep"])["best"] is None
        finish_training(run, scores)

    def advance(_):
        with transaction() as session:
            advance_sweeps(session)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(advance, range(4)))
    winner = api.show(api.show_sweep(sweep["sweep"])["best"])
    assert (winner["run"], winner["state"]) == (sweep["runs"][1], "queued")
    assert [step["kind"] for step in winner["steps"]] == ["prepare", "train_phase", "evaluate", "plot"]
    api.delete(sweep["runs"][0])
    assert api.show_sweep(sweep["sweep"])["runs"] == sweep["runs"][1:]


def test_cancelling_a_sweep_still_scores_the_best_so_far(cli, tmp_path, toy_corpus):
    sweep = queue_sweep(tmp_path, toy_corpus)
    finish_training(sweep["runs"][0], {"a-b": 10})
    with homes.no_worker():
        assert cli.json("cancel", sweep["sweep"])["best"] == sweep["runs"][0]
    with transaction() as session:
        states = [session.get(Run, run).state for run in sweep["runs"]]
    assert states == [State.QUEUED, State.CANCELLED, State.CANCELLED]


@pytest.mark.parametrize(
    ("metric", "rival", "own", "is_hopeless"),
    [
        ("dev_chrf++", [30, 40, 45, 50], [10, 20], True),
        ("dev_chrf++", [30, 40, 45, 90], [10, 35], False),  # The rival's later scores do not count.
        ("dev_chrf++", [30, 40, 45, 50], [1], False),  # It is too early to say.
        ("dev_chrf++", [4, 5, 6, 7], [2, 3.5], False),
        ("dev_wer", [60, 40, 30, 20], [90, 70], True),
        ("dev_wer", [60, 40, 30, 20], [50, 20], False),
    ],
)
def test_a_run_is_hopeless_only_when_it_is_far_behind_at_the_same_point(tmp_path, metric, rival, own, is_hopeless):
    def curves(scores, steps_between):
        curve = {steps_between * number: score for number, score in enumerate(scores, 1)}
        return {metric: curve, "dev_cer": curve}

    summary = {"dev_set": "words", "directions": ["a-b"], "hopeless": False, "steps": 400, "curves": curves(rival, 100)}
    files.write_json(tmp_path / "summary.json", summary)
    assert Rivals([tmp_path / "summary.json"], "words", ["a-b"]).is_hopeless(curves(own, 10), 40) == is_hopeless
    assert not Rivals([tmp_path / "summary.json"], "other", ["a-b"]).is_hopeless(curves(own, 10), 40)
