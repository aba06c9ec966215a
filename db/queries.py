"""Reading runs and what they produced."""

from collections.abc import Sequence
from datetime import datetime
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Text, cast, func, or_, select
from sqlalchemy.orm import Session, contains_eager

from lrmt.db.home_paths import HOMES
from lrmt.db.models import Evaluation, Metric, Run, Score, Step, Sweep, Trial


def runs_starting_with(session: Session, prefix: str) -> Sequence[Run]:
    return session.scalars(select(Run).where(Run.id.startswith(prefix, autoescape=True)).order_by(Run.created_at)).all()


def runs_named(session: Session, name: str) -> Sequence[Run]:
    """Returns the runs with this name, oldest first. An evaluation only borrows its subject's name, and is left out."""
    return session.scalars(select(Run).where(Run.name == name, ~Run.evaluation.has()).order_by(Run.created_at)).all()


def has_lost_its_sweep(session: Session, run: Run) -> bool:
    """Returns whether the run is part of a sweep that it has not won, or not yet."""
    trial = session.get(Trial, run.id)
    return trial is not None and trial.sweep.winner_id != run.id


def sweep_winners(session: Session) -> dict[str, str]:
    """Returns the best run of each sweep that has one."""
    return {sweep.id: sweep.winner_id for sweep in session.scalars(select(Sweep)) if sweep.winner_id}


def scored_models(session: Session) -> list[tuple[str, str]]:
    """Returns each (run, model) that has test scores, the newest run first. Evaluations count towards their subject."""
    subject = func.coalesce(Evaluation.subject_id, Step.run_id)
    query = select(subject, Score.model).join_from(Score, Step).outerjoin(Evaluation, Evaluation.run_id == Step.run_id)
    query = query.join(Run, Run.id == subject).group_by(subject, Score.model, Run.created_at)
    return [(run, model) for run, model in session.execute(query.order_by(Run.created_at.desc(), func.min(Score.id)))]


def run_summaries(session: Session) -> list[dict[str, Any]]:
    columns = (Run.id.label("run"), Run.name.label("recipe"), Run.state, Run.priority, Run.created_at, Run.finished_at)
    query = select(*columns, Evaluation.subject_id.label("evaluates"), Evaluation.schedule).outerjoin(Run.evaluation)
    return [dict(row) for row in session.execute(query.order_by(Run.created_at)).mappings()]


def evaluations(session: Session, *conditions: ColumnElement[bool]) -> Sequence[Evaluation]:
    """Returns the evaluations that meet the conditions, oldest first."""
    query = select(Evaluation).join(Evaluation.run).options(contains_eager(Evaluation.run))
    return session.scalars(query.where(*conditions).order_by(Run.created_at)).all()


def last_evaluation(session: Session, schedule: str) -> Run | None:
    query = select(Run).join(Run.evaluation).where(Evaluation.schedule == schedule)
    return session.scalar(query.order_by(Run.created_at.desc()).limit(1))


def earlier_scores(session: Session, evaluation: Evaluation) -> list[Score]:
    """Returns the latest score of a trained model for each test set, direction and metric that this one continues.

    A schedule continues its own history; an evaluation on demand, that of its subject.
    """
    ongoing = Evaluation.schedule == evaluation.schedule
    if evaluation.schedule is None:
        ongoing = or_(Evaluation.subject_id == evaluation.subject_id, Step.run_id == evaluation.subject_id)
    latest = select(func.max(Score.id)).join_from(Score, Step).outerjoin(Evaluation, Evaluation.run_id == Step.run_id)
    latest = latest.where(ongoing, Score.model != "baseline")
    latest = latest.group_by(Score.test_set_hash, Score.direction, Score.metric)
    return list(session.scalars(select(Score).where(Score.id.in_(latest))))


def run_dates(session: Session, run_ids: Sequence[str] | None) -> list[tuple[str, str, datetime]]:
    """Returns the id, the recipe's name and the time of each run: when it ended, or else when it was submitted."""
    query = select(Run.id, Run.name, Run.finished_at, Run.created_at)
    rows = session.execute(query if run_ids is None else query.where(Run.id.in_(run_ids)))
    return [(run, name, finished or created) for run, name, finished, created in rows]


def scores(
    session: Session, run_ids: Sequence[str] | None, test_sets: Sequence[str], metrics: Sequence[str]
) -> list[dict[str, Any]]:
    """Returns the scores of these runs, or of all if `run_ids` is None. An empty filter lets everything through."""
    columns = [column for column in Score.__table__.columns if column.name not in ("id", "step_id", "details")]
    query = select(Step.run_id.label("run"), *columns, cast(Score.details, Text).label("details"))
    query = query.join_from(Score, Step).order_by(Score.id)
    for column, wanted in ((Score.test_set, test_sets), (Score.metric, metrics)):
        if wanted:
            query = query.where(column.in_(wanted))
    if run_ids is not None:
        query = query.where(Step.run_id.in_(run_ids))
    rows = session.connection().execute(query)
    names = tuple(rows.keys())
    parse = cache(HOMES[session.get_bind().dialect].loads)  # A model's scores all carry the same details.
    return [dict(zip(names, row, strict=True), details=parse(row[-1])) for row in rows.all()]


def curves_by_phase(session: Session, run: Run) -> dict[str, dict[str, list[tuple[int, float]]]]:
    """Returns each metric's (training step, value) points, by phase and then by the metric's name."""
    by_phase: dict[str, dict[str, Any]] = {}
    for step in run.steps:
        if step.phase:
            by_phase.setdefault(step.phase, {}).update(_curves(session, step.id))
    return by_phase


def _curves(session: Session, step_id: int) -> dict[str, list[tuple[int, float]]]:
    query = select(Metric.name, Metric.training_step, Metric.value).where(Metric.step_id == step_id)
    found: dict[str, list[tuple[int, float]]] = {}
    for name, training_step, value in session.execute(query.order_by(Metric.name, Metric.training_step)):
        found.setdefault(name, []).append((training_step, value))
    return found
