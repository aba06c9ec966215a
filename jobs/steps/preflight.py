"""Everything that can be checked before a run is queued."""

from collections.abc import Sequence
from pathlib import Path

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.core.locations import is_local
from lrmt.jobs.core.redaction import redact
from lrmt.jobs.data.lineage import Lineage
from lrmt.jobs.data.prepared import Part, PreparedCorpus, open_prepared
from lrmt.jobs.data.readers.hub import is_on_hub, pin_revision
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.data.run_data import DATA_FOLDER, SUBMITTED_FOLDER
from lrmt.jobs.data.store import local_part
from lrmt.jobs.data.validation import require_every_corpus_used, require_training_rows
from lrmt.jobs.models.base_model import find_base_model
from lrmt.jobs.recipes.corpora import Corpus
from lrmt.jobs.recipes.directions import Direction
from lrmt.jobs.recipes.orthography import rules_for_recipe
from lrmt.jobs.recipes.schema import Baseline, Recipe, Scoring
from lrmt.jobs.steps.data_report import corpus_warnings
from lrmt.jobs.steps.language_check import require_known_languages
from lrmt.jobs.tasks import task_for
from lrmt.jobs.tasks.protocol import Task
from lrmt.jobs.training.dev_sets import dev_corpora


def preflight(recipe: Recipe, fetcher: Fetcher) -> Recipe:
    """Raises InputError for faults that are quick to find. Returns the recipe with its hub revisions pinned."""
    task = task_for(recipe)
    require_known_languages(recipe)
    rules_for_recipe(recipe)  # This refuses orthography rules that do not exist.
    require_every_corpus_used(recipe)
    for name, corpus in recipe.corpora.items():
        _refuse_secrets(name, corpus)

    # Local files go first, because finding their faults needs no network.
    local = local_part(recipe).corpora
    for name, corpus in local.items():
        task.data.check_corpus(recipe, name, corpus, fetcher)
    if not task.corpora_bring_holdouts:
        _require_dev_rows(recipe)

    if recipe.model.base:
        model = task.settle_model(recipe, find_base_model(recipe.model, with_weights=False))
        recipe = recipe.model_copy(update={"model": model})
        if not recipe.phases and recipe.baseline is Baseline.TRAINED_HEAD:
            raise InputError(f"phases: {model.base} cannot transcribe before it is trained, so give a phase")
    if recipe.scoring.tokenizer != Scoring().tokenizer:
        from lrmt.jobs.scoring.metrics import check_tokenizer  # This imports sacreBLEU, which is slow.

        check_tokenizer(recipe.scoring.tokenizer)

    corpora = {name: pin_revision(corpus) if is_on_hub(corpus) else corpus for name, corpus in recipe.corpora.items()}
    for name, corpus in corpora.items():
        if name not in local:
            task.data.check_corpus(recipe, name, corpus, fetcher)
    return recipe.model_copy(update={"corpora": corpora})


def review_local_corpora(recipe: Recipe, prepared: Path, inherited: Lineage) -> list[str]:
    """Raises InputError for what shows only once the local corpora have been split. Returns warnings.

    `inherited` is the lineage of the base model.
    """
    corpora = open_prepared(prepared)
    require_every_corpus_used(recipe, corpora)
    require_training_rows(recipe, corpora)
    return corpus_warnings(recipe, corpora, inherited)


def require_comparable_on_dev(recipes: Sequence[Recipe], folders: Sequence[Path]) -> None:
    """Raises InputError unless the last phases of a sweep's recipes would be measured on the same dev rows.

    Each of `folders` holds what `submit` keeps of a recipe's local corpora.
    """
    if not all(recipe.phases for recipe in recipes):
        raise InputError("a sweep compares ways of training, so give the recipe a phase")
    measures = [_dev_rows_of(recipe, folder) for recipe, folder in zip(recipes, folders, strict=True)]
    if not all(measures):
        raise InputError("a sweep chooses on dev, and the last phase has no dev rows; add `holdout: {dev: 300}`")
    shared = set.intersection(*map(set, measures))
    if not shared or any(each[direction] != measures[0][direction] for each in measures for direction in shared):
        raise InputError(
            "these settings would be measured on different dev rows, or in different directions, so they cannot be "
            "ranked. To vary the training data, give the dev rows as a corpus of their own, with `role: dev`."
        )


def _dev_rows_of(recipe: Recipe, folder: Path) -> dict[Direction, object]:
    """Returns something that identifies the dev rows of each direction of the last phase.

    A remote corpus has not been split yet, so its settings stand for its rows.
    """
    splits = [folder / name for name in (DATA_FOLDER, SUBMITTED_FOLDER) if (folder / name).exists()]
    corpora = open_prepared(splits[0]) if splits else {}
    for name, corpus in recipe.corpora.items():
        if name not in corpora:
            may_have_dev = corpus.role == "dev" or corpus.holdout.dev or task_for(recipe).corpora_bring_holdouts
            parts = {"dev": Part(name, 0, corpus.model_dump_json())} if may_have_dev else {}
            corpora[name] = PreparedCorpus("", parts, {})
    phase = recipe.phases[-1]
    names = dev_corpora(recipe, phase, corpora, recipe.directions(phase))
    return {direction: corpora[name].parts["dev"].sha256 for direction, name in names.items()}


def check_test_set(task: Task, name: str, corpus: Corpus, cache: Path) -> None:
    """Raises InputError if a test set that is given after training cannot be read, or its address must not be kept."""
    _refuse_secrets(name, corpus)
    task.data.check_test_set(name, corpus, Fetcher(cache))


def _require_dev_rows(recipe: Recipe) -> None:
    """A phase that stops early needs dev rows: from its own corpora, or from one that serves every phase."""
    for name, corpus in recipe.corpora.items():
        if corpus.role == "dev" or (corpus.holdout.dev and name not in recipe.trained_corpora):
            return
    for phase in recipe.phases:
        own = [name for name in phase.mix if recipe.corpora[name].is_parallel_text] or recipe.trained_corpora
        if phase.patience and not any(recipe.corpora[name].holdout.dev for name in own):
            raise InputError(
                f"phases.{phase.name}.patience: stopping early needs dev rows; add `holdout: {{dev: 300}}`"
            )


def _refuse_secrets(name: str, corpus: Corpus) -> None:
    if any(redact(location) != location for location in corpus.locations if not is_local(location)):
        raise InputError(
            f"corpora.{name}.from holds a password or token, which the run's record would keep. "
            "Download the file and give its path; for the hub, set HF_TOKEN."
        )
