"""Runs, their steps, what steps produce, and workers."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_TIME = sa.DateTime(timezone=True)


def _required(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in types.items()]


def _optional(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name, kind in types.items()]


def _create_step_output(table: str, key: list[str], *columns: sa.Column[Any]) -> None:
    owner = sa.Column("step_id", sa.Integer, sa.ForeignKey("steps.id", ondelete="CASCADE"), nullable=False)
    op.create_table(table, owner, *columns, sa.PrimaryKeyConstraint(*key))
    if "step_id" not in key:
        op.create_index(f"ix_{table}_step_id", table, ["step_id"])


def upgrade() -> None:
    op.create_table(
        "runs",
        *_required(id=sa.Text, name=sa.Text, recipe=sa.JSON, folder=sa.Text, priority=sa.Integer),
        *_required(state=sa.Text, created_at=_TIME),
        *_optional(finished_at=_TIME),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_runs_state", "runs", ["state"])
    op.create_table(
        "steps",
        *_required(id=sa.Integer, run_id=sa.Text, position=sa.Integer, kind=sa.Text, state=sa.Text),
        *_required(attempts=sa.Integer, crashes=sa.Integer, seconds=sa.Double, progress=sa.Double),
        *_required(detail=sa.JSON, facts=sa.JSON, notes=sa.JSON),
        *_optional(phase=sa.Text, device=sa.Text, heartbeat_at=_TIME, error=sa.Text),
        sa.PrimaryKeyConstraint("id"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], ondelete="CASCADE"),
        sa.UniqueConstraint("run_id", "position", name="one_step_per_position"),
    )
    op.create_index("ix_steps_state", "steps", ["state"])
    running = sa.text("state = 'running'")
    op.create_index(
        "one_step_per_device", "steps", ["device"], unique=True, sqlite_where=running, postgresql_where=running
    )
    _create_step_output(
        "metrics",
        ["step_id", "name", "training_step"],
        *_required(name=sa.Text, training_step=sa.Integer, value=sa.Double),
    )
    _create_step_output(
        "checkpoints",
        ["step_id", "training_step"],
        *_required(training_step=sa.Integer, path=sa.Text, best=sa.Boolean),
        *_optional(dev_score=sa.Double),
    )
    _create_step_output(
        "scores",
        ["id"],
        *_required(id=sa.Integer, model=sa.Text, test_set=sa.Text, direction=sa.Text, metric=sa.Text, value=sa.Double),
        *_required(signature=sa.Text, hypotheses=sa.Text, sentences=sa.Integer, test_set_hash=sa.Text, details=sa.JSON),
    )
    _create_step_output("artifacts", ["id"], *_required(id=sa.Integer, path=sa.Text))
    op.create_table(
        "workers",
        *_required(machine=sa.Text, pid=sa.Integer, host=sa.Text, device=sa.Text, heartbeat_at=_TIME),
        sa.PrimaryKeyConstraint("machine", "pid"),
    )
