"""Turns a recipe into prepared corpora, in a run's own folder or, for a report or a forecast, in the cache.

This module decides where a split is kept and when it is made again. How rows are read and split depends on the task,
so each function takes the task's `SplitWriter`.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from lrmt.jobs.core import files
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.data.earlier_splits import split_folders
from lrmt.jobs.data.lineage import Lineage, inherited_lineage
from lrmt.jobs.data.prepared import INDEX_FILE, PreparedCorpus
from lrmt.jobs.data.readers.reading import is_local_corpus
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.data.run_data import (
    DATA_FOLDER,
    SUBMITTED_FOLDER,
    DamagedDataError,
    open_checked,
    read_inputs,
    runs_folder,
)
from lrmt.jobs.data.splitting import SplitContext, SplitWriter
from lrmt.jobs.recipes.schema import Recipe


def prepare_corpora(
    recipe: Recipe, fetcher: Fetcher, write_split: SplitWriter, inherited: Lineage | None = None
) -> Path:
    """Splits the corpora as a run submitted now would have them, and returns a cache folder for `open_prepared`.

    A caller that has already loaded the base model's lineage passes it as `inherited`.
    """
    with files.scratch_folder(fetcher.cache / "splits") as scratch:
        draft = scratch / "split"
        draft.mkdir()
        write_split(recipe, fetcher, draft, _split_context(recipe, fetcher, inherited), None)
        folder = fetcher.cache / "splits" / files.quick_hash(draft / INDEX_FILE)
        if folder.exists() and _file_sizes(folder) != _file_sizes(draft):
            files.discard(folder)  # It is the remains of a folder that was partly deleted or partly written.
        files.publish(draft, folder, flush=False)
    os.utime(folder)  # `prune` leaves what was used recently.
    return folder


def keep_local_corpora(
    recipe: Recipe,
    fetcher: Fetcher,
    run_folder: Path,
    write_split: SplitWriter,
    inherited: Lineage | None = None,
) -> Path | None:
    """Reads and splits a new run's local corpora, so that the run never needs their files again.

    Returns the folder of that split, or None if no corpus is local. Where some corpora are remote, the split only fixes
    which local rows are held out, and `complete_run_data` makes the final one. A caller that has already loaded the
    base model's lineage passes it as `inherited`.
    """
    local = local_part(recipe)
    if not local.corpora:
        return None
    all_are_local = len(local.corpora) == len(recipe.corpora)
    folder = run_folder / (DATA_FOLDER if all_are_local else SUBMITTED_FOLDER)
    with files.atomically(folder) as draft:
        draft.mkdir()
        submitted = None if all_are_local else draft
        write_split(local, fetcher, draft, _split_context(recipe, fetcher, inherited), submitted)
    return folder


def complete_run_data(
    recipe: Recipe, fetcher: Fetcher, run_folder: Path, write_split: SplitWriter
) -> dict[str, PreparedCorpus]:
    """Gives a run its final split and returns its corpora by name. Reads only the corpora that `submit` did not."""
    folder = run_folder / DATA_FOLDER
    submitted = run_folder / SUBMITTED_FOLDER
    if not folder.exists():
        with files.atomically(folder) as draft:
            draft.mkdir()
            context = _split_context(recipe, fetcher)
            write_split(recipe, fetcher, draft, context, submitted if submitted.exists() else None)
    corpora = open_checked(folder)
    if submitted.exists():
        files.discard(submitted)
    return corpora


def open_run_data(
    recipe: Recipe, fetcher: Fetcher, run_folder: Path, write_split: SplitWriter
) -> dict[str, PreparedCorpus]:
    """Returns a prepared run's corpora by name, after checking them against the hashes that the run recorded.

    A lost or damaged split is made again if the corpora still give the same rows. If not, it raises DamagedDataError.
    """
    folder = run_folder / DATA_FOLDER
    inputs = read_inputs(run_folder)
    recorded = inputs["data"]
    try:
        return open_checked(folder, recorded)
    except DamagedDataError as error:
        damage = str(error)
    for context in _contexts_of_a_lost_split(recipe, fetcher):
        with suppress(DamagedDataError, InputError), files.scratch_folder(run_folder) as scratch:
            draft = scratch / "split"
            draft.mkdir()
            write_split(_with_cutoffs(recipe, inputs["cutoffs"]), fetcher, draft, context, None)
            open_checked(draft, recorded)
            with suppress(FileNotFoundError):
                files.discard(folder)
            files.publish(draft, folder)
            return open_checked(folder, recorded)
    raise DamagedDataError(
        f"{damage}, and the corpora no longer give the same rows. Put {folder} or the corpora back as they were, "
        "or submit the recipe again."
    )


def local_part(recipe: Recipe) -> Recipe:
    """Returns the recipe with only those of its corpora that are files of this machine."""
    local = {name: corpus for name, corpus in recipe.corpora.items() if is_local_corpus(corpus)}
    return recipe.model_copy(update={"corpora": local})


def _split_context(recipe: Recipe, fetcher: Fetcher, inherited: Lineage | None = None) -> SplitContext:
    runs = runs_folder(fetcher.cache)
    if inherited is None:
        inherited = inherited_lineage(recipe, runs)
    return SplitContext(split_folders(runs), inherited)


def _contexts_of_a_lost_split(recipe: Recipe, fetcher: Fetcher) -> Iterator[SplitContext]:
    """Yields the rules that may have made a lost split: today's, then those from before version 0.4."""
    with suppress(DamagedDataError):  # An ancestor's rows may be lost as well.
        yield SplitContext([], inherited_lineage(recipe, runs_folder(fetcher.cache)))
    yield SplitContext([], Lineage(), whole_cells_only=True)


def _with_cutoffs(recipe: Recipe, cutoffs: Mapping[str, Sequence[int]]) -> Recipe:
    """Returns the recipe with each corpus's `holdout.cutoffs` set to those that the run recorded."""
    corpora = dict(recipe.corpora)
    for name, recorded in cutoffs.items():
        holdout = corpora[name].holdout.model_copy(update={"cutoffs": tuple(recorded)})
        corpora[name] = corpora[name].model_copy(update={"holdout": holdout})
    return recipe.model_copy(update={"corpora": corpora})


def _file_sizes(folder: Path) -> dict[str, int]:
    return {path.name: path.stat().st_size for path in folder.iterdir()}
