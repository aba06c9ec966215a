"""When schedules fire, on SQLite and on PostgreSQL."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, strategies
from sqlalchemy.orm.attributes import flag_modified

from lrmt import api
from lrmt.db.models import Checkpoint, Run, Schedule
from lrmt.jobs.scoring.metrics import measure
from lrmt.jobs.scoring.significance import paired_p_value
from lrmt.scheduler import control, queue
from lrmt.scheduler.cron import next_after
from lrmt.scheduler.schedules import fire_due, subject_of
from testbed import toy
from tests.rows import add_run

NIGHT = datetime(2027, 3, 1, 2, tzinfo=UTC)


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("cron", "moment", "expected"),
    [
        ("30 1 * * *", "2027-03-27 01:30", "2027-03-28 01:00"),  # 01:30 is skipped in London that night
        ("30 1 * * *", "2027-03-28 01:00", "2027-03-29 00:30"),
        ("30 1 * * *", "2027-10-30 12:00", "2027-10-31 00:30"),  # and comes twice on this one
        ("30 1 * * *", "2027-10-31 00:30", "2027-11-01 01:30"),
        ("30 1 * * *", "2027-10-31 01:15", "2027-11-01 01:30"),
        ("0 * * * *", "2027-10-31 00:00", "2027-10-31 01:00"),
    ],
)
def test_clock_changes(cron, moment, expected):
    assert next_after(cron, "Europe/London", utc(moment)) == utc(expected)


@given(
    strategies.sampled_from(["Europe/London", "America/New_York", "Asia/Kathmandu", "Australia/Lord_Howe"]),
    strategies.integers(0, 59),
    strategies.integers(0, 3),
)
def test_a_nightly_schedule_fires_once_on_each_night_of_a_year(zone, minute, hour):
    first = moment = next_after(f"{minute} {hour} * * *", zone, utc("2027-01-15 12:00"))
    for _ in range(365):
        moment = next_after(f"{minute} {hour} * * *", zone, moment)
    assert moment - first == timedelta(days=365)


def trained_run(database, home):
    run = add_run(database, home)
    with database.transaction() as session:
        session.add(Checkpoint(step_id=run.steps[1].id, training_step=1, path="somewhere", best=True))
    return run.id


@pytest.fixture
def fire(database):
    """Lets the scheduler tick at a given time, and ends what it queues. Gives the runs that those evaluate."""
    with database.transaction() as session:
        when = {"cron": "0 2 * * *", "timezone": "UTC", "next_run_at": NIGHT}
        session.add(
            Schedule(name="nightly", recipe="Twi direct", request={"tests": {}, "checkpoint": "newest"}, **when)
        )

    def tick(moment, finish=True):
        with database.transaction() as session:
            queued = fire_due(session, moment)
            for run in queued if finish else ():
                control.cancel(run)
            return [run.evaluation.subject_id for run in queued]

    return tick


def test_missed_nights_collapse_into_one(database, home, fire):
    run = trained_run(database, home)
    assert fire(NIGHT - timedelta(seconds=1)) == []
    assert [fire(NIGHT + timedelta(days=9, hours=hours)) for hours in (5, 6, 24)] == [[run], [], [run]]


def test_of_several_schedulers_one_fires(database, home, fire):
    run, start = trained_run(database, home), threading.Barrier(4, timeout=60)

    def race(moment):
        start.wait()
        return fire(moment)

    with ThreadPoolExecutor(4) as pool:
        for night in range(8):
            assert sorted(pool.map(race, [NIGHT + timedelta(days=night)] * 4)) == [[], [], [], [run]]


def test_a_clock_set_back_fires_nothing_twice_and_one_set_right_again_loses_no_night(database, home, fire):
    run = trained_run(database, home)
    assert [fire(NIGHT + timedelta(minutes=minutes)) for minutes in (0, -30, 0)] == [[run], [], []]
    assert fire(NIGHT + timedelta(days=400)) == [run]
    assert [fire(NIGHT + timedelta(hours=hours)) for hours in (5, 24)] == [[], [run]]


def test_a_recipe_stands_for_its_latest_run_with_a_checkpoint(database, home, fire):
    add_run(database, home)
    assert fire(NIGHT) == []
    assert api.schedules()[0]["skipped"] == "there was no checkpoint to score"
    _, latest, _ = trained_run(database, home), trained_run(database, home), add_run(database, home, priority=1000)
    assert fire(NIGHT + timedelta(days=1), finish=False) == [latest]
    with database.transaction() as session:
        assert queue.head(session).run.evaluation.schedule == "nightly"
    assert fire(NIGHT + timedelta(days=2)) == []
    assert "had not finished" in api.schedules()[0]["skipped"]
    assert [warning.split(",")[0] for warning in api.status()["warnings"]] == [
        "No worker is alive",
        "No scheduler is alive",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--cron", "2am"], "not a usable cron expression"),
        (["--cron", "0 2 30 2 *"], "not a usable cron expression"),
        (["--cron", "0 2 * * * *"], "has six fields"),
        (["--timezone", "Accra"], "Did you mean 'Africa/Accra'?"),
        (["--run", "demo"], "either --run RUN, or --recipe NAME"),
        (["--recipe", "twi-diret"], "Did you mean 'twi-direct'?"),
        (["--test", "absent.csv"], "absent.csv does not exist"),
    ],
)
def test_a_bad_schedule_is_refused(cli, options, message):
    assert message in cli.run("schedule", "add", "nightly", "--recipe", "demo", *options, status=2).stderr
    assert api.schedules() == []


@pytest.mark.parametrize("metric", ["chrf++", "bleu", "ter"])
def test_only_a_real_difference_is_significant(metric):
    references = [english for _, english in toy.pairs(60, seed=1)]
    spoiled = [sentence.replace("o", "u") for sentence in references]

    def p_value(first, second):
        return paired_p_value(measure(metric, first, references), measure(metric, second, references))

    assert p_value(references, references) == 1
    assert p_value(references, [spoiled[0], *references[1:]]) == 1
    assert p_value(spoiled[:30] + references[30:], references[:30] + spoiled[30:]) > 0.3
    assert p_value(references, spoiled) < 0.001


def test_a_schedule_passes_over_runs_of_other_languages_and_those_without_a_best_checkpoint(database, home):
    finished, _, other = (trained_run(database, home) for _ in range(3))
    with database.transaction() as session:
        session.get(Run, finished).steps[1].state = session.get(Run, other).steps[1].state = "succeeded"
        session.get(Run, other).recipe |= {"languages": {"source": "ewe_Latn", "target": "eng_Latn"}}
        flag_modified(session.get(Run, other), "recipe")
        request = {"checkpoint": "best", "languages": {"source": "twi_Latn", "target": "eng_Latn"}}
        assert subject_of(session, Schedule(recipe="Twi direct", request=request)).id == finished
