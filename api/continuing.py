"""Going on from a finished run, for longer or with more sentences."""

from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lrmt.api.context import find_run, transaction
from lrmt.api.deletion import reading_runs
from lrmt.api.inputs import reporting_fetcher
from lrmt.api.queueing import check_document, queue_recipe
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.tasks import task_named
from lrmt.scheduler.planning import check_name, check_priority
from lrmt.scheduler.settings import Settings
from lrmt.worker.card_check import require_usable_card

if TYPE_CHECKING:
    from lrmt.jobs.steps.contract import StepSpec


def continue_run(
    run: str,
    epochs: float | None = None,
    add: Sequence[str | Path] = (),
    name: str | None = None,
    priority: int = 0,
    overrides: Sequence[str] = (),
    columns: Sequence[str] | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
) -> dict[str, Any]:
    """Queues a run that goes on from this one's model, with its directions, test sets, way of training and decoding.

    Each of `add` is a table of new pairs, or a sheet from `review`. The old rows are trained on beside them, apart from
    those that they correct. The new run has the same name as the old one, unless it is given a `name`. The last three
    arguments say how to read the added files, as a recipe's keys do.
    """
    from lrmt.api.lineage import finished_run
    from lrmt.jobs.data.validation import WhollyCorrectedError
    from lrmt.jobs.recipes.continuing import without_corpora
    from lrmt.jobs.recipes.loading import with_overrides

    if isinstance(add, str | Path):
        raise InputError("give a list of files to add")
    check_priority(priority)
    with transaction() as session:
        found = find_run(session, run)
    run_name = check_name(name) if name is not None else found.name
    if not task_named(found.recipe["task"]).inputs_are_text:
        raise InputError(f"{found.id} is a {found.recipe['task']} run, which cannot be continued; submit it again")
    require_usable_card(Settings.from_environment())
    reading = {"columns": columns and list(columns), "sheet": sheet, "encoding": encoding}

    def queue(document: dict[str, Any]) -> dict[str, Any]:
        checked = check_document(with_overrides(deepcopy(document), overrides), reporting_fetcher())
        return queue_recipe(run_name, checked, priority)

    with reading_runs(found.id):
        document = _document(finished_run(found.id, found.recipe["task"]), add, reading, epochs)
        try:
            return queue(document)
        except WhollyCorrectedError as error:  # This shows only once the corpora have been split.
            return queue(without_corpora(document, error.names))


def _document(
    earlier: "StepSpec", add: Sequence[str | Path], reading: dict[str, Any], epochs: float | None
) -> dict[str, Any]:
    from lrmt.api.lineage import finished_run
    from lrmt.jobs.core.reporting import Reporter
    from lrmt.jobs.recipes.continuing import continuation
    from lrmt.jobs.steps.added_files import describe_additions
    from lrmt.jobs.training.dev_sets import dev_corpora

    recipe, corpora = earlier.recipe, earlier.corpora(Reporter())
    stored = {name: corpus.parts for name, corpus in corpora.items()}
    dev = dev_corpora(recipe, recipe.phases[-1], corpora, recipe.trained_directions).values()
    line = [recipe, *(finished_run(each.run, recipe.task).recipe for each in recipe.model.ancestors)]
    fetcher = reporting_fetcher()
    additions = [each for file in add for each in describe_additions(str(file), reading, line, corpora, fetcher)]
    return continuation(earlier.folder.name, recipe, stored, dev, additions, epochs)
