"""Scoring a run's checkpoint again, on demand or by a schedule."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sqlalchemy import select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from lrmt.api.context import find_and_lock_run, find_run, transaction
from lrmt.api.overview import describe_schedule
from lrmt.api.queueing import submitting
from lrmt.db.models import Run, Schedule, now
from lrmt.jobs.core.errors import InputError, suggest
from lrmt.jobs.tasks import task_named
from lrmt.scheduler.cron import find_timezone, next_after
from lrmt.scheduler.planning import plan_evaluation
from lrmt.scheduler.schedules import all_schedules, latest_trained
from lrmt.scheduler.settings import Settings

_NAME = re.compile(r"\w[\w-]{0,59}")


def evaluate(
    run: str,
    tests: Sequence[str] = (),
    columns: Sequence[str] | None = None,
    encoding: str = "utf-8",
    checkpoint: str = "auto",
    tokenizer: str | None = None,
    languages: Sequence[str] | None = None,
) -> dict[str, Any]:
    """Queue an evaluation, ahead of all training. It is a run of its own, whose id is returned.

    Each of `tests` is FILE or SOURCE_FILE,TARGET_FILE, after an optional NAME=. With none, the run's own are used.
    `checkpoint` is best, newest or auto: what `translator` uses, but the newest while a phase is in training.
    `languages` are those of the tests' two columns, which a run with several pairs of languages needs.
    """
    request = _request(tests, columns, encoding, checkpoint, run, None, tokenizer, languages)
    with submitting() as session:
        subject = _subject(session, run, request)
        if not latest_trained(session, Run.id == subject.id, checkpoint):
            lacking = (
                "no finished phase, and so no best checkpoint" if checkpoint == "best" else "no checkpoint to score"
            )
            raise InputError(f"{subject.id} has {lacking}")
        session.add(evaluation := plan_evaluation(subject, request))
        # A manifest points to other files, so a copy of it alone would be of no use.
        if task_named(subject.recipe["task"]).inputs_are_text:
            _keep_test_files(evaluation, request)
    return {"run": evaluation.id, "state": evaluation.state, "evaluates": subject.id}


def add_schedule(
    name: str,
    cron: str,
    timezone: str | None = None,
    run: str | None = None,
    recipe: str | None = None,
    tests: Sequence[str] = (),
    columns: Sequence[str] | None = None,
    encoding: str = "utf-8",
    checkpoint: str = "auto",
    languages: Sequence[str] | None = None,
) -> dict[str, Any]:
    """Evaluate a run, or a recipe's latest run, whenever `cron` comes due. The rest is as for `evaluate`."""
    if not _NAME.fullmatch(name):
        raise InputError("a schedule's name may hold up to 60 letters, digits, '_' and '-'")
    if bool(run) == bool(recipe):
        raise InputError("say what to evaluate: either --run RUN, or --recipe NAME for that recipe's latest run")
    timezone, cron = find_timezone(timezone), " ".join(cron.split())
    if len(cron.split()) == 6:  # cronsim would take the first for seconds, and a nightly job would run hourly
        raise InputError(f"'{cron}' has six fields; give minute, hour, day, month and weekday")
    schedule = Schedule(name=name, cron=cron, timezone=timezone, next_run_at=next_after(cron, timezone, now()))
    schedule.request = _request(tests, columns, encoding, checkpoint, run, recipe, None, languages)
    try:
        with submitting() as session:
            schedule.run_id = run and _subject(session, run, schedule.request).id
            schedule.recipe = recipe and _recipe_name(session, recipe)
            if recipe and tests:
                schedule.request |= {"languages": _latest_recipe(session, recipe)["languages"]}
            session.add(schedule)
            return describe_schedule(session, schedule)
    except IntegrityError:
        raise InputError(f"there is already a schedule '{name}'; remove it first, or choose another name") from None


def schedules() -> list[dict[str, Any]]:
    with transaction() as session:
        return [describe_schedule(session, each) for each in all_schedules(session)]


def remove_schedule(name: str) -> None:
    """Its evaluations stay, and `results` still finds them by its name."""
    with transaction() as session:
        if not (schedule := session.get(Schedule, name)):
            names = [each.name for each in all_schedules(session)]
            raise InputError(f"there is no schedule '{name}'. {suggest(name, names) if names else ''}".strip())
        session.delete(schedule)


def _keep_test_files(evaluation: Run, request: dict[str, Any]) -> None:
    """An evaluation on demand scores the files as they were when it was asked for. A schedule reads them afresh."""
    from lrmt.jobs.data.readers.streams import keep_copy
    from lrmt.jobs.data.run_data import SUBMITTED_FOLDER

    for corpus in request["tests"].values():
        for location in corpus["from"]:
            keep_copy(location, Path(evaluation.folder, SUBMITTED_FOLDER))


def _request(
    tests: Sequence[str],
    columns: Sequence[str] | None,
    encoding: str,
    checkpoint: str,
    run: str | None,
    recipe: str | None,
    tokenizer: str | None,
    languages: Sequence[str] | None,
) -> dict[str, Any]:
    from lrmt.jobs.recipes.requests import load_request, require_languages_of
    from lrmt.jobs.recipes.validation import parse_recipe
    from lrmt.jobs.steps.preflight import check_test_set

    request = load_request(tests, columns, encoding, checkpoint, tokenizer, languages)
    if tokenizer:
        from lrmt.jobs.scoring.metrics import check_tokenizer

        check_tokenizer(tokenizer)
    for name, corpus in request.tests.items():
        with transaction() as session:
            stored = find_run(session, run).recipe if run else _latest_recipe(session, recipe or "")
        require_languages_of(parse_recipe(stored), corpus)
        check_test_set(task_named(stored["task"]), name, corpus, Settings.from_environment().cache)
    return request.model_dump(mode="json", by_alias=True)


def _subject(session: Session, name: str, request: dict[str, Any]) -> Run:
    run = find_and_lock_run(session, name)
    if run.evaluation:
        raise InputError(f"{run.id} is an evaluation of {run.evaluation.subject_id}; name that run")
    has_tests = any(each["role"] == "test" or each["holdout"]["test"] for each in run.recipe["corpora"].values())
    may_have_tests = has_tests or task_named(run.recipe["task"]).corpora_bring_holdouts
    if not may_have_tests and not request["tests"]:
        raise InputError(f"{run.id} has no test set; give one with --test FILE")
    return run


def _recipe_name(session: Session, recipe: str) -> str:
    """Runs are named after their recipe's file, which may since have gone."""
    from lrmt.jobs.recipes.loading import built_in_recipes

    known = sorted({*session.scalars(select(Run.name).distinct()), *built_in_recipes()})
    path = Path(recipe)
    if recipe not in known and path.stem not in known and not path.is_file():
        raise InputError(f"'{recipe}' is neither a recipe nor the name of one that has run. {suggest(recipe, known)}")
    return recipe if recipe in known else path.stem


def _latest_recipe(session: Session, recipe: str) -> dict[str, Any]:
    from lrmt.jobs.recipes.loading import find_recipe, load_recipe

    name = _recipe_name(session, recipe)
    latest = session.scalar(select(Run.recipe).where(Run.name == name).order_by(Run.created_at.desc()).limit(1))
    if latest and not Path(recipe).is_file():
        return dict(latest)
    return load_recipe(find_recipe(recipe)).as_json()
