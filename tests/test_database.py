"""The schema and the queue's rules, on SQLite and on PostgreSQL."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import text
from sqlalchemy.exc import IntegrityError

from lrmt import api
from lrmt.db.connection import SCHEMA_VERSION, Database
from lrmt.db.models import Base, Step
from lrmt.jobs.recipes.loading import find_recipe, load_recipe
from lrmt.jobs.reporting import KeptCheckpoint
from lrmt.jobs.steps.contract import StepResult
from lrmt.scheduler import queue
from lrmt.scheduler.planning import plan_run
from lrmt.worker.recording import DatabaseReporter


@pytest.fixture
def database(database_url):
    return Database(database_url)


def add_run(database, home, priority=0):
    run = plan_run("Twi direct", load_recipe(find_recipe("twi-direct")), home, priority)
    with database.transaction() as session:
        session.add(run)
    return run


def claim(database, step, device="card"):
    with database.transaction() as session:
        return queue.claim(session, step.id, device)


def crash(database, attempt):
    with database.transaction() as session:
        queue.record_crash(session, attempt, "it was killed")


def test_the_migrations_build_the_models(database):
    settings = Config()
    settings.set_main_option("script_location", "lrmt.db:migrations")
    assert ScriptDirectory.from_config(settings).get_current_head() == SCHEMA_VERSION
    with database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_simultaneous_first_opens_all_succeed(database_url, cli):
    assert [process.wait() for process in [cli.start("runs") for _ in range(4)]] == [0] * 4


def test_a_database_from_a_newer_release_is_refused(database, cli):
    with database.transaction() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    assert "newer lrmt-jobs" in cli.run("runs", status=2).stderr


def test_only_the_head_can_be_claimed_and_priority_goes_first(database, home):
    early, urgent = add_run(database, home), add_run(database, home, priority=5)
    assert claim(database, early.steps[0]) is None
    assert claim(database, urgent.steps[1]) is None
    assert claim(database, urgent.steps[0]) == (urgent.steps[0].id, 1)
    assert claim(database, urgent.steps[1], "other card") is None
    with pytest.raises(IntegrityError):
        claim(database, early.steps[0])
    assert claim(database, early.steps[0], "other card")


def test_of_racing_claims_one_wins(database, home):
    for round_number in range(5):
        step, start = add_run(database, home).steps[0], threading.Barrier(4)

        def race(device, step=step, start=start):
            start.wait()
            return claim(database, step, device)

        with ThreadPoolExecutor(4) as pool:
            assert sum(map(bool, pool.map(race, [f"{round_number}/{card}" for card in range(4)]))) == 1


def test_a_replaced_attempt_writes_nothing_and_is_told_to_stop(database, home):
    run = add_run(database, home)
    first = claim(database, run.steps[0])
    crash(database, first)
    claim(database, run.steps[0])
    late = DatabaseReporter(database, first, 0, threading.Event())
    late.succeeded(StepResult(artifacts=["late.png"]))
    shown = api.show(run.id)
    assert (shown["steps"][0]["state"], shown["artifacts"], late.stop_requested()) == ("running", [], True)


def test_repeated_crashes_fail_the_run_unless_it_advances(database, home):
    run, following = add_run(database, home), add_run(database, home)
    for step in range(1, 5):
        crash(database, claim(database, run.steps[0]))
        reporter = DatabaseReporter(database, claim(database, run.steps[0]), 0, threading.Event())
        reporter.checkpoints([KeptCheckpoint(step, "path", None, True)])
        reporter.stopped()
    for _ in range(queue.MOST_CRASHES):
        assert api.show(run.id)["state"] == "queued"
        crash(database, claim(database, run.steps[0]))
    shown = api.show(run.id)
    assert [step["state"] for step in shown["steps"]] == ["failed", "cancelled", "cancelled", "cancelled"]
    assert "it was killed" in shown["steps"][0]["error"]
    with database.transaction() as session:
        assert queue.head(session) is session.get(Step, following.steps[0].id)


def test_a_run_is_found_by_any_start_of_its_id_that_fits_it_alone(database, home):
    run = add_run(database, home)
    assert api.show("twi-dir")["run"] == run.id
    add_run(database, home)
    for name, message in (("twi-dir", "fits 2 runs"), ("%", "no run")):
        with pytest.raises(api.InputError, match=message):
            api.show(name)
