"""A run's rows as plain values, to carry them from one database to another."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from lrmt.db.models import Artifact, Base, Checkpoint, Evaluation, Metric, Run, Score, Step, UtcTime

_OWNED_BY_STEPS: dict[str, Any] = {
    "metrics": Metric,
    "checkpoints": Checkpoint,
    "scores": Score,
    "artifacts": Artifact,
}
_LOCAL_COLUMNS = ("step_id", "run_id", "device", "heartbeat_at")  # They mean nothing in another database.


def dump_run(session: Session, run: Run) -> dict[str, Any]:
    """Returns the run's row, with those of its steps and their records, as values that JSON can hold."""
    steps = []
    for step in run.steps:
        owned = {}
        for name, table in _OWNED_BY_STEPS.items():
            query = select(table).where(table.step_id == step.id).order_by(*table.__table__.primary_key)
            owned[name] = [_values(row) for row in session.scalars(query)]
        steps.append(_values(step) | owned)
    return _values(run) | {"steps": steps, "evaluation": _values(run.evaluation) if run.evaluation else None}


def add_dumped_run(session: Session, record: Mapping[str, Any]) -> None:
    """Adds the rows that `dump_run` gave. The run that an evaluation scores must have been added before it."""
    session.add(run := _row(Run, record))
    session.flush()
    if record["evaluation"]:
        session.add(_row(Evaluation, record["evaluation"], run_id=run.id))
    for dumped in record["steps"]:
        session.add(step := _row(Step, dumped, run_id=run.id))
        session.flush()
        for name, table in _OWNED_BY_STEPS.items():
            session.add_all(_row(table, values, step_id=step.id) for values in dumped[name])
    session.flush()


def _carried_columns(table: type[Base]) -> list[Any]:
    columns = [column for column in table.__table__.columns if column.name not in _LOCAL_COLUMNS]
    return [column for column in columns if column.name != "id" or table is Run]


def _values(row: Base) -> dict[str, Any]:
    values = {column.name: getattr(row, column.name) for column in _carried_columns(type(row))}
    return {name: value.isoformat() if isinstance(value, datetime) else value for name, value in values.items()}


def _row(table: type[Base], dumped: Mapping[str, Any], **owner: object) -> Any:
    values = {}
    for column in _carried_columns(table):
        value = dumped[column.name]
        values[column.name] = datetime.fromisoformat(value) if value and isinstance(column.type, UtcTime) else value
    return table(**values, **owner)
