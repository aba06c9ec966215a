"""Making again the splits of a run's ancestors. Only the database has their recipes."""

from contextlib import suppress
from pathlib import Path

from lrmt.db.connection import Database
from lrmt.db.models import Run
from lrmt.jobs.core.reporting import Reporter
from lrmt.jobs.data.lineage import LINEAGE_FILE, run_behind
from lrmt.jobs.data.run_data import TEXT_FOLDER, DamagedDataError
from lrmt.jobs.recipes.models import Model
from lrmt.jobs.recipes.validation import parse_recipe
from lrmt.jobs.steps.contract import StepSpec
from lrmt.scheduler.settings import Settings


def restore_ancestors_data(model: Model, database: Database, settings: Settings, reporter: Reporter) -> None:
    """Makes again any lost split of the runs that `model` descends from.

    The lineage of a run from before version 0.4 is read from its split, which may have gone with the cache.
    """
    folder = model.parent.folder if model.parent else None
    if model.base and Path(model.base).is_absolute():
        folder = run_behind(Path(model.base), settings.home / "runs")
    if folder is None or (folder / TEXT_FOLDER / LINEAGE_FILE).exists():
        return
    with database.transaction() as session:
        run = session.get(Run, folder.name)
    if run:
        recipe = parse_recipe(run.recipe)
        restore_ancestors_data(recipe.model, database, settings, reporter)
        with suppress(DamagedDataError):  # Whatever needs the rows will say that they are gone.
            StepSpec(recipe, Path(run.folder), settings.cache).corpora(reporter)
