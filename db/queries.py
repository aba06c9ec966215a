"""Reading runs and what they produced."""

import json
from collections.abc import Sequence
from functools import cache
from typing import Any

from sqlalchemy import Text, cast, select
from sqlalchemy.orm import Session

from lrmt.db.models import Metric, Run, Score, Step


def runs_starting_with(session: Session, prefix: str) -> Sequence[Run]:
    return session.scalars(select(Run).where(Run.id.startswith(prefix, autoescape=True)).order_by(Run.created_at)).all()


def run_summaries(session: Session) -> list[dict[str, Any]]:
    columns = (Run.id.label("run"), Run.name.label("recipe"), Run.state, Run.priority, Run.created_at, Run.finished_at)
    return [dict(row) for row in session.execute(select(*columns).order_by(Run.created_at)).mappings()]


def scores(session: Session, run_ids: Sequence[str]) -> list[dict[str, Any]]:
    """Of these runs, or of all when none is named."""
    columns = [column for column in Score.__table__.columns if column.name not in ("id", "step_id", "details")]
    query = select(Step.run_id.label("run"), *columns, cast(Score.details, Text).label("details"))
    query = query.join_from(Score, Step).order_by(Score.id)
    rows = session.connection().execute(query.where(Step.run_id.in_(run_ids)) if run_ids else query)
    names, parse = tuple(rows.keys()), cache(json.loads)  # a model's scores all carry the same details
    return [dict(zip(names, row, strict=True), details=parse(row[-1])) for row in rows.all()]


def curves(session: Session, step_id: int) -> dict[str, list[tuple[int, float]]]:
    query = select(Metric.name, Metric.training_step, Metric.value).where(Metric.step_id == step_id)
    found: dict[str, list[tuple[int, float]]] = {}
    for name, training_step, value in session.execute(query.order_by(Metric.name, Metric.training_step)):
        found.setdefault(name, []).append((training_step, value))
    return found
