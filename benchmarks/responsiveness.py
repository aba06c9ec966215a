"""How long commands take with 1,000 runs and a million metric rows stored, and what the queue adds between steps."""

import os
import shutil
import statistics
import subprocess
import sys
import time
from itertools import pairwise, product
from pathlib import Path
from unittest import mock

from sqlalchemy import insert

from benchmarks.harness import Bench, print_heading, print_row
from lrmt import api
from lrmt.db.models import Metric, Score, State
from lrmt.jobs.recipes.loading import find_recipe, load_recipe
from lrmt.jobs.scoring.metrics import measure
from lrmt.jobs.tasks import TRANSLATION
from lrmt.scheduler.planning import plan_run
from lrmt.scheduler.settings import Settings

_RUNS = 1000
_METRIC_ROWS_PER_RUN = 1000


def measure_waits(bench: Bench) -> None:
    home = bench.work / "crowded"
    shutil.rmtree(home, ignore_errors=True)
    with mock.patch.dict(os.environ, LRMT_HOME=str(home)):
        run = _fill(Settings.from_environment())
        print_heading("Waiting", ["what", "seconds"])
        for command in ("status", f"results {run}", "results", "results --json", "runs", f"show {run}"):
            print_row(command.replace(run, "RUN"), f"{statistics.median(_time(command) for _ in range(5)):.2f}")
        print_row("longest gap between two steps of the demo", f"{_longest_gap():.2f}")


def _fill(settings: Settings) -> str:
    """Stores the runs, each with the 48 scores of twi-curriculum, and returns the last one's id."""
    recipe = load_recipe(find_recipe("twi-curriculum"))
    signatures = {metric: measure(metric, ["a"], ["a"]).signature for metric in TRANSLATION.metrics}
    method = {"device": "cuda (a card)", "precision": "fp16", "engine": "engine", "quantization": "none", "beams": 4}
    with settings.open_database().transaction() as session:
        for _ in range(_RUNS):
            run = plan_run("twi-curriculum", recipe, settings.home, 0)
            for row in (run, *run.steps):
                row.state = State.SUCCEEDED
            session.add(run)
            session.flush()
            points = [{"name": "loss", "training_step": step, "value": 1.0} for step in range(_METRIC_ROWS_PER_RUN)]
            session.execute(insert(Metric).values(step_id=run.steps[1].id), points)
            common = {"value": 12.345678, "sentences": 431, "test_set_hash": "0" * 64, "step_id": run.steps[3].id}
            scores = [
                {
                    "model": model,
                    "test_set": name,
                    "direction": direction,
                    "metric": metric,
                    "signature": signatures[metric],
                }
                | {"hypotheses": f"{run.folder}/hypotheses/{name}/{direction}/{model}.txt"}
                | {"details": method | {"checkpoint": f"{run.folder}/phases/{model}/step-000500", "capped_outputs": 0}}
                for model, name, direction, metric in product(
                    ("baseline", "synthetic", "human"),
                    recipe.corpora,
                    ("twi_Latn-eng_Latn", "eng_Latn-twi_Latn"),
                    signatures,
                )
            ]
            session.execute(insert(Score), [common | score for score in scores])
    return run.id


def _time(command: str) -> float:
    started = time.perf_counter()
    subprocess.run(
        [Path(sys.executable).with_name("lrmt-jobs"), *command.split()], check=True, stdout=subprocess.DEVNULL
    )
    return time.perf_counter() - started


def _longest_gap() -> float:
    """Returns the most seconds from one step's last log line to the next one's first. That includes starting Python."""
    shortened = ["phases.patterns.steps=2", "phases.messages.steps=2", "corpora.messages.holdout.test=4"]
    run = api.submit("demo", shortened)["run"]
    events = [(time.perf_counter(), line.split()[2:3]) for line in api.logs(run, follow=True)]
    return max(after - before for (before, _), (after, word) in pairwise(events) if word == ["Starting"])
