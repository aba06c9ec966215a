"""Evaluations by schedule, and cleaning up after them.

Real schedulers and workers are tested with light steps, and real models mostly with steps in the test's own process.
"""

import os
import re
import time
from pathlib import Path

import pytest
import transformers
from peft import PeftModel

from lrmt import api
from lrmt.api.context import transaction
from lrmt.db.models import Schedule, now
from lrmt.jobs.steps.registry import PLOT
from lrmt.scheduler import control
from lrmt.scheduler.queue import lock_run
from lrmt.scheduler.schedules import fire_due
from lrmt.worker.recording import DatabaseReporter
from testbed import toy
from testbed.servers import eventually
from tests import homes

pytest_plugins = ["tests.queues"]
pytestmark = pytest.mark.slow

NEW_YEAR = "0 2 1 1 *"


@pytest.fixture
def without_plots(step_kinds):
    step_kinds.remove(PLOT)


def lead_scores(name):
    return [each for each in api.results([name]) if each["metric"] == "chrf++" and each["model"] != "baseline"]


def make_due(schedule):
    with transaction() as session:
        session.get(Schedule, schedule).next_run_at = now()


def await_night(schedule):
    """Makes the schedule due, and returns the score that a real scheduler and worker then record."""
    count = len(lead_scores(schedule))
    make_due(schedule)
    eventually(lambda: lead_scores(schedule)[count:])
    return lead_scores(schedule)[count]  # The reading that first saw the score may have missed its run's ending.


def run_night(schedule):
    """Fires the schedule and runs its evaluation in this process, and returns the score."""
    make_due(schedule)
    with transaction() as session:
        [evaluation] = fire_due(session, now())
    homes.finish(evaluation.id)
    return lead_scores(schedule)[-1]


def train_and_pause(run, step):
    """Runs the run in this process, and pauses it at this step of its training."""
    report_progress = DatabaseReporter.progress

    def pause_in_time(reporter, fraction, activity, **detail):
        report_progress(reporter, fraction, activity, **detail)
        if detail.get("step") == step:
            with transaction() as session:
                control.pause(lock_run(session, run))
            reporter.stop_requested = lambda: True

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(DatabaseReporter, "progress", pause_in_time)
        homes.run_queued_steps()


def test_a_schedule_goes_ahead_of_training_which_then_carries_on(cli, stack, queue, light_recipe):
    if stack == "servers":
        cli.start("worker", "--scheduler")
        cli.start("scheduler")
        eventually(lambda: len(api.status()["schedulers"]) == 2)
    run = cli.json("submit", light_recipe)["run"]
    earlier = queue.await_new_checkpoint(run)
    cli.run("schedule", "add", "often", "--cron", NEW_YEAR, "--run", run)
    score = await_night("often")
    assert (score["evaluates"], score["schedule"]) == (run, "often")

    cli.run("schedule", "remove", "often")
    queue.await_new_checkpoint(run, attempt=2)
    [saved] = re.findall(r"Counted to (\d+)", queue.log(run))
    assert score["value"] == int(saved) > earlier  # It scored the checkpoint that training wrote as it gave way.
    assert lead_scores("often") == [score]


def test_a_background_worker_stays_for_as_long_as_there_is_a_schedule(cli, queue, light_recipe):
    queue.tell("all", "finish")
    run = cli.json("submit", light_recipe, "--wait")["run"]
    eventually(lambda: not api.status()["workers"])

    (gone := cli.folder / "gone").mkdir()
    options = ["--cron", NEW_YEAR, "--timezone", "africa/accra", "--recipe", light_recipe, "--checkpoint", "best"]
    assert cli.start("schedule", "add", "nightly", *options, cwd=gone).wait(60) == 0
    gone.rmdir()
    assert await_night("nightly")["evaluates"] == run
    time.sleep(1)  # An idle worker would leave after half of this.
    assert [len(api.status()[key]) for key in ("workers", "schedulers", "warnings")] == [1, 1, 0]

    cli.run("schedule", "remove", "nightly")
    eventually(lambda: not api.status()["workers"])


def test_a_schedule_scores_unfinished_training_and_reads_a_growing_file(cli, toy_model, toy_corpus, tmp_path):
    run = homes.queue_only(toy.recipe(toy_model, toy_corpus, steps=100_000, checkpoint_every=10), tmp_path)
    train_and_pause(run, step=13)
    fresh = [(f"{twi} fie fie", f"{english} water water") for twi, english in toy.pairs(12, seed=5)]
    growing = toy.write_csv(tmp_path / "new ones.csv", fresh[:8])
    with homes.no_worker():
        cli.run("schedule", "add", "often", "--cron", NEW_YEAR, "--run", run, "--test", growing.name)
    first = run_night("often")
    assert (first["test_set"], first["sentences"], first["evaluates"]) == ("new-ones", 8, run)
    assert first["details"]["step"] == 13

    trained_on = Path(api.show(run)["steps"][0]["facts"]["corpora"]["words"]["train"]["path"])
    leaked = trained_on.read_text().splitlines()[0].upper().split("\t")
    toy.write_csv(tmp_path / "draft.csv", [*fresh, leaked]).replace(growing)
    grown = run_night("often")
    assert (grown["sentences"], grown["details"]["seen_rows"], "previous" in grown["details"]) == (12, 1, False)
    assert "1 rows seen in training left out" in cli.run("results", "often").stdout

    cli.run("schedule", "remove", "often")
    with homes.no_worker():
        api.resume(run)
    train_and_pause(run, step=15)
    assert api.show(run)["checkpoints"][-1]["step"] == 15
    assert lead_scores("often") == [first, grown]


def test_a_recipes_history_marks_a_drop(cli, inline_steps, without_plots, toy_model, toy_corpus):
    recipe = cli.save(toy.recipe(toy_model, toy_corpus, steps=60, checkpoint_every=60, learning_rate=6e-3))
    good = cli.json("submit", recipe, "--wait")
    cli.run("schedule", "add", "nightly", "--cron", NEW_YEAR, "--recipe", recipe)
    assert "already a schedule" in cli.run("schedule", "add", "nightly", "--recipe", "toy", status=2).stderr

    nights = [run_night("nightly"), run_night("nightly")]
    poor = cli.json("submit", recipe, "--set", "phases.main.steps=1", "--wait")["run"]
    nights.append(run_night("nightly"))
    assert [each["evaluates"] for each in nights] == [good["run"], good["run"], poor]
    assert nights[0]["value"] == nights[1]["value"] == good["results"][4]["value"]
    assert [each["details"].get("significant_drop") for each in nights] == [None, False, True]
    assert [line.count("significant drop") for line in cli.run("results", "nightly").stdout.splitlines()].count(1) == 2


def test_cleaning_up_spares_best_checkpoints_and_what_other_runs_build_on(
    cli, inline_steps, without_plots, toy_model, toy_corpus, home, tmp_path
):
    settings = toy.recipe(toy_model, toy_corpus, steps=60, checkpoint_every=30, learning_rate=6e-3)
    settings["corpora"]["words"]["columns"] = ["twi", "english"]
    settings["training"] = {"precision": "fp32"}
    recipe = cli.save(settings)
    parent = cli.json("submit", recipe, "--wait")
    changes = [f"model.base=run:{parent['run'][:-1]}", "phases.main.steps=2", "corpora.words.holdout.seed=1"]
    child = api.show(homes.finish(api.submit(recipe, changes)["run"]))
    baseline = api.results([child["run"]])[0]
    assert baseline["value"] > parent["results"][0]["value"] + 20
    assert (baseline["details"]["seen_rows"], baseline["test_set_hash"]) == (0, parent["results"][0]["test_set_hash"])
    adapter = child["checkpoints"][-1]["path"]
    merged = transformers.AutoModelForSeq2SeqLM.from_pretrained(adapter).config.name_or_path
    assert PeftModel.from_pretrained(transformers.AutoModelForSeq2SeqLM.from_pretrained(merged), adapter)

    unused, recent = (home / "cache/splits" / name for name in ("unused", "recent"))
    unused.mkdir(parents=True)
    os.utime(unused, (0, 0))
    recent.mkdir()
    (home / "cache/splits/.DS_Store").touch()
    os.utime(home / "cache/splits/.DS_Store", (0, 0))
    before = api.show(parent["run"])["checkpoints"]
    spare = {each["path"] for each in before if not each["best"]}
    assert spare
    spare |= {each["path"] for each in child["checkpoints"] if not each["best"]}  # Its two steps may not have helped.
    assert set(cli.json("prune", "--dry-run")["removed"]) == spare | {str(unused)}
    assert all(Path(each["path"]).exists() for each in before)
    assert cli.json("prune")["freed_bytes"] > 0
    assert [Path(each["path"]).exists() for each in before] == [each["best"] for each in before]
    assert api.show(parent["run"])["checkpoints"] == [each for each in before if each["best"]]

    swapped = toy.write_csv(tmp_path / "swapped.csv", [pair[::-1] for pair in toy.pairs(9, 4)], ("English", "Twi"))
    # No other test takes an evaluation of a real model through the installed program, a worker and a step's process.
    again = cli.real.json("evaluate", parent["run"], "--test", f"extra={swapped}", "--checkpoint", "best", "--wait")
    assert again["results"][4]["value"] > 80
    assert again["run"] in {each["run"] for each in api.results([parent["run"]])}

    assert f"{child['run']} builds on" in cli.run("delete", parent["run"], status=2).stderr
    cli.run("delete", child["run"])
    cli.run("schedule", "add", "nightly", "--cron", NEW_YEAR, "--run", parent["run"])
    with pytest.raises(api.InputError, match="the schedule nightly builds on"):
        api.delete(parent["run"])
    api.remove_schedule("nightly")
    assert cli.json("delete", parent["run"])["deleted"] == [again["run"], parent["run"]]
    assert (api.runs(), api.results(), list((home / "runs").iterdir())) == ([], [], [])
