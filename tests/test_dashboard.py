"""The dashboard, as a real server on loopback."""

import subprocess
import time

import httpx
import pytest

from lrmt import api
from lrmt.api.context import transaction
from lrmt.db.models import Schedule, now
from lrmt.scheduler import queue
from testbed import faults, toy
from testbed.servers import free_port
from tests.rows import add_run, claim


@pytest.mark.slow
def test_it_shows_runs_as_text_and_only_to_localhost(cli, database, home):
    run, waiting = add_run(database, home), add_run(database, home)
    attempt = claim(database, run.steps[0])
    with database.transaction() as session:
        queue.fail(queue.fenced_step(session, attempt), "no column <b>twi</b>")
    server = cli.start("serve", "--port", free_port(), stdout=subprocess.PIPE)
    with httpx.Client(base_url=server.stdout.readline().split()[-1], trust_env=False) as web:
        for expected in (f'href="/runs/{waiting.id}"', "waits for a worker", "No worker is alive"):
            assert expected in web.get("/").text
        assert "no column &lt;b&gt;twi&lt;/b&gt;" in web.get(f"/runs/{run.id}").text
        assert web.get("/api/status").json() == cli.json("status")
        assert web.get("/runs/absent").status_code == 404
        assert web.get("/", headers={"Host": "example.org"}).status_code == 400


def test_it_does_not_listen_beyond_loopback_without_a_token(cli):
    assert "give --token-file" in cli.run("serve", "--host", "0.0.0.0", status=2).stderr


@pytest.mark.parametrize("stack", ["servers"], indirect=True)
def test_on_postgresql_and_redis_it_shows_a_run_a_failed_schedule_and_a_lost_worker(
    cli, stack, tmp_path, toy_model, toy_corpus
):
    def wait_for(text, path):
        while text not in web.get(path).text:
            time.sleep(0.2)

    worker = cli.start("worker", "--scheduler")
    server = cli.start("serve", "--port", free_port(), stdout=subprocess.PIPE)
    recipe = cli.save(toy.recipe(toy_model, toy_corpus))
    run = cli.json("submit", recipe, "--wait")
    with httpx.Client(base_url=server.stdout.readline().split()[-1], trust_env=False, timeout=120) as web:
        assert run["verdict"][0] in web.get("/runs/toy").text
        assert f"<option>{run['run']}:main</option>" in web.get("/compare").text
        assert web.post("/api/runs/toy/translate", json={"text": "dua owia sika"}).json()["translation"]
        assert "there is no run" in web.get("/api/compare", params={"first": "toy", "second": str(toy_corpus)}).text

        tests = toy.write_csv(tmp_path / "weekly.csv", toy.pairs(9, seed=7))
        cli.run("schedule", "add", "nightly", "--run", "toy", "--test", tests)
        tests.unlink()
        with transaction() as session:
            session.get_one(Schedule, "nightly").next_run_at = now()
        wait_for("weekly.csv", "/schedules/nightly")
        (failure,) = api.failed_evaluations(["nightly"])
        for path in ("/", "/schedules/nightly", "/runs/toy"):
            page = web.get(path).text
            assert (f'href="/runs/{failure["run"]}"' in page, "weekly.csv" in page) == (True, True)
        assert "weekly.csv" in cli.json("status")["warnings"][0]
        assert "weekly.csv" in cli.run("results", "nightly").stdout
        assert "weekly.csv" in cli.run("results", "nightly", "--json").stderr

        lost = cli.json("submit", recipe, "--set", "phases.main.steps=100000")["run"]
        wait_for("state running", f"/runs/{lost}")
        while not cli.json("status")["running"]:
            time.sleep(0.1)
        faults.kill_tree(worker.pid)
        wait_for("has lost its worker", f"/runs/{lost}")

        unknown, ambiguous = web.get("/runs/absent"), web.get("/runs/to")
        assert all(f'href="/runs/{each}"' in ambiguous.text for each in (run["run"], lost))
        for answer in (unknown, ambiguous, web.get("/no/such/page")):
            assert (answer.status_code, 'href="/">Back' in answer.text) == (404, True)
