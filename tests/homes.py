"""Working on a home's runs in the test's own process, and on copies of a home.

A real worker starts a process for each step, and most steps then spend four seconds importing torch and transformers.
Only the tests of the queue itself, and one whole run for each task, need that.
"""

import json
import pkgutil
import subprocess
import threading
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from lrmt import api
from lrmt.api import queueing
from lrmt.api.context import transaction
from lrmt.jobs.core.reporting import Reporter
from lrmt.jobs.recipes.validation import parse_recipe
from lrmt.jobs.steps.contract import StepSpec, run_step
from lrmt.scheduler import queue
from lrmt.scheduler.run_log import log_path
from lrmt.scheduler.sweeps import advance_sweeps
from lrmt.worker import step_process


def environment_for(folder):
    """The variables that give a command a home of its own under `folder`, with the embedded database and broker."""
    places = {"LRMT_HOME": str(folder / "home"), "LRMT_LOCK_DIR": str(folder / "locks")}
    return places | {"LRMT_DATABASE_URL": "", "LRMT_BROKER_URL": ""}


def save_recipe(recipe, folder, name="toy"):
    path = folder / f"{name}.yaml"
    path.write_text(yaml.safe_dump(recipe, sort_keys=False))
    return path


def run_queued_steps():
    """Runs the steps of the current home's queue until none is ready, by the code that a step's process runs."""
    while True:
        with transaction() as session:
            advance_sweeps(session)
        with transaction() as session:
            step = queue.head(session)
            if step is None:
                return
            attempt = queue.claim(session, step.id, "cpu")
            log = log_path(step.run)
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("a", encoding="utf-8") as output, redirect_stdout(output), redirect_stderr(output):
            _run_attempt(attempt)


def _run_attempt(attempt):
    lifeline = SimpleNamespace(stop=threading.Event(), pulse=lambda: None)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(step_process, "Lifeline", lambda *_: lifeline)
        patch.setattr(step_process.HomeWatch, "forbid_recreating", lambda _: None)
        step_process.main(attempt)


@contextmanager
def steps_in_this_process():
    """Whatever would start a background worker runs the queued steps instead, before it returns.

    The forecast of a dry run is made in this process too.
    """

    def work(*_):
        run_queued_steps()
        return False

    def call_here(function, *arguments):
        return json.loads(json.dumps(pkgutil.resolve_name(function)(*arguments)))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(queueing, "start_worker_if_needed", work)
        patch.setattr(queueing, "call_isolated", call_here)
        yield


@contextmanager
def no_worker():
    """Work that is queued stays queued."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(queueing, "start_worker_if_needed", lambda *_: False)
        yield


def queue_only(recipe, folder, name="toy"):
    """Submits a recipe, starts no worker for it, and returns the run's id."""
    with no_worker():
        return api.submit(save_recipe(recipe, folder, name))["run"]


def finish(run):
    """Runs the queued steps, checks that the run has succeeded, and returns its id."""
    run_queued_steps()
    assert api.show(run)["state"] == "succeeded", "\n".join(api.logs(run))
    return run


def train(recipe, folder, name="toy"):
    """Submits a recipe, runs its steps and returns the run's id."""
    return finish(queue_only(recipe, folder, name))


def evaluate(run, **request):
    """Queues a new evaluation of a run, runs its steps and returns the evaluation's id."""
    with no_worker():
        evaluation = api.evaluate(run, **request)["run"]
    return finish(evaluation)


def spec_of(run):
    shown = api.show(run)
    folder, recipe = Path(shown["folder"]), parse_recipe(shown["recipe"])
    return StepSpec(recipe, folder, folder.parents[1] / "cache", recipe.phases[-1].name)


def prepare(run):
    run_step("prepare", spec_of(run), Reporter())
    return rows_of(run)


def rows_of(run):
    """By train, dev and test, from all its corpora."""
    rows = {"train": set(), "dev": set(), "test": set()}
    for corpus in spec_of(run).corpora(Reporter()).values():
        for kind, part in corpus.parts.items():
            rows[kind].update(part.read())
    return rows


def copy_home(original, copy):
    subprocess.run(["cp", "-a", original, copy], check=True)
    return copy


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def stored_paths(run):
    shown, scores = api.show(run), api.results([run])
    paths = [shown["folder"], *shown["artifacts"], *(each["path"] for each in shown["checkpoints"])]
    paths += [each["hypotheses"] for each in scores] + [each["details"]["checkpoint"] for each in scores]
    paths += [corpus["dropped_file"] for corpus in shown["data_report"]["corpora"].values()]
    return [Path(path) for path in paths if path]
