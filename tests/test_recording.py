"""What becomes of a step's records when the database refuses one of them."""

import math
import random
import threading
from pathlib import Path

import numpy as np
import pytest
from sqlalchemy import select

from lrmt.db import models
from lrmt.jobs.core.reporting import KeptCheckpoint
from lrmt.jobs.steps.contract import Score, StepResult
from lrmt.worker.recording import DatabaseReporter
from tests.rows import add_run, claim

SCORE = Score("main", "words", "forward", "chrf++", 41.5, "signature", "main.txt", 30, "hash", {})


@pytest.fixture
def step(database, home):
    return add_run(database, home).steps[0]


@pytest.fixture
def reporter(database, step):
    return DatabaseReporter(database, claim(database, step), 0, threading.Event())


def stored(database, column):
    with database.transaction() as session:
        return session.scalars(select(column)).all()


def row_of(database, step):
    with database.transaction() as session:
        return session.get_one(models.Step, step.id)


def test_a_refused_metric_loses_nothing_else(database, step, reporter):
    reporter.metrics(1, {"loss": 3.0})
    reporter.metrics(2, {"dev_loss": math.nan, "loss": 2.0})
    reporter.metrics(1 << 70, {"loss": 9.0})
    reporter.metrics(3, {"loss": 1.0})
    reporter.succeeded(StepResult(scores=[SCORE]))
    row = row_of(database, step)
    assert (row.state, stored(database, models.Score.value)) == ("succeeded", [41.5])
    assert sorted(stored(database, models.Metric.value)) == [1.0, 2.0, 3.0]
    assert row.notes[0].startswith("some of its metrics could not be recorded")


def test_a_name_that_postgresql_refuses_is_not_taken_for_an_outage(database, step, reporter):
    reporter.metrics(1, {"a\0b": 3.0, random.Random(0).randbytes(9000).hex(): 2.0, "loss": 1.0})
    reporter.stopped()
    assert row_of(database, step).state == "queued"
    assert "loss" in stored(database, models.Metric.name)


def test_values_that_json_lacks_do_not_cost_the_scores(database, step, reporter):
    reporter.progress(0.5, "training", loss=math.nan)
    facts = {"loss": math.inf, "rate": np.float32(0.5), "file": Path("a"), "text": "a\0\ud800"}
    reporter.succeeded(StepResult(facts, scores=[SCORE._replace(details={"capped": np.int64(2)})]))
    row = row_of(database, step)
    assert (row.state, row.facts) == ("succeeded", {"loss": None, "rate": 0.5, "file": "a", "text": "a\0\ud800"})
    assert stored(database, models.Score.details) == [{"capped": 2}]


def test_a_step_whose_scores_are_refused_fails(database, step, reporter):
    reporter.metrics(1, {"loss": 3.0})
    reporter.succeeded(StepResult(scores=[SCORE, SCORE._replace(signature=None)]))
    row = row_of(database, step)
    assert (row.state, stored(database, models.Run.state)) == ("failed", ["failed"])
    assert "the database refused its results" in row.error
    assert (stored(database, models.Score.value), stored(database, models.Metric.value)) == ([], [3.0])


@pytest.mark.parametrize(("counts", "state"), [((1, 2), "failed"), ((2, 1), "succeeded")])
def test_a_step_succeeds_only_if_its_last_checkpoints_were_recorded(database, step, reporter, home, counts, state):
    for count in counts:  # The same checkpoint twice breaks the table's key.
        reporter.checkpoints([KeptCheckpoint(5, str(home / "step-000005"), None, True)] * count)
    reporter.succeeded(StepResult())
    assert row_of(database, step).state == state


def test_any_cause_of_failure_is_recorded(database, step, reporter):
    reporter.failed("no file a\0b\udcff")
    assert row_of(database, step).error == "no file ab\\udcff"
