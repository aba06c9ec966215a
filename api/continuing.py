"""Going on from a finished run, for longer or with more sentences."""

from collections.abc import Sequence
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
) -> dict[str, Any]:
    """Queues a run that goes on from this one's model, with its directions, test sets, way of training and decoding.

    Each of `add` is a table of new pairs, or a sheet from `review`. The old rows are trained on beside them, apart from
    those that they correct. The new run has the same name as the old one, unless it is given a `name`.
    """
    from lrmt.api.lineage import finished_run
    from lrmt.jobs.recipes.loading import with_overrides

    if isinstance(add, str | Path):
        raise InputError("give a list of files to add")
    check_priority(priority)
    with transaction() as session:
        found = find_run(session, run)
    name = check_name(name) if name is not None else found.name
    if not task_named(found.recipe["task"]).inputs_are_text:
        raise InputError(f"{found.id} is a {found.recipe['task']} run, which cannot be continued; submit it again")
    require_usable_card(Settings.from_environment())
    with reading_runs(found.id):
        document = _document(finished_run(found.id, found.recipe["task"]), add, epochs)
        return queue_recipe(name, check_document(with_overrides(document, overrides), reporting_fetcher()), priority)


def _document(earlier: "StepSpec", add: Sequence[str | Path], epochs: float | None) -> dict[str, Any]:
    from lrmt.jobs.core.reporting import Reporter
    from lrmt.jobs.recipes.continuing import StoredRows, continuation
    from lrmt.jobs.steps.added_files import describe_addition
    from lrmt.jobs.training.dev_sets import dev_corpora

    recipe, corpora = earlier.recipe, earlier.corpora(Reporter())
    stored = {
        name: {kind: StoredRows(part.path, part.pairs) for kind, part in corpus.parts.items()}
        for name, corpus in corpora.items()
    }
    dev = dev_corpora(recipe, recipe.phases[-1], corpora, recipe.trained_directions).values()
    additions = [describe_addition(str(file), recipe, corpora, reporting_fetcher()) for file in add]
    return continuation(earlier.folder.name, recipe, stored, dev, additions, epochs)
