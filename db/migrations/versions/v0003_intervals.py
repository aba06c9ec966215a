"""The ends of each score's 95% interval. Scores recorded earlier have none."""

import sqlalchemy as sa
from alembic import op

from lrmt.db.migrations.columns import optional

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    for column in optional(low=sa.Double, high=sa.Double):
        op.add_column("scores", column)
