"""Running queued steps in the test's own process, which saves starting a worker and a process for each step."""

import threading
from pathlib import Path

import pytest
import yaml

from lrmt import api
from lrmt.api import queueing
from lrmt.api.context import database, transaction
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.steps.contract import StepSpec, run_step
from lrmt.scheduler import queue
from lrmt.scheduler.settings import Settings
from lrmt.worker import step_process
from lrmt.worker.recording import DatabaseReporter


def train(recipe, folder):
    """Submits a recipe, runs its steps and returns the run's id."""
    (path := folder / "toy.yaml").write_text(yaml.safe_dump(recipe, sort_keys=False))
    return _run(lambda: api.submit(path))


def evaluate(run, **request):
    return _run(lambda: api.evaluate(run, **request))


def _run(submit):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(queueing, "start_worker_if_needed", lambda *_: None)
        run = submit()["run"]
    settings = Settings.from_environment()
    while True:
        with transaction() as session:
            if not (step := queue.head(session)):
                return run
            attempt, rescoring = queue.claim(session, step.id, "cpu"), step_process._rescoring(session, step.run)
            recipe = Recipe.model_validate(step.run.recipe)
            spec = StepSpec(recipe, Path(step.run.folder), settings.cache, step.phase, rescoring)
        reporter = DatabaseReporter(database(settings), attempt, 0.0, threading.Event())
        try:
            result = run_step(step.kind, spec, reporter)
        except Exception:
            reporter.failed("the test shows why")
            raise
        reporter.succeeded(result)
