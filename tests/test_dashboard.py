"""The dashboard, as a real server on loopback."""

import subprocess

import httpx
import pytest

from lrmt.scheduler import queue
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
