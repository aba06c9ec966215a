"""Fixtures for tests of the real queue: real workers, brokers, databases, locks and kills, but short waits.

A test module gets them with `pytest_plugins = ["tests.queues"]`. The steps that they can run are in `step_kinds/`.
"""

import json
import os
import sqlite3
import time
from contextlib import closing, suppress
from dataclasses import asdict, replace
from pathlib import Path

import psutil
import psycopg
import pytest

from lrmt import api
from lrmt.jobs.steps import registry
from lrmt.scheduler.settings import Settings
from lrmt.worker.home import database_file
from testbed import faults, toy
from testbed.servers import eventually

_SHORT_WAITS = {
    "SHORT_GRACE_SECONDS": 0.2,
    "SECONDS_BEFORE_YIELDING": 0.2,
    "SECONDS_BETWEEN_WRITES": 0.1,
    "SECONDS_BETWEEN_CHECKS": 0.1,
    "SECONDS_BETWEEN_TICKS": 0.1,
    "IDLE_SECONDS_BEFORE_EXIT": 0.5,
    # Steps must arrive through Celery, unless a test turns the fallback on.
    "SECONDS_FOR_A_MESSAGE": 3600,
}


class Queue:
    """Sets up the processes that a test starts from here on, and follows and steers its runs."""

    def __init__(self, cli, folder, monkeypatch):
        self._cli = cli
        self._monkeypatch = monkeypatch
        self._timing = dict(_SHORT_WAITS)
        self._signals = folder / "signals"
        self._processes = folder / "processes"
        self._signals.mkdir()
        self._processes.mkdir()
        monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("step_kinds")), prepend=os.pathsep)
        monkeypatch.setenv("TEST_QUEUE_SIGNALS", str(self._signals))
        self._export()
        # The new PYTHONPATH matters only to other processes, so commands can still be called in this one.
        monkeypatch.setattr(cli, "_needs_a_new_process", lambda: False)

    def use_kinds(self, *kinds):
        """Replaces the registry's step kinds, in this process too."""
        registry.STEP_KINDS[:] = kinds
        self._export()

    def use_timing(self, **seconds):
        """Sets constants of `lrmt.worker.timing`."""
        self._timing |= seconds
        self._export()

    def use_default_timing(self):
        self._timing = {}
        self._export()

    def _export(self):
        kinds = [asdict(kind) | {"applies": None} for kind in registry.STEP_KINDS]  # JSON cannot hold a function.
        setup = {"kinds": kinds, "timing": self._timing, "processes": str(self._processes)}
        self._monkeypatch.setenv("TEST_QUEUE_SETUP", json.dumps(setup))

    def tell(self, run, signal):
        """Leaves a signal for a run's steps, or for those of every run if `run` is "all". Returns its file."""
        path = self._signals / f"{run}.{signal}"
        path.touch()
        return path

    def start_workers(self, count=1, **options):
        """Returns once they have announced themselves."""
        workers = [self._cli.start("worker", **options) for _ in range(count)]
        eventually(lambda: {each.pid for each in workers} <= {each["pid"] for each in api.status()["workers"]})
        return workers

    def step_process(self, worker):
        return eventually(psutil.Process(worker.pid).children)[0]

    def training(self, run):
        return next(step for step in api.show(run)["steps"] if step["phase"])

    def newest_checkpoint(self, run):
        return max((each["step"] for each in api.show(run)["checkpoints"]), default=0)

    def await_new_checkpoint(self, run, attempt=1):
        """Returns the step of a checkpoint that this attempt at training, or a later one, has written."""
        eventually(lambda: (step := self.training(run))["attempts"] >= attempt and "step" in step["detail"])
        before = self.newest_checkpoint(run)
        eventually(lambda: self.newest_checkpoint(run) > before)
        return self.newest_checkpoint(run)

    def log(self, run):
        return "\n".join(api.logs(run))

    def await_end(self, run, state="succeeded"):
        eventually(lambda: api.show(run)["finished_at"], seconds=200)
        shown = api.show(run)
        assert shown["state"] == state, self.log(run)
        return shown

    def finish_counting(self, run, attempts):
        """Ends a light run, and checks that it counted and was scored as if it had never been interrupted."""
        self.tell(run, "finish")
        shown = self.await_end(run)
        assert [step["attempts"] for step in shown["steps"]] == [attempts, 1], self.log(run)
        counted = shown["steps"][0]["facts"]["counted"]
        assert shown["metrics"]["main"].get("count", []) == [(step, step) for step in range(1, counted + 1)]
        assert len([score for score in api.results([run]) if score["run"] == run]) == 1
        assert not list(Path(shown["folder"]).rglob(".partial-*"))
        return shown

    def freeze(self, processes):
        """Suspends processes at a moment when they hold no lock in the database, which would stall all others."""

        def is_frozen_without_locks():
            faults.signal_all(processes, "resume")
            time.sleep(0.01)
            faults.signal_all(processes, "suspend")
            eventually(lambda: all(each.status() == psutil.STATUS_STOPPED for each in processes))
            return not _is_database_locked()

        eventually(is_frozen_without_locks)

    def kill_all(self):
        """Kills every Python process that the test started, directly or not. One that is still starting exits."""
        listed = self._processes.rename(self._processes.with_name("killed"))
        for entry in listed.iterdir():
            pid, started = entry.name.split("-")
            with suppress(psutil.Error):
                # Another process may have been given the pid since.
                if abs(psutil.Process(int(pid)).create_time() - float(started)) < 2:
                    faults.kill_tree(int(pid))


def _is_database_locked():
    settings = Settings.from_environment()
    if file := database_file(settings):
        with closing(sqlite3.connect(file, timeout=0.2)) as connection:
            try:
                connection.execute("BEGIN IMMEDIATE")
            except sqlite3.OperationalError:
                return True
        return False
    others = "datname = current_database() AND pid <> pg_backend_pid() AND xact_start IS NOT NULL"
    with psycopg.connect(settings.database_url) as connection:
        return connection.execute(f"SELECT 1 FROM pg_stat_activity WHERE {others}").fetchone() is not None


@pytest.fixture
def step_kinds():
    """The registry's list, which the test may change."""
    built_in = list(registry.STEP_KINDS)
    yield registry.STEP_KINDS
    registry.STEP_KINDS[:] = built_in


@pytest.fixture
def real_queue(cli, tmp_path, monkeypatch, step_kinds):
    """A queue of the built-in step kinds. No process outlives the test, even if it fails."""
    queue = Queue(cli, tmp_path, monkeypatch)
    yield queue
    queue.kill_all()


@pytest.fixture
def queue(real_queue):
    """A queue whose runs have two light steps: a `train_phase` that counts until it is told to finish, and a score."""
    real_queue.use_kinds(
        replace(registry.TRAIN_PHASE, module="counting_step"), replace(registry.EVALUATE, module="scoring_step")
    )
    return real_queue


@pytest.fixture
def light_recipe(cli, tmp_path):
    """The file of a recipe that is quick to submit. The light steps read only its phase's name."""
    corpus = toy.write_csv(tmp_path / "light.csv", toy.pairs(80, seed=1))
    return cli.save(toy.scratch_recipe(corpus))
