"""Paths in the home become relative to it.

The home may have moved since they were written, even several times. Each run's folder shows where it was then.
"""

from pathlib import Path

import sqlalchemy as sa
from alembic import op

from lrmt.db.home_paths import HomePaths

revision = "0004"
down_revision = "0003"

# For each table: its primary key, its columns of paths, and its JSON columns that may hold paths.
_TABLES = {
    "runs": (["id"], ["folder"], ["recipe"]),
    "steps": (["id"], [], ["facts"]),
    "checkpoints": (["step_id", "training_step"], ["path"], []),
    "scores": (["id"], ["hypotheses"], ["details"]),
    "artifacts": (["id"], ["path"], []),
    "evaluations": (["run_id"], [], ["request"]),
    "schedules": (["name"], [], ["request"]),
}


def upgrade() -> None:
    connection = op.get_bind()
    homes = {Path(folder).parent.parent for folder in connection.scalars(sa.text("SELECT folder FROM runs"))}
    if not homes:
        return
    # The longest goes first, since a home may have been moved into a folder inside its old place.
    paths = HomePaths(*sorted(homes, key=lambda home: -len(home.parts)))
    for name, (keys, path_columns, json_columns) in _TABLES.items():
        columns = [*map(sa.column, keys + path_columns), *(sa.column(each, sa.JSON) for each in json_columns)]
        table = sa.table(name, *columns)
        for row in connection.execute(sa.select(table)).mappings().all():
            changed = {each: paths.relative(row[each]) for each in path_columns}
            changed |= {each: paths.marked(row[each]) for each in json_columns}
            connection.execute(sa.update(table).where(*(table.c[key] == row[key] for key in keys)).values(changed))
