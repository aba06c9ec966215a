"""Steering the real queue from the command line."""

import re
import signal
from functools import partial

import pytest

from lrmt import api
from lrmt.jobs.steps.registry import StepKind
from lrmt.scheduler.queue import fenced_step, succeed
from testbed.servers import eventually
from tests.homes import no_worker
from tests.rows import add_run, claim

pytest_plugins = ["tests.queues"]


def states(run):
    shown = api.show(run)
    return shown["state"], [step["state"] for step in shown["steps"]]


@pytest.mark.slow
def test_a_run_can_be_left_paused_outranked_cancelled_and_retried(cli, stack, queue, light_recipe, tmp_path):
    if stack == "servers":
        queue.start_workers()  # `submit` starts a worker only for the embedded broker.
    progress, followed = tmp_path / "progress", tmp_path / "followed"
    with progress.open("w") as output:
        # A suite that was started in the background ignores Ctrl-C, and its children would inherit that.
        hear_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        submit = cli.start("submit", light_recipe, "--wait", stderr=output, preexec_fn=hear_ctrl_c)
    run = eventually(api.runs)[0]["run"]
    with followed.open("w") as output:
        following = cli.start("logs", run, "--follow", stdout=output)
    queue.await_new_checkpoint(run)
    eventually(lambda: f"Queued {run}" in progress.read_text())
    submit.send_signal(signal.SIGINT)
    assert submit.wait(60) == 130
    assert f"Come back with: lrmt-jobs wait {run}" in progress.read_text()
    assert " left" in cli.run("status").stdout

    assert cli.json("pause", run) == {"run": run, "state": "paused"}
    assert states(run) == ("paused", ["paused", "paused"])
    assert f"Counted to {queue.newest_checkpoint(run)}\n" in queue.log(run)
    assert f"waits for `lrmt-jobs resume {run}`" in cli.run("status").stdout

    cli.run("resume", run)
    queue.await_new_checkpoint(run, attempt=2)
    urgent = cli.json("submit", light_recipe, "--priority", "-1")["run"]
    assert [step["waits_for"] for step in api.status()["queued"]] == ["train_phase", "a free device", "train_phase"]
    cli.run("priority", urgent, 5)
    queue.finish_counting(urgent, attempts=1)
    queue.await_new_checkpoint(run, attempt=3)

    assert following.poll() is None
    cli.run("cancel", run)
    assert states(run) == ("cancelled", ["cancelled", "cancelled"])
    assert "was cancelled" in cli.run("wait", run, status=1).stderr
    assert following.wait(60) == 0
    assert f"Giving way to {urgent}" in followed.read_text()

    cli.run("retry", run)
    queue.finish_counting(run, attempts=4)


@pytest.mark.slow
def test_a_newly_registered_kind_is_planned_runs_yields_and_resumes(cli, real_queue, light_recipe):
    queue = real_queue
    queue.use_kinds(
        StepKind("count", "counting_step", per_phase=True, can_yield=True), StepKind("tally", "scoring_step")
    )
    queue.use_timing(SHORT_GRACE_SECONDS=0)  # A step that did not get the long grace time could not save.
    queue.start_workers()
    run = cli.json("submit", light_recipe)["run"]
    assert [(step["kind"], step["phase"]) for step in api.show(run)["steps"]] == [("count", "main"), ("tally", None)]
    queue.await_new_checkpoint(run)

    urgent = cli.json("submit", light_recipe, "--priority", "1")["run"]
    queue.finish_counting(urgent, attempts=1)
    queue.finish_counting(run, attempts=2)
    log = queue.log(run)
    assert f"Giving way to {urgent}" in log
    [saved] = re.findall(r"Counted to (\d+)", log)
    assert re.findall(r"Counting from (\d+)", log) == ["0", saved]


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


def test_steps_that_have_succeeded_stay_so_through_pause_cancel_and_retry(database, home):
    run = add_run(database, home)
    attempt = claim(database, run.steps[0])
    with database.transaction() as session:
        succeed(fenced_step(session, attempt))
    with no_worker():
        for command, state in ((api.pause, "paused"), (api.cancel, "cancelled"), (api.retry, "queued")):
            command(run.id)
            assert states(run.id) == (state, ["succeeded", state, state, state])
