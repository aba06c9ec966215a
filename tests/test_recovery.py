"""Real workers, killed or cut off in the middle of training."""

import signal
import subprocess

import psutil
import pytest

from lrmt import api
from tests import toy
from tests.servers import eventually

STEPS = 300


@pytest.fixture
def recipe(cli, toy_model, toy_corpus):
    return cli.save(toy.recipe(toy_model, toy_corpus, steps=STEPS, checkpoint_every=30))


def await_checkpoint(run, after=0):
    return eventually(
        lambda: max((each["step"] for each in api.show(run)["checkpoints"] if each["step"] > after), default=0)
    )


def assert_finished_whole(cli, run, attempts):
    assert cli.json("wait", run)["state"] == "succeeded"
    shown = api.show(run)
    assert [step["attempts"] for step in shown["steps"]] == [1, attempts, 1, 1]
    assert [step for step, _ in shown["metrics"]["main"]["loss"]] == list(range(6, STEPS + 1, 6))
    scores = {each["model"]: each["value"] for each in api.results([run]) if each["metric"] == "chrf++"}
    assert scores["main"] > scores["baseline"] + 20


def test_the_embedded_queue_recovers_from_killing_the_step_and_its_worker(cli, recipe):
    run = cli.json("submit", recipe)["run"]
    step = await_checkpoint(run)
    status = cli.json("status")
    assert [each["kind"] for each in status["running"] + status["queued"]] == ["train_phase", "evaluate", "plot"]
    (worker,) = (psutil.Process(each["pid"]) for each in status["workers"])
    worker.children()[0].kill()
    eventually(lambda: api.show(run)["steps"][1]["attempts"] == 2)
    await_checkpoint(run, after=step + 60)
    for process in [worker, *worker.children()]:
        process.kill()
    assert_finished_whole(cli, run, attempts=3)


def test_a_run_finishes_on_redis_and_postgresql_through_outages(cli, recipe, redis_server, postgres, monkeypatch):
    monkeypatch.setenv("LRMT_DATABASE_URL", postgres.new_database())
    redis_server.stop()
    submitted = cli.run("submit", recipe)
    run = submitted.stdout.strip()
    assert "did not answer" in submitted.stderr
    assert "No worker is alive" in submitted.stderr
    redis_server.start()

    first = cli.start("worker")
    await_checkpoint(run)
    first.send_signal(signal.SIGTERM)
    assert first.wait(60) == 0
    stopped = api.show(run)
    assert stopped["state"] == "queued"
    assert stopped["checkpoints"][-1]["step"] == pytest.approx(stopped["steps"][1]["progress"] * STEPS)

    cli.start("worker")
    cli.start("worker")
    await_checkpoint(run, after=stopped["checkpoints"][-1]["step"])
    postgres.stop()
    redis_server.stop()
    redis_server.start()
    postgres.start()
    assert_finished_whole(cli, run, attempts=2)
    assert not (cli.folder / "home" / "runs.sqlite").exists()


def test_a_failed_step_gives_its_cause_and_the_queue_moves_on(cli, toy_model, tmp_path):
    corpus = toy.write_csv(tmp_path / "long.csv", [(f"{twi} " * 50, english) for twi, english in toy.pairs(80, 1)])
    recipe = cli.save(toy.recipe(toy_model, corpus))
    together = [cli.start("submit", recipe, "--wait", stderr=subprocess.PIPE) for _ in range(2)]
    for process in together:
        assert "raise model.max_tokens" in process.communicate(timeout=120)[1]
        assert process.returncode == 1
    assert [run["state"] for run in cli.json("runs")] == ["failed", "failed"]
