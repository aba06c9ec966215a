"""The schema and the queue's rules, on SQLite and on PostgreSQL."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import insert, text
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from lrmt import api
from lrmt.db.connection import SCHEMA_VERSION, Database, _create_engine
from lrmt.db.models import Base, Checkpoint, Metric, Step
from lrmt.jobs.core.reporting import KeptCheckpoint
from lrmt.jobs.recipes.loading import find_recipe, load_recipe
from lrmt.jobs.steps.contract import StepResult
from lrmt.scheduler import control, queue
from lrmt.scheduler.planning import plan_run
from lrmt.worker.recording import DatabaseReporter
from tests.rows import add_run, claim, crash


def test_the_migrations_build_the_models(database):
    settings = Config()
    settings.set_main_option("script_location", "lrmt.db:migrations")
    assert ScriptDirectory.from_config(settings).get_current_head() == SCHEMA_VERSION
    with database.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_paths_follow_whichever_home_opens_the_database(database_url, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    run = plan_run("moved", load_recipe(find_recipe("twi-direct")), first, 0)
    run.steps[0].facts = {"inside": str(first / "a"), "beside": f"{first}-copy/a", "text": "$home"}
    with Database(database_url, first).transaction() as session:
        session.add(run)
    with Database(database_url, second).transaction() as session:
        step = session.get(Step, run.steps[0].id)
        assert step.run.folder == str(second / "runs" / run.id)
        assert step.facts == {"inside": str(second / "a"), "beside": f"{first}-copy/a", "text": "$home"}


@pytest.mark.slow
def test_simultaneous_first_opens_all_succeed(database_url, cli):
    assert [process.wait(120) for process in [cli.start("runs") for _ in range(4)]] == [0] * 4


def test_a_database_from_a_newer_release_is_refused(database, cli):
    with database.transaction() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    assert "newer lrmt-jobs" in cli.run("runs", status=2).stderr


def test_only_the_head_can_be_claimed_and_priority_goes_first(database, home):
    early, urgent = add_run(database, home), add_run(database, home, priority=5)
    assert claim(database, early.steps[0]) is None
    assert claim(database, urgent.steps[1]) is None
    assert claim(database, urgent.steps[0]) == (urgent.steps[0].id, 1, urgent.id)
    assert claim(database, urgent.steps[1], "other card") is None
    with pytest.raises(IntegrityError):
        claim(database, early.steps[0])
    assert claim(database, early.steps[0], "other card")


def test_a_step_moves_to_a_free_device_while_its_last_one_is_busy(database, home):
    moving = add_run(database, home)
    crash(database, claim(database, moving.steps[0]))
    assert claim(database, add_run(database, home, priority=5).steps[0])
    assert claim(database, moving.steps[0], "other card").number == 2


def test_of_racing_claims_one_wins(database, home):
    for round_number in range(5):
        step, start = add_run(database, home).steps[0], threading.Barrier(4, timeout=60)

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
    for _ in range(queue.MAX_CRASHES):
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


def test_a_database_of_the_first_schema_opens_whole(database_url, home):
    run = plan_run("old", load_recipe(find_recipe("twi-direct")), home, 0)
    del run.recipe["decoding"]["softmax"], run.recipe["model"]["parent"]
    with (
        _create_engine(database_url, home).begin() as connection,
        Session(connection, expire_on_commit=False) as session,
    ):
        settings = Config(attributes={"connection": connection})
        settings.set_main_option("script_location", "lrmt.db:migrations")
        command.upgrade(settings, "0001")
        session.add(run)
        session.flush()
        owned = {"step_id": run.steps[1].id, "training_step": 5}
        session.execute(insert(Metric).values(name="loss", value=2.5, **owned))
        session.execute(insert(Checkpoint).values(path=f"{run.folder}/kept", best=True, **owned))
    shown = api.show(run.id)
    assert (shown["recipe"], len(shown["steps"])) == (run.recipe, 4)
    assert (shown["metrics"], shown["checkpoints"][0]["path"]) == (
        {"human": {"loss": [(5, 2.5)]}},
        f"{run.folder}/kept",
    )
    assert api.prune()["removed"] == []


def test_a_pause_that_races_with_a_claim_is_never_lost(database, home):
    def pause(run):
        with database.transaction() as session:
            control.pause(queue.lock_run(session, run.id))

    with ThreadPoolExecutor(2) as pool:
        for _ in range(20):
            run = add_run(database, home)
            claimed, paused = pool.submit(claim, database, run.steps[0]), pool.submit(pause, run)
            paused.result(60)
            if claimed.result():
                crash(database, claimed.result())
            shown = api.show(run.id)
            assert {shown["state"], *(step["state"] for step in shown["steps"])} == {"paused"}


def test_only_the_least_urgent_training_gives_way(database, home):
    runs = [add_run(database, home, priority) for priority in (1, 0)]
    for card, run in enumerate(runs):
        DatabaseReporter(database, claim(database, run.steps[0], str(card)), 0, threading.Event()).succeeded(
            StepResult()
        )
        claim(database, run.steps[1], str(card))

    def giving_way():
        with database.transaction() as session:
            return [bool(queue.more_urgent_step(session, session.get(Step, run.steps[1].id))) for run in runs]

    waiting = add_run(database, home)
    assert giving_way() == [False, False]
    api.set_priority(waiting.id, 5)
    assert giving_way() == [False, True]


def test_a_kind_that_cannot_yield_keeps_its_device(database, home):
    run = add_run(database, home)
    claim(database, run.steps[0])
    add_run(database, home, priority=5)
    with database.transaction() as session:
        assert queue.more_urgent_step(session, session.get(Step, run.steps[0].id)) is None
