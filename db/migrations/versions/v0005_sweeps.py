"""Sweeps, and the runs that are their trials."""

import sqlalchemy as sa
from alembic import op

from lrmt.db.migrations.columns import TIME, optional, required

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "sweeps",
        *required(id=sa.Text),
        *optional(decided_at=TIME, winner_id=sa.Text),
        sa.PrimaryKeyConstraint("id"),
        sa.ForeignKeyConstraint(["winner_id"], ["runs.id"], ondelete="SET NULL"),
    )
    op.create_table(
        "trials",
        *required(run_id=sa.Text, sweep_id=sa.Text, position=sa.Integer, settings=sa.JSON),
        sa.PrimaryKeyConstraint("run_id"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["sweep_id"], ["sweeps.id"]),
    )
    op.create_index("ix_trials_sweep_id", "trials", ["sweep_id"])
