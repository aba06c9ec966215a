"""Training a small model on a finished run's translations."""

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
    from lrmt.jobs.models.trained_model import WantedDirection
    from lrmt.jobs.steps.contract import StepSpec


def distil(
    run: str,
    text: Sequence[str | Path] = (),
    name: str | None = None,
    priority: int = 0,
    overrides: Sequence[str] = (),
    source: str | None = None,
    target: str | None = None,
    column: str | None = None,
    sheet: str | None = None,
    encoding: str = "utf-8",
) -> dict[str, Any]:
    """Queues a run that trains a small model on this run's translations, and tests both on this run's test rows.

    The run translates the sources of its own training rows, and each of `text`, which is a file in a language that it
    reads. The student learns all the run's directions, or those from `source` and into `target`. It is named
    NAME-small, unless it is given a `name`. The last three arguments say how to read the files.
    """
    from lrmt.api.lineage import translating_run
    from lrmt.jobs.models.trained_model import WantedDirection
    from lrmt.jobs.recipes.loading import with_overrides

    if isinstance(text, str | Path):
        raise InputError("give a list of text files")
    check_priority(priority)
    with transaction() as session:
        found = find_run(session, run)
    name = check_name(name) if name is not None else f"{found.name}-small"
    if not task_named(found.recipe["task"]).inputs_are_text:
        raise InputError(f"{found.id} is a {found.recipe['task']} run, and only a translator can be distilled")
    require_usable_card(Settings.from_environment())
    reading = {"columns": column and [column], "sheet": sheet, "encoding": encoding}
    with reading_runs(found.id):
        teacher = translating_run(found.id, found.recipe["task"])
        document = _document(teacher, text, reading, WantedDirection(source=source, target=target))
        return queue_recipe(name, check_document(with_overrides(document, overrides), reporting_fetcher()), priority)


def _document(
    teacher: "StepSpec", text: Sequence[str | Path], reading: dict[str, Any], wanted: "WantedDirection"
) -> dict[str, Any]:
    from lrmt.jobs.core.reporting import Reporter
    from lrmt.jobs.models.trained_model import fitting_directions
    from lrmt.jobs.recipes.distilling import distillation
    from lrmt.jobs.recipes.phases import Phase
    from lrmt.jobs.steps.added_files import describe_text
    from lrmt.jobs.training.dev_sets import dev_corpora

    run, recipe, corpora = teacher.folder.name, teacher.recipe, teacher.corpora(Reporter())
    directions = fitting_directions(run, recipe, wanted)
    # A run that trained nothing is measured as a phase on all its corpora would be.
    last_phase = recipe.phases[-1] if recipe.phases else Phase(name="main", corpus=list(recipe.corpora))
    dev = dev_corpora(recipe, last_phase, corpora, directions).values()
    sources = list(dict.fromkeys(direction.source for direction in directions))
    is_language_given = wanted.source is not None and len(sources) == 1
    fetcher = reporting_fetcher()
    texts = [describe_text(str(file), reading, sources, is_language_given, recipe, corpora, fetcher) for file in text]
    return distillation(run, recipe, {name: corpus.parts for name, corpus in corpora.items()}, dev, texts, directions)
