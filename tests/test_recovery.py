"""Real workers, killed or cut off in the middle of training. Each run must end as an unbroken one does."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from lrmt import api
from lrmt.api.context import transaction
from lrmt.scheduler import queue
from lrmt.scheduler.broker import create_app
from lrmt.scheduler.settings import Settings
from testbed import faults, toy
from testbed.servers import eventually
from tests.following import await_new_checkpoint, finish, newest_checkpoint, step_process, training

STEPS = 600


@pytest.fixture(scope="module")
def settings(toy_model, toy_corpus):
    recipe = toy.recipe(toy_model, toy_corpus, steps=STEPS, checkpoint_every=25, batch_size=8)
    recipe["model"]["adapter"] = {"targets": ["v_proj", "fc2"]}
    return recipe


@pytest.fixture(scope="module")
def unbroken(settings, tmp_path_factory):
    return faults.train_unbroken(settings, tmp_path_factory.mktemp("unbroken"))


@pytest.fixture
def recipe(cli, settings, unbroken):
    return cli.save(settings)


def assert_as_unbroken(run, unbroken, attempts):
    shown = finish(run)
    assert [step["attempts"] for step in shown["steps"]] == [1, attempts, 1, 1]
    assert faults.same_checkpoints(Path(shown["folder"]) / "phases/main", unbroken)
    curves = json.loads((unbroken / "summary.json").read_text())["curves"]
    for name in ("loss", "dev_loss", "dev_chrf++"):
        assert shown["metrics"]["main"][name] == [(int(step), value) for step, value in curves[name].items()]
    scores = [each["value"] for each in api.results([run]) if each["metric"] == "chrf++"]
    assert len(scores) == 2
    assert scores[1] > scores[0] + 20
    assert not list(Path(shown["folder"]).rglob(".partial-*"))
    return shown


def start_worker(cli, **options):
    worker = cli.start("worker", **options)
    eventually(lambda: worker.pid in [each["pid"] for each in api.status()["workers"]])
    return worker


def test_a_run_survives_every_kind_of_kill_and_a_damaged_checkpoint(cli, stack, recipe, unbroken):
    worker = start_worker(cli)
    run = cli.json("submit", recipe)["run"]
    await_new_checkpoint(run)
    step_process(worker).kill()

    await_new_checkpoint(run, attempt=2)
    worker.kill()
    worker = cli.start("worker")

    await_new_checkpoint(run, attempt=3)
    assert faults.kill_while_saving(step_process(worker), api.show(run)["folder"])

    await_new_checkpoint(run, attempt=4)
    faults.kill_tree(worker.pid)
    eventually(lambda: "No worker is alive" in cli.run("status").stdout)
    newest = max(Path(api.show(run)["folder"]).glob("phases/main/step-*"))
    faults.flip_a_byte(newest / "adapter_model.safetensors")
    cli.start("worker")

    shown = assert_as_unbroken(run, unbroken, attempts=5)
    assert newest.name in shown["notes"][0]
    assert "it was killed" in cli.run("logs", run).stdout


def test_repeated_messages_and_a_second_worker_run_nothing_twice(cli, stack, recipe, unbroken):
    workers = [start_worker(cli), start_worker(cli)]
    run = cli.json("submit", recipe)["run"]
    while not api.show(run)["finished_at"]:
        faults.repeat_messages(range(1, 5), times=2)
        running = [child for worker in workers for child in psutil.Process(worker.pid).children()]
        assert sum(map(psutil.Process.is_running, running)) <= 1
        psutil.wait_procs(running, timeout=1)
    assert_as_unbroken(run, unbroken, attempts=1)


def test_a_run_finishes_through_outages_of_redis_and_postgresql(
    cli, recipe, unbroken, redis_server, postgres, monkeypatch
):
    monkeypatch.setenv("LRMT_DATABASE_URL", postgres.new_database())
    redis_server.stop()
    submitted = cli.run("submit", recipe)
    run = submitted.stdout.strip()
    assert "did not answer" in submitted.stderr
    assert "No worker is alive" in submitted.stderr

    first = cli.start("worker")
    await_new_checkpoint(run)
    first.send_signal(signal.SIGTERM)
    assert first.wait(60) == 0
    assert api.show(run)["state"] == "queued"
    assert newest_checkpoint(run) == pytest.approx(training(run)["progress"] * STEPS)

    redis_server.start()
    cli.start("worker")
    waiting = cli.start("wait", run, stdout=subprocess.DEVNULL)
    await_new_checkpoint(run, attempt=2)
    redis_server.flush()
    phase = Path(api.show(run)["folder"]) / "phases/main"
    postgres.stop()
    redis_server.stop()
    before = max(phase.glob("step-*"))
    eventually(lambda: max(phase.glob("step-*")) > before)
    redis_server.start()
    postgres.start()
    assert_as_unbroken(run, unbroken, attempts=2)
    assert waiting.wait(60) == 0
    assert not (cli.folder / "home" / "runs.sqlite").exists()


def test_a_vanished_host_loses_its_step_and_its_late_writes(cli, recipe, unbroken, redis_server, postgres, monkeypatch):
    monkeypatch.setenv("LRMT_DATABASE_URL", postgres.new_database())
    monkeypatch.setenv("LRMT_LEASE_SECONDS", "3")
    first = cli.start("worker", env=os.environ | {"LRMT_LOCK_DIR": str(cli.folder / "other host")})
    run = cli.json("submit", recipe)["run"]
    await_new_checkpoint(run)
    frozen = faults.tree(first.pid)
    faults.signal_all(frozen, "suspend")
    cli.start("worker")
    await_new_checkpoint(run, attempt=2)
    faults.signal_all(frozen, "resume")
    eventually(lambda: not frozen[1].is_running())
    assert_as_unbroken(run, unbroken, attempts=2)
    log = cli.run("logs", run).stdout
    assert "silent for 3 seconds" in log
    assert "Failed" not in log


@pytest.fixture
def small_disk(home):
    home.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", home], capture_output=True).returncode:
        pytest.skip("mounting a small file system needs root")
    yield home
    subprocess.run(["umount", "--lazy", home], check=True)


def test_a_full_disk_fails_clearly_and_retry_continues(small_disk, cli, stack, recipe, unbroken):
    worker = psutil.Process(start_worker(cli).pid)
    run = cli.json("submit", recipe)["run"]
    saved = await_new_checkpoint(run)
    with transaction() as session:  # so that the worker is not stopped while it holds that lock
        queue.lock_run(session, run)
        worker.suspend()  # it would give up its reserve, in which toy checkpoints fit
    with pytest.raises(OSError, match="No space"):
        (small_disk / "films").write_bytes(bytes(48 << 20))
    finish(run, "failed")
    worker.resume()
    assert "the disk is full" in cli.run("show", run).stdout
    assert newest_checkpoint(run) >= saved
    (small_disk / "films").unlink()
    cli.run("retry", run)
    assert_as_unbroken(run, unbroken, attempts=2)


def test_a_step_that_hangs_fails_with_its_cause_and_the_queue_moves_on(cli, stack, toy_model, tmp_path, monkeypatch):
    monkeypatch.setenv("LRMT_HANG_SECONDS", "2")
    corpus = toy.write_csv(tmp_path / "words.csv", toy.pairs(80, 1))
    base = shutil.copytree(toy_model, tmp_path / "base")
    recipe = cli.save(toy.recipe(base, corpus))
    monkeypatch.setattr("lrmt.api.queueing.start_worker_if_needed", lambda *_: False)
    run, following = (api.submit(recipe)["run"] for _ in range(2))
    (base / "config.json").unlink()
    os.mkfifo(base / "config.json")  # opening it blocks, as a dead network share does
    worker = cli.start("worker")
    step_process(worker).suspend()  # too frozen to end itself
    shown = finish(run, "failed")
    assert shown["steps"][0]["attempts"] == 3
    assert "it hung: it made no progress for 2 seconds" in cli.run("show", run).stdout
    assert "in read_json" in cli.run("logs", run).stdout
    eventually(lambda: api.show(following)["steps"][0]["attempts"])


def test_two_first_submits_both_run_and_a_failed_step_gives_its_cause(cli, stack, toy_model, tmp_path):
    corpus = toy.write_csv(tmp_path / "long.csv", [(f"{twi} " * 50, english) for twi, english in toy.pairs(80, 1)])
    recipe = cli.save(toy.recipe(toy_model, corpus))
    (tmp_path / "home").mkdir(exist_ok=True)
    (tmp_path / "home/broker.sqlite").write_text("What a power cut left of the embedded broker's file. " * 9)
    together = [cli.start("submit", recipe, "--wait", stderr=subprocess.PIPE) for _ in range(2)]
    if stack == "servers":
        cli.start("worker")
    for process in together:
        assert "raise model.max_tokens" in process.communicate(timeout=120)[1]
        assert process.returncode == 1
    assert [run["state"] for run in cli.json("runs")] == ["failed", "failed"]


def test_a_worker_takes_json_messages_only(cli, redis_server):
    worker = start_worker(cli, stderr=subprocess.PIPE)
    create_app(Settings.from_environment()).send_task("prepare", args=[1], serializer="pickle")
    assert any("Refusing to deserialize" in line for line in worker.stderr)
