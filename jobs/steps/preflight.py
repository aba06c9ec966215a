"""Everything that can be checked before a run is queued."""

import os
from itertools import islice
from pathlib import Path

from lrmt.jobs.core.errors import InputError
from lrmt.jobs.core.locations import Location, format_suffix, is_local
from lrmt.jobs.core.redaction import redact
from lrmt.jobs.data.audio.manifests import read_groups
from lrmt.jobs.data.findings import Findings
from lrmt.jobs.data.fitness import refuse_swapped_columns, require_every_corpus_used, require_training_rows
from lrmt.jobs.data.lineage import lineage_of_base
from lrmt.jobs.data.prepared import open_prepared
from lrmt.jobs.data.readers.hub import is_on_hub, pin_revision
from lrmt.jobs.data.readers.reading import Batch, PairReader
from lrmt.jobs.data.readers.streams import Fetcher, File
from lrmt.jobs.data.run_data import runs_folder
from lrmt.jobs.data.store import local_part
from lrmt.jobs.data.suspicions import judge_columns
from lrmt.jobs.languages.orthography import rules_for_recipe
from lrmt.jobs.models.base_model import find_base_model
from lrmt.jobs.models.families.speech import settle_speech_model
from lrmt.jobs.models.language_tags import check_languages
from lrmt.jobs.recipes.corpora import Corpus
from lrmt.jobs.recipes.models import Model
from lrmt.jobs.recipes.schema import Recipe, Scoring
from lrmt.jobs.steps.data_report import corpus_warnings

_FIRST_PAIRS_CHECKED = 400
_TEST_PAIRS_CHECKED = 200_000
_REMOTE_PAIRS_CHECKED = 100  # Faults further in are found by `prepare`, still before any training.
_LOCAL_GROUPS_CHECKED = 20
_READ_FROM_THE_END = (".xlsx", ".xlsm", ".parquet")


def preflight(recipe: Recipe, fetcher: Fetcher) -> Recipe:
    """Raises InputError for faults that are quick to find. Returns the recipe with hub revisions pinned."""
    rules = rules_for_recipe(recipe)
    require_every_corpus_used(recipe)
    for name, corpus in recipe.corpora.items():
        _refuse_secrets(name, corpus)

    def check_start(name: str, corpus: Corpus) -> None:
        if recipe.task == "speech":
            _read_first_clips(name, corpus, fetcher)
        elif first_rows := _read_start(name, corpus, fetcher, _FIRST_PAIRS_CHECKED):
            judge_columns(first_rows, [each.language for each in rules], corpus.clean, findings := Findings())
            refuse_swapped_columns(name, findings.swapped)

    # Local files go first: their faults need no network to find.
    local = local_part(recipe).corpora
    for name, corpus in local.items():
        check_start(name, corpus)
    if recipe.task == "translation":  # a folder of speech may bring its own
        _require_dev_rows(recipe)
    model = recipe.model if recipe.model.scratch else _checked_base(recipe)
    if recipe.scoring != Scoring():
        from lrmt.jobs.scoring.metrics import check_tokenizer  # slow to import

        check_tokenizer(recipe.scoring.tokenizer)

    corpora = {name: pin_revision(corpus) if is_on_hub(corpus) else corpus for name, corpus in recipe.corpora.items()}
    for name in corpora:
        if name not in local:
            check_start(name, corpora[name])
    return recipe.model_copy(update={"model": model, "corpora": corpora})


def review_local_corpora(recipe: Recipe, prepared: Path, fetcher: Fetcher) -> list[str]:
    """Raises InputError for what shows only once the local corpora have been split. Returns warnings."""
    corpora = open_prepared(prepared)
    require_every_corpus_used(recipe, corpora)
    require_training_rows(recipe, corpora)
    return corpus_warnings(recipe, corpora, lineage_of_base(recipe.model, runs_folder(fetcher.cache)))


def check_test_set(name: str, corpus: Corpus, cache: Path, task: str) -> None:
    _refuse_secrets(name, corpus)
    if task == "speech":
        _read_first_clips(name, corpus, Fetcher(cache))
    else:
        _read_start(name, corpus, Fetcher(cache), _TEST_PAIRS_CHECKED)


def _checked_base(recipe: Recipe) -> Model:
    base = find_base_model(recipe.model, with_weights=False)
    if recipe.task == "speech":
        return settle_speech_model(recipe, base).model_copy(update={"revision": base.commit})
    check_languages(base, recipe.directions(*recipe.phases), recipe.model.new_languages)
    base.family.check_precision(recipe.training.precision)
    if recipe.model.lora:
        base.family.lora_targets(recipe.model.lora)
    return recipe.model.model_copy(update={"revision": None if recipe.model.parent else base.commit})


def _require_dev_rows(recipe: Recipe) -> None:
    has_dev_corpus = any(
        corpus.role == "dev" or (corpus.holdout.dev and name not in recipe.trained_corpora)
        for name, corpus in recipe.corpora.items()
    )
    for phase in recipe.phases:
        if phase.patience and not has_dev_corpus and not any(recipe.corpora[name].holdout.dev for name in phase.mix):
            raise InputError(
                f"phases.{phase.name}.patience: stopping early needs dev rows; add `holdout: {{dev: 300}}`"
            )


def _refuse_secrets(name: str, corpus: Corpus) -> None:
    if any(redact(location) != location for location in corpus.locations if not is_local(location)):
        raise InputError(
            f"corpora.{name}.from holds a password or token, which the run's record would keep. "
            "Download the file and give its path; for the hub, set HF_TOKEN."
        )


def _read_first_clips(name: str, corpus: Corpus, fetcher: Fetcher) -> None:
    """Some of its recordings must be there. None is decoded."""
    is_here = is_local(corpus.locations[0])
    try:
        groups = read_groups(corpus if is_here else corpus.model_copy(update={"limit": 2}), fetcher, [])
        groups_read = list(islice(groups, _LOCAL_GROUPS_CHECKED if is_here else 1))
    except InputError as error:
        raise InputError(f"corpora.{name}: {error}") from None
    if not (sources := [group.shard or entry.audio for group in groups_read for entry in group.entries]):
        raise InputError(f"corpora.{name}: {corpus.locations[0]} lists no recordings")
    if not any(isinstance(each, bytes) or not is_local(each) or os.path.isfile(each) for each in sources):  # noqa: PTH113
        raise InputError(f"corpora.{name}: none of its recordings is there. The first would be {sources[0]!r}.")


def _read_start(name: str, corpus: Corpus, fetcher: Fetcher, pairs: int) -> Batch | None:
    """Returns the first rows. A remote file that would have to be downloaded whole is only seen to be there."""
    remote = [Location.parse(location) for location in corpus.locations if not is_local(location)]
    bulky = [each for each in remote if each.archive_kind or format_suffix(each.name) in _READ_FROM_THE_END]
    limit = min(corpus.limit or pairs, _REMOTE_PAIRS_CHECKED if remote else pairs)
    try:
        for each in bulky:
            with File(Location(each.container), corpus.encoding, fetcher, only_start=True).open():
                pass
        if bulky:
            return None
        first, *_ = PairReader(corpus.model_copy(update={"limit": limit}), fetcher).batches()
        return first
    except InputError as error:
        raise InputError(f"corpora.{name}: {error}") from None
