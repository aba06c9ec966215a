"""Real workers and steps whose home, or the folder that they were started in, is removed, moved or copied."""

import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

import psutil
import pytest

from lrmt import api
from lrmt.api.context import database
from lrmt.jobs.recipes.validation import parse_recipe
from lrmt.scheduler.planning import plan_run
from lrmt.scheduler.settings import Settings
from lrmt.worker.presence import start_worker_if_needed
from testbed import toy
from testbed.mock_hub import serving
from testbed.servers import eventually

pytest_plugins = ["tests.queues"]
pytestmark = pytest.mark.slow


def has_exited(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def start_step(real_queue):
    """Starts a background worker on a `prepare` step, which waits for its corpus until `release` is set."""
    asked, release = threading.Event(), threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.set()
            release.wait(90)
            self.send_response(200)
            self.end_headers()
            self.wfile.write("".join(f"{twi},{english}\n" for twi, english in toy.pairs(80, 1)).encode())

    def start():
        settings = Settings.from_environment()
        run = plan_run("toy", parse_recipe(toy.scratch_recipe(f"{address}/words.csv")), settings.home, 0)
        with database(settings).transaction() as session:
            session.add(run)
        assert start_worker_if_needed(database(settings), settings)
        worker = psutil.Process(api.status()["workers"][0]["pid"])
        assert asked.wait(90)
        return SimpleNamespace(run=run.id, worker=worker, step=worker.children()[0], release=release)

    with serving(Handler) as address:
        yield start
        release.set()


def test_a_step_whose_home_is_moved_goes_back_in_the_queue_there(start_step, real_queue, home, tmp_path, monkeypatch):
    running = start_step()
    real_queue.freeze([running.worker])  # The step must meet the move by itself, before it is told to stop.
    home.rename(moved := tmp_path / "moved")
    running.release.set()
    eventually(lambda: has_exited(running.step), seconds=60)
    running.worker.resume()
    eventually(lambda: has_exited(running.worker), seconds=60)
    assert not home.exists()
    monkeypatch.setenv("LRMT_HOME", str(moved))
    shown = api.show(running.run)
    assert (shown["state"], shown["steps"][0]["state"], api.status()["workers"]) == ("queued", "queued", [])
    assert "has been removed or moved" in (moved / "worker.log").read_text()
    assert "Traceback" not in (moved / "worker.log").read_text()


def test_a_worker_stops_its_step_when_a_new_home_takes_the_place_of_its_own(start_step, home):
    running = start_step()
    home.rename(doomed := home.with_name("doomed"))
    home.mkdir()  # as any command does
    shutil.rmtree(doomed, ignore_errors=True)
    eventually(lambda: has_exited(running.worker) and has_exited(running.step), seconds=60)
    assert list(home.iterdir()) == []


def test_a_copy_of_a_home_has_no_worker_and_no_running_step(start_step, home, tmp_path, monkeypatch):
    run = start_step().run
    shutil.copytree(home, tmp_path / "copy")
    with monkeypatch.context() as patch:
        patch.setenv("LRMT_HOME", str(tmp_path / "copy"))
        assert api.status()["workers"] == []
        api.cancel(run)
        assert api.show(run)["steps"][0]["state"] == "cancelled"
    assert (len(api.status()["workers"]), api.show(run)["steps"][0]["state"]) == (1, "running")


def test_work_does_not_depend_on_the_folder_that_it_was_submitted_from(start_step, tmp_path, monkeypatch):
    (folder := tmp_path / "here").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("HF_HOME", "../hub")
    monkeypatch.setenv("LRMT_DATABASE_URL", "sqlite:///../elsewhere.sqlite")
    running = start_step()
    monkeypatch.chdir(tmp_path)
    folder.rmdir()
    for process in (running.worker, running.step):
        assert (process.cwd(), process.environ()["HF_HOME"]) == ("/", str(tmp_path.resolve() / "hub"))


@pytest.mark.parametrize("role", ["worker", "scheduler"])
def test_a_service_in_the_foreground_says_that_its_home_is_gone(cli, real_queue, home, role):
    service = cli.start(role, stderr=subprocess.PIPE)
    eventually(lambda: api.is_serving(role))
    home.rename(home.with_name("moved"))
    printed = service.communicate(timeout=60)[1]
    assert "Traceback" not in printed
    assert printed.splitlines()[-1].startswith(f"Error: {home}, or its database, has been removed or moved.")
    assert (service.returncode, home.exists()) == (1, False)


def test_no_library_can_create_a_home_that_is_gone(home):
    home.mkdir()
    script = """
import os
from lrmt.worker.home import HomeWatch
HomeWatch.inherited().forbid_recreating()
os.rmdir(home := os.environ["LRMT_HOME"])
os.makedirs(f"{home}/runs/some/draft")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert "HomeGoneError" in done.stderr
    assert not home.exists()
