"""Steering the real queue from the command line."""

import signal
import subprocess
from pathlib import Path

import pytest

from lrmt import api
from testbed import faults, toy
from testbed.servers import eventually
from tests.following import await_new_checkpoint, finish, newest_checkpoint, training
from tests.rows import add_run, claim


def states(run):
    shown = api.show(run)
    return shown["state"], [step["state"] for step in shown["steps"]]


@pytest.fixture(scope="module")
def settings(toy_model, toy_corpus):
    return toy.recipe(toy_model, toy_corpus, steps=800, checkpoint_every=25, batch_size=8)


@pytest.fixture(scope="module")
def unbroken(settings, tmp_path_factory):
    return faults.train_unbroken(settings, tmp_path_factory.mktemp("unbroken"))


def test_a_run_can_be_left_paused_outranked_cancelled_and_retried(cli, stack, settings, unbroken, tmp_path):
    recipe = cli.save(settings)
    if stack == "servers":
        cli.start("worker")
    submit = cli.start("submit", recipe, "--wait", stderr=subprocess.PIPE)
    run = eventually(api.runs)[0]["run"]
    following = cli.start("logs", run, "--follow", stdout=(tmp_path / "followed").open("w"))
    await_new_checkpoint(run)
    submit.send_signal(signal.SIGINT)
    assert f"Come back with: lrmt-jobs wait {run}" in submit.communicate(timeout=30)[1]
    assert " left" in cli.run("status").stdout

    assert cli.json("pause", run) == {"run": run, "state": "paused"}
    assert states(run) == ("paused", ["succeeded", "paused", "paused", "paused"])
    assert newest_checkpoint(run) == pytest.approx(training(run)["progress"] * 800)
    assert f"waits for `lrmt-jobs resume {run}`" in cli.run("status").stdout

    cli.run("resume", run)
    await_new_checkpoint(run, attempt=2)
    urgent = cli.json("submit", recipe, "--set", "phases.main.steps=2", "--priority", "-1")["run"]
    assert [step["waits_for"] for step in api.status()["queued"][:3]] == ["train_phase", "evaluate", "a free device"]
    cli.run("priority", urgent, 5)
    finish(urgent)
    await_new_checkpoint(run, attempt=3)

    assert following.poll() is None
    cli.run("cancel", run)
    assert states(run) == ("cancelled", ["succeeded", "cancelled", "cancelled", "cancelled"])
    assert "was cancelled" in cli.run("wait", run, status=1).stderr
    assert following.wait(30) == 0
    assert f"Giving way to {urgent}" in (tmp_path / "followed").read_text()

    cli.run("retry", run)
    assert faults.same_checkpoints(Path(finish(run)["folder"]) / "phases/main", unbroken)
    assert training(run)["attempts"] == 4


@pytest.mark.parametrize(
    ("before", "command", "message"),
    [
        ([], "retry", "is queued; `retry` is for a failed or cancelled run"),
        ([], "delete", "stop it first with `lrmt-jobs cancel"),
        ([], "evaluate", "has no checkpoint to score"),
        (["cancel"], "resume", "is cancelled; `resume` is for a paused run"),
        (["cancel"], "pause", "only an unfinished run can be paused"),
    ],
)
def test_a_command_that_does_not_fit_the_state_says_so(cli, home, before, command, message):
    run = add_run(api.context.database(api.context.Settings.from_environment()), home).id
    for earlier in before:
        cli.run(earlier, run)
    assert message in cli.run(command, run, status=2).stderr


def test_a_step_that_died_with_its_machine_can_be_cancelled_without_a_worker(database, home, tmp_path):
    run = add_run(database, home)
    api.status()
    claim(database, run.steps[0], f"{(tmp_path / 'locks/machine').read_text()}/cpu")
    api.cancel(run.id)
    assert states(run.id) == ("cancelled", ["cancelled"] * 4)
    assert api.delete(run.id)["deleted"] == [run.id]
