"""Evaluations through the real queue, and cleaning up after them."""

import os
import time
from pathlib import Path

import pytest
import transformers
from peft import PeftModel

from lrmt import api
from lrmt.api.context import transaction
from lrmt.db.models import Schedule, now
from testbed import toy
from testbed.servers import eventually
from tests.following import await_new_checkpoint, finish, training

NEW_YEAR = "0 2 1 1 *"


def lead_scores(name):
    return [each for each in api.results([name]) if each["metric"] == "chrf++" and each["model"] != "baseline"]


def night(schedule):
    """Makes it due now, and gives what it scores."""
    count = len(lead_scores(schedule))
    with transaction() as session:
        session.get(Schedule, schedule).next_run_at = now()
    return eventually(lambda: lead_scores(schedule)[count:])[0]


def test_a_schedule_goes_ahead_of_training_and_reads_a_growing_file(cli, stack, toy_model, toy_corpus, tmp_path):
    if stack == "servers":
        for command in ("worker --scheduler", "scheduler"):
            cli.start(*command.split())
    run = cli.json("submit", cli.save(toy.recipe(toy_model, toy_corpus, steps=100_000, checkpoint_every=40)))["run"]
    step = await_new_checkpoint(run)
    fresh = [(f"{twi} fie fie", f"{english} water water") for twi, english in toy.pairs(12, seed=5)]
    growing = toy.write_csv(tmp_path / "new ones.csv", fresh[:8])
    cli.run("schedule", "add", "often", "--cron", NEW_YEAR, "--run", run, "--test", growing.name)
    first = night("often")
    assert (first["test_set"], first["sentences"], first["evaluates"]) == ("new-ones", 8, run)
    assert first["details"]["step"] > step

    trained_on = Path(api.show(run)["steps"][0]["facts"]["corpora"]["words"]["train"]["path"])
    leaked = trained_on.read_text().splitlines()[0].upper().split("\t")
    toy.write_csv(tmp_path / "draft.csv", [*fresh, leaked]).replace(growing)
    grown = night("often")
    assert (grown["sentences"], grown["details"]["seen_rows"], "previous" in grown["details"]) == (12, 1, False)
    assert "1 rows seen in training left out" in cli.run("results", "often").stdout

    cli.run("schedule", "remove", "often")
    await_new_checkpoint(run, attempt=training(run)["attempts"])
    assert lead_scores("often") == [first, grown]


def test_a_recipes_history_marks_a_drop_and_its_worker_stays(cli, toy_model, toy_corpus):
    recipe = cli.save(toy.recipe(toy_model, toy_corpus, steps=150))
    good = cli.json("submit", recipe, "--wait")
    eventually(lambda: not api.status()["workers"])
    (gone := cli.folder / "gone").mkdir()
    options = ["--cron", NEW_YEAR, "--timezone", "africa/accra", "--recipe", recipe]
    assert cli.start("schedule", "add", "nightly", *options, cwd=gone).wait() == 0
    assert "already a schedule" in cli.run("schedule", "add", "nightly", "--recipe", "toy", status=2).stderr
    time.sleep(5)  # longer than an idle worker stays
    gone.rmdir()
    assert [len(api.status()[key]) for key in ("workers", "schedulers", "warnings")] == [1, 1, 0]

    nights = [night("nightly"), night("nightly")]
    poor = cli.json("submit", recipe, "--set", "phases.main.steps=1", "--wait")["run"]
    nights.append(night("nightly"))
    assert [each["evaluates"] for each in nights] == [good["run"], good["run"], poor]
    assert nights[0]["value"] == nights[1]["value"] == good["results"][4]["value"]
    assert [each["details"].get("significant_drop") for each in nights] == [None, False, True]
    assert [line.count("significant drop") for line in cli.run("results", "nightly").stdout.splitlines()].count(1) == 2

    cli.run("schedule", "remove", "nightly")
    eventually(lambda: not api.status()["workers"])


def test_cleaning_up_spares_best_checkpoints_and_what_other_runs_build_on(cli, toy_model, toy_corpus, home, tmp_path):
    settings = toy.recipe(toy_model, toy_corpus, steps=150, checkpoint_every=50)
    settings["corpora"]["words"]["columns"] = ["twi", "english"]
    settings["training"] = {"precision": "fp32"}
    recipe = cli.save(settings)
    parent = cli.json("submit", recipe, "--wait")
    changes = [f"model.base=run:{parent['run'][:-1]}", "phases.main.steps=2", "corpora.words.holdout.seed=1"]
    child = finish(api.submit(recipe, changes)["run"])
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
    again = cli.json("evaluate", parent["run"], "--test", f"extra={swapped}", "--checkpoint", "best", "--wait")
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
