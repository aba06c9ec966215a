"""Real workers, killed or cut off in the middle of a step. Each run must end as an unbroken one does.

Two tests train a model, and compare its weights bit for bit. The rest run the light steps of `tests/queues.py`.
"""

import json
import os
import re
import signal
import subprocess
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from lrmt import api
from lrmt.api.context import transaction
from lrmt.db.models import Run
from lrmt.jobs.core import disk
from lrmt.jobs.steps.registry import EVALUATE, PLOT, PREPARE, TRAIN_PHASE
from lrmt.scheduler.broker import create_app
from lrmt.scheduler.settings import Settings
from lrmt.worker.recording import DatabaseReporter
from testbed import faults, toy
from testbed.servers import eventually
from tests import homes

pytest_plugins = ["tests.queues"]
pytestmark = pytest.mark.slow

STEPS = 80


@pytest.fixture(scope="module")
def real_recipe(toy_model, toy_corpus):
    recipe = toy.recipe(toy_model, toy_corpus, steps=STEPS, checkpoint_every=20, learning_rate=1e-2)
    recipe["model"]["adapter"] = {"targets": ["v_proj", "fc2"]}
    return recipe


@pytest.fixture(scope="module")
def unbroken(real_recipe, tmp_path_factory):
    return faults.train_unbroken(real_recipe, tmp_path_factory.mktemp("unbroken"))


@pytest.fixture
def small_disk(home):
    home.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", home], capture_output=True).returncode:
        pytest.skip("mounting a small file system needs root")
    yield home
    subprocess.run(["umount", "--lazy", home], check=True)


def fill(folder):
    with pytest.raises(OSError, match="No space"):
        (folder / "films").write_bytes(bytes(48 << 20))


def assert_as_unbroken(shown, unbroken):
    assert faults.same_checkpoints(Path(shown["folder"]) / "phases/main", unbroken)
    curves = json.loads((unbroken / "summary.json").read_text())["curves"]
    for name in ("loss", "dev_loss", "dev_chrf++"):
        assert shown["metrics"]["main"][name] == [(int(step), value) for step, value in curves[name].items()]
    baseline, trained = (each["value"] for each in api.results([shown["run"]]) if each["metric"] == "chrf++")
    assert trained > baseline + 20
    assert not list(Path(shown["folder"]).rglob(".partial-*"))


def test_real_training_survives_a_pause_kills_and_damage_bit_for_bit(cli, real_queue, real_recipe, unbroken):
    queue = real_queue
    queue.use_kinds(PREPARE, replace(TRAIN_PHASE, module="paced_training"), EVALUATE)
    queue.use_default_timing()
    wait_for_pause = queue.tell("all", "wait-at-13")
    wait_for_kill = queue.tell("all", "wait-at-27")
    stall = queue.tell("all", "stall-at-step-000060")
    run = homes.queue_only(real_recipe, cli.folder)

    # A step that is paused saves where it is, between two dev checks.
    worker = cli.start("worker")
    eventually(lambda: queue.training(run)["detail"].get("step") == 13)
    assert cli.json("pause", run) == {"run": run, "state": "paused"}
    assert [step["state"] for step in api.show(run)["steps"]] == ["succeeded", "paused", "paused"]
    assert queue.newest_checkpoint(run) == 13 == pytest.approx(queue.training(run)["progress"] * STEPS)
    wait_for_pause.unlink()
    cli.run("resume", run)

    # So does a step whose worker dies.
    eventually(lambda: queue.training(run)["detail"].get("step") == 27)
    assert " left" in cli.run("status").stdout
    worker.kill()
    eventually(lambda: queue.training(run)["state"] == "queued")
    assert queue.newest_checkpoint(run) == 27 == pytest.approx(queue.training(run)["progress"] * STEPS)
    wait_for_kill.unlink()

    # The power fails while one checkpoint is being saved, and damages the one before it.
    worker = cli.start("worker")
    eventually(lambda: "Stalled while saving" in queue.log(run))
    faults.kill_tree(worker.pid)
    worker.wait(60)
    stall.unlink()
    folder = Path(api.show(run)["folder"])
    assert list(folder.glob(".attempts/*/.partial-*/step-000060/*.safetensors"))
    faults.flip_a_byte(folder / "phases/main/step-000040/adapter_model.safetensors")

    cli.start("worker")
    shown = queue.await_end(run)
    assert [step["attempts"] for step in shown["steps"]] == [1, 4, 1]
    assert re.findall(r"Resuming from step (\d+)", queue.log(run))[:2] == ["13", "27"]
    assert "step-000040" in shown["notes"][0]
    assert_as_unbroken(shown, unbroken)


def test_real_training_fails_clearly_on_a_full_disk_and_retry_continues(
    small_disk, cli, real_recipe, unbroken, step_kinds
):
    step_kinds.remove(PLOT)
    report_progress = DatabaseReporter.progress

    def fill_after_a_checkpoint(reporter, fraction, activity, **detail):
        if detail.get("step") == 25:
            eventually(lambda: 20 in [each["step"] for each in api.show(run)["checkpoints"]])
            fill(small_disk)
        report_progress(reporter, fraction, activity, **detail)

    run = homes.queue_only(real_recipe, cli.folder)
    disk.keep_reserve(small_disk)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(DatabaseReporter, "progress", fill_after_a_checkpoint)
        homes.run_queued_steps()
    assert "the disk is full" in cli.prose("show", run)
    (small_disk / "films").unlink()
    with homes.steps_in_this_process():
        api.retry(run)
    shown = api.show(run)
    assert [step["attempts"] for step in shown["steps"]] == [1, 2, 1]
    assert_as_unbroken(shown, unbroken)


def test_a_real_step_that_refuses_its_input_gives_the_remedy(cli, inline_steps, toy_model, tmp_path):
    corpus = toy.write_csv(tmp_path / "long.csv", [(f"{twi} " * 50, english) for twi, english in toy.pairs(80, 1)])
    failed = cli.run("submit", cli.save(toy.recipe(toy_model, corpus)), "--wait", status=1)
    assert "raise model.max_tokens" in failed.stderr


def test_a_run_survives_the_death_of_its_step_of_its_worker_and_of_both(cli, stack, queue, light_recipe):
    [worker] = queue.start_workers()
    run = cli.json("submit", light_recipe)["run"]
    queue.await_new_checkpoint(run)
    queue.step_process(worker).kill()

    queue.await_new_checkpoint(run, attempt=2)
    worker.kill()
    worker = cli.start("worker")

    queue.await_new_checkpoint(run, attempt=3)
    faults.kill_tree(worker.pid)
    eventually(lambda: "No worker is alive" in cli.run("status").stdout)
    cli.start("worker")

    queue.await_new_checkpoint(run, attempt=4)
    queue.finish_counting(run, attempts=4)
    log = cli.run("logs", run).stdout
    assert "Attempt 1 at train_phase ended: it was killed" in log
    assert "Stopped train_phase main" in log
    assert "Attempt 3 at train_phase ended: its worker or its machine went down" in log


def test_repeated_messages_and_a_second_worker_run_nothing_twice(cli, stack, queue, light_recipe):
    workers = queue.start_workers(2)
    run = cli.json("submit", light_recipe)["run"]

    def under_repeated_messages(condition):
        faults.repeat_messages([1, 2], times=2)
        steps = [child for worker in workers for child in psutil.Process(worker.pid).children()]
        assert sum(step.is_running() for step in steps) <= 1
        return condition()

    eventually(lambda: under_repeated_messages(lambda: queue.newest_checkpoint(run) >= 25))
    queue.tell(run, "finish")
    eventually(lambda: under_repeated_messages(lambda: api.show(run)["finished_at"]))
    queue.finish_counting(run, attempts=1)


def test_a_run_finishes_through_outages_of_redis_and_postgresql(
    cli, queue, light_recipe, redis_server, postgres, monkeypatch
):
    monkeypatch.setenv("LRMT_DATABASE_URL", postgres.new_database())
    queue.use_timing(SECONDS_FOR_A_MESSAGE=0.2)
    redis_server.stop()
    submitted = cli.run("submit", light_recipe)
    run = submitted.stdout.strip()
    assert "did not answer" in submitted.stderr
    assert "No worker is alive" in submitted.stderr

    first = cli.start("worker")
    queue.await_new_checkpoint(run)
    first.send_signal(signal.SIGTERM)
    assert first.wait(60) == 0
    assert api.show(run)["state"] == "queued"
    assert f"Counted to {queue.newest_checkpoint(run)}\n" in queue.log(run)

    redis_server.start()
    cli.start("worker")
    with (cli.folder / "waiting").open("w") as progress:
        waiting = cli.start("wait", run, stdout=subprocess.DEVNULL, stderr=progress)
    queue.await_new_checkpoint(run, attempt=2)
    eventually((cli.folder / "waiting").read_text)  # `wait` survives an outage only once it has found its run.
    redis_server.flush()
    folder = Path(api.show(run)["folder"])
    with postgres.stopped():
        redis_server.stop()
        eventually(lambda: "Cannot write to the database" in (folder / "run.log").read_text())
        # It counts on for longer than `wait` sleeps between two questions.
        before = len(list(folder.glob("phases/main/step-*")))
        eventually(lambda: len(list(folder.glob("phases/main/step-*"))) > before + 4)
        redis_server.start()
    queue.finish_counting(run, attempts=2)
    assert waiting.wait(60) == 0
    assert not (cli.folder / "home" / "runs.sqlite").exists()


def test_a_vanished_host_loses_its_step_and_its_late_writes(
    cli, queue, light_recipe, redis_server, postgres, monkeypatch
):
    monkeypatch.setenv("LRMT_DATABASE_URL", postgres.new_database())
    first = cli.start("worker", env=os.environ | {"LRMT_LOCK_DIR": str(cli.folder / "other host")})
    run = cli.json("submit", light_recipe)["run"]
    queue.await_new_checkpoint(run)
    old_worker, old_step = faults.tree(first.pid)
    queue.freeze([old_worker, old_step])
    cli.start("worker", env=os.environ | {"LRMT_LEASE_SECONDS": "2"})
    queue.await_new_checkpoint(run, attempt=2)
    faults.signal_all([old_worker, old_step], "resume")
    eventually(lambda: not old_step.is_running())
    queue.finish_counting(run, attempts=2)
    log = cli.run("logs", run).stdout
    assert "silent for 2 seconds" in log
    assert "Failed" not in log


def test_a_full_disk_fails_clearly_and_retry_continues(small_disk, cli, stack, queue, light_recipe):
    [worker] = queue.start_workers()
    run = cli.json("submit", light_recipe)["run"]
    saved = queue.await_new_checkpoint(run)
    worker = psutil.Process(worker.pid)
    queue.freeze([worker])  # It would give up its reserve, in which small checkpoints fit.
    fill(small_disk)
    queue.await_end(run, "failed")
    worker.resume()
    assert "the disk is full" in cli.prose("show", run)
    assert queue.newest_checkpoint(run) >= saved
    (small_disk / "films").unlink()
    cli.run("retry", run)
    queue.await_new_checkpoint(run, attempt=2)
    queue.finish_counting(run, attempts=2)


def test_a_frozen_step_is_killed_and_tried_again(cli, queue, light_recipe, monkeypatch):
    monkeypatch.setenv("LRMT_HANG_SECONDS", "2")
    queue.use_timing(SECONDS_FOR_TRACEBACK=0)
    queue.tell("all", "skip-checkpoints")  # A checkpoint of the next attempt would reset the count of crashes.
    [worker] = queue.start_workers()
    run = cli.json("submit", light_recipe)["run"]
    frozen = queue.step_process(worker)
    eventually(lambda: "lrmt.worker.step_process" in frozen.cmdline())  # Until then, its worker is waiting for it.
    queue.freeze([frozen])
    eventually(lambda: queue.training(run)["attempts"] > 1)
    assert "Attempt 1 at train_phase ended: it hung" in queue.log(run)
    assert not frozen.is_running()
    with transaction() as session:
        assert session.get_one(Run, run).steps[0].crashes > 0


def test_a_step_that_hangs_three_times_fails_with_its_cause_and_the_queue_moves_on(
    cli, queue, light_recipe, monkeypatch
):
    monkeypatch.setenv("LRMT_HANG_SECONDS", "2")
    queue.use_timing(SECONDS_FOR_TRACEBACK=60)  # However slowly it starts, the step gets to end itself.
    with homes.no_worker():
        run, following = (api.submit(light_recipe)["run"] for _ in range(2))
    queue.tell(run, "hang")
    cli.start("worker")
    step = queue.await_end(run, "failed")["steps"][0]
    assert step["attempts"] == 3
    assert step["error"].startswith("died 3 times")
    assert re.findall(r"Attempt (\d) at train_phase ended: it hung", queue.log(run)) == ["1", "2", "3"]
    assert "it hung: it made no progress for 2 seconds" in cli.prose("show", run)
    assert "in read_from_a_dead_share" in cli.run("logs", run).stdout
    eventually(lambda: queue.training(following)["attempts"])


def test_two_first_submits_both_run_and_a_failed_step_gives_its_cause(cli, queue, light_recipe, home):
    home.mkdir(exist_ok=True)
    (home / "broker.sqlite").write_text("What a power cut left of the embedded broker's file. " * 9)
    queue.tell("all", "fail")
    together = [cli.start("submit", light_recipe, "--wait", stderr=subprocess.PIPE) for _ in range(2)]
    for process in together:
        assert "the test told it to fail" in process.communicate(timeout=120)[1]
        assert process.returncode == 1
    assert [run["state"] for run in cli.json("runs")] == ["failed", "failed"]


def test_a_worker_takes_json_messages_only(cli, real_queue, redis_server):
    log = cli.folder / "worker.log"
    with log.open("w") as output:
        real_queue.start_workers(stderr=output)
    create_app(Settings.from_environment()).send_task("prepare", args=[1], serializer="pickle")
    eventually(lambda: "Refusing to deserialize" in log.read_text())
