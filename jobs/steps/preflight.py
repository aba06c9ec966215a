"""Everything that can be checked before a run is queued."""

import os
from itertools import islice
from pathlib import Path

from lrmt.jobs.corpus.hub import is_on_hub, pin_revision
from lrmt.jobs.corpus.locations import Location, format_suffix, is_local
from lrmt.jobs.corpus.prepared import open_prepared
from lrmt.jobs.corpus.reading import PairReader
from lrmt.jobs.corpus.store import prepare_corpora, require_training_rows
from lrmt.jobs.corpus.streams import Fetcher, File
from lrmt.jobs.errors import InputError
from lrmt.jobs.orthography.rules import rules_for_recipe
from lrmt.jobs.recipes.corpora import Corpus
from lrmt.jobs.recipes.models import Model
from lrmt.jobs.recipes.schema import Recipe, Scoring
from lrmt.jobs.redaction import redact
from lrmt.jobs.speech.families import settle_speech_model
from lrmt.jobs.speech.manifests import read_groups
from lrmt.jobs.steps.data_report import report_on
from lrmt.jobs.translation.base_model import find_base_model
from lrmt.jobs.translation.languages import check_languages

# Faults further in are found by `prepare`, still before any training.
_BYTES_PREPARED_AT_ONCE = 32 << 20
_LOCAL_PAIRS_CHECKED = 200_000
_REMOTE_PAIRS_CHECKED = 100
_LOCAL_GROUPS_CHECKED = 20
_READ_FROM_THE_END = (".xlsx", ".xlsm", ".parquet")


def preflight(recipe: Recipe, cache: Path) -> tuple[Recipe, list[str]]:
    """Raise InputError for what would fail later. Gives the recipe with hub revisions pinned, and warnings."""
    rules_for_recipe(recipe)
    fetcher, warnings = Fetcher(cache), []
    check_start = _read_first_clips if recipe.task == "speech" else _read_start
    # Local files go first: their faults need no network to find.
    local = {name: corpus for name, corpus in recipe.corpora.items() if all(map(is_local, corpus.locations))}
    if (
        recipe.task == "translation"
        and len(local) == len(recipe.corpora)
        and sum(map(_size, local.values())) <= _BYTES_PREPARED_AT_ONCE
    ):
        prepared = prepare_corpora(recipe, fetcher)
        require_training_rows(recipe, open_prepared(prepared))
        warnings = report_on(recipe, prepared)["warnings"]
    else:
        for name, corpus in recipe.corpora.items():
            _refuse_secrets(name, corpus)
        for name, corpus in local.items():
            check_start(name, corpus, fetcher)

    if recipe.task == "translation":  # a folder of speech may bring its own
        _require_dev_rows(recipe)
    model = recipe.model if recipe.model.scratch else _checked_base(recipe)
    if recipe.scoring != Scoring():
        from lrmt.jobs.scoring.metrics import check_tokenizer  # slow to import

        check_tokenizer(recipe.scoring.tokenizer)

    corpora = {name: pin_revision(corpus) if is_on_hub(corpus) else corpus for name, corpus in recipe.corpora.items()}
    for name in corpora:
        if name not in local:
            check_start(name, corpora[name], fetcher)
    return recipe.model_copy(update={"model": model, "corpora": corpora}), warnings


def check_test_set(name: str, corpus: Corpus, cache: Path, task: str) -> None:
    _refuse_secrets(name, corpus)
    (_read_first_clips if task == "speech" else _read_start)(name, corpus, Fetcher(cache))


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
    has_dev_corpus = any(corpus.role == "dev" for corpus in recipe.corpora.values())
    for phase in recipe.phases:
        if phase.patience and not has_dev_corpus and not any(recipe.corpora[name].holdout.dev for name in phase.mix):
            raise InputError(
                f"phases.{phase.name}.patience: stopping early needs dev rows; add `holdout: {{dev: 300}}`"
            )


def _size(corpus: Corpus) -> int:
    paths = {Path(Location.parse(location).container) for location in corpus.locations}
    return sum(path.stat().st_size for path in paths if path.is_file())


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


def _read_start(name: str, corpus: Corpus, fetcher: Fetcher) -> None:
    """Of a remote file that would have to be downloaded whole, only that it is there."""
    remote = [Location.parse(location) for location in corpus.locations if not is_local(location)]
    bulky = [each for each in remote if each.archive_kind or format_suffix(each.name) in _READ_FROM_THE_END]
    limit = min(corpus.limit or _LOCAL_PAIRS_CHECKED, _REMOTE_PAIRS_CHECKED if remote else _LOCAL_PAIRS_CHECKED)
    try:
        for each in bulky:
            with File(Location(each.container), corpus.encoding, fetcher, only_start=True).open():
                pass
        for _ in () if bulky else PairReader(corpus.model_copy(update={"limit": limit}), fetcher).batches():
            pass
    except InputError as error:
        raise InputError(f"corpora.{name}: {error}") from None
