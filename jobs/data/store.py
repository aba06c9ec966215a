"""From a recipe to its prepared corpora: in a run's own folder, or in the cache for a report or a forecast."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from lrmt.jobs.core import files
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.core.locations import is_local
from lrmt.jobs.data.earlier_splits import split_folders
from lrmt.jobs.data.lineage import Lineage, lineage_of_base
from lrmt.jobs.data.prepared import INDEX_FILE, PreparedCorpus
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.data.run_data import (
    DATA_FOLDER,
    SUBMITTED_FOLDER,
    DamagedDataError,
    open_checked,
    read_inputs,
    runs_folder,
)
from lrmt.jobs.data.snapshots import Snapshot, take_snapshot
from lrmt.jobs.data.splitter import Splitter
from lrmt.jobs.data.splitting import SplitContext, picking_order
from lrmt.jobs.languages.orthography import rules_for_recipe
from lrmt.jobs.recipes.schema import Recipe


def prepare_corpora(recipe: Recipe, fetcher: Fetcher) -> Path:
    """Splits the corpora as a run submitted now would have them. Returns a folder in the cache, for `open_prepared`."""
    with files.scratch_folder(fetcher.cache / "splits") as scratch:
        _write_split(recipe, fetcher, draft := scratch / "split", _context(recipe, fetcher))
        folder = fetcher.cache / "splits" / files.quick_hash(draft / INDEX_FILE)
        if folder.exists() and not _has_files_of(draft, folder):
            files.discard(folder)
        files.publish(draft, folder, flush=False)
    os.utime(folder)  # so that `prune` leaves it
    return folder


def keep_local_corpora(recipe: Recipe, fetcher: Fetcher, run_folder: Path) -> Path | None:
    """Reads and splits a new run's local corpora, so that it never needs their files again.

    Returns the folder of that split, if there are any. Where some corpora are remote, the split only fixes which local
    rows are held out, and `complete_run_data` makes the final one.
    """
    if not (local := local_part(recipe)).corpora:
        return None
    is_whole = len(local.corpora) == len(recipe.corpora)
    with files.atomically(folder := run_folder / (DATA_FOLDER if is_whole else SUBMITTED_FOLDER)) as draft:
        _write_split(local, fetcher, draft, _context(recipe, fetcher), readings=None if is_whole else draft)
    return folder


def complete_run_data(recipe: Recipe, fetcher: Fetcher, run_folder: Path) -> dict[str, PreparedCorpus]:
    """Gives a run its split, reading only the corpora that `submit` did not."""
    folder, submitted = run_folder / DATA_FOLDER, run_folder / SUBMITTED_FOLDER
    if not folder.exists():
        with files.atomically(folder) as draft:
            _write_split(recipe, fetcher, draft, _context(recipe, fetcher), submitted if submitted.exists() else None)
    corpora = open_checked(folder)
    if submitted.exists():
        files.discard(submitted)
    return corpora


def open_run_data(recipe: Recipe, fetcher: Fetcher, run_folder: Path) -> dict[str, PreparedCorpus]:
    """A run's split, checked against its recorded hashes. A lost one is made again, if the corpora still give it."""
    folder, inputs = run_folder / DATA_FOLDER, read_inputs(run_folder)
    recorded = inputs["data"]
    try:
        return open_checked(folder, recorded)
    except DamagedDataError as error:
        damage = str(error)
    for context in _possible_contexts(recipe, fetcher):
        with suppress(DamagedDataError, InputError), files.scratch_folder(run_folder) as scratch:
            _write_split(_with_cutoffs(recipe, inputs["cutoffs"]), fetcher, scratch / "split", context)
            open_checked(scratch / "split", recorded)
            with suppress(FileNotFoundError):
                files.discard(folder)
            files.publish(scratch / "split", folder)
            return open_checked(folder, recorded)
    raise DamagedDataError(
        f"{damage}, and the corpora no longer give the same rows. Put {folder} or the corpora back as they were, "
        "or submit the recipe again."
    )


def local_part(recipe: Recipe) -> Recipe:
    """The recipe with only those of its corpora that are files of this machine."""
    local = {name: corpus for name, corpus in recipe.corpora.items() if all(map(is_local, corpus.locations))}
    return recipe.model_copy(update={"corpora": local})


def _context(recipe: Recipe, fetcher: Fetcher) -> SplitContext:
    runs = runs_folder(fetcher.cache)
    return SplitContext(split_folders(runs), lineage_of_base(recipe.model, runs))


def _possible_contexts(recipe: Recipe, fetcher: Fetcher) -> Iterator[SplitContext]:
    """A lost split was made by today's rules, or by those from before version 0.4."""
    with suppress(DamagedDataError):  # An ancestor's rows may be lost as well.
        yield _context(recipe, fetcher)._replace(earlier=[])
    yield SplitContext([], Lineage(), whole_cells_only=True)


def _with_cutoffs(recipe: Recipe, cutoffs: Mapping[str, Sequence[int]]) -> Recipe:
    corpora = dict(recipe.corpora)
    for name, recorded in cutoffs.items():
        holdout = corpora[name].holdout.model_copy(update={"cutoffs": tuple(recorded)})
        corpora[name] = corpora[name].model_copy(update={"holdout": holdout})
    return recipe.model_copy(update={"corpora": corpora})


def _write_split(
    recipe: Recipe, fetcher: Fetcher, folder: Path, context: SplitContext, readings: Path | None = None
) -> None:
    """With `readings`, each local corpus is taken from that folder if it is there, and is kept there if not."""
    folder.mkdir()
    if recipe.task == "speech":
        from lrmt.jobs.data.audio.preparation import write_clips

        write_clips(recipe, fetcher, folder, context, readings)
        return
    snapshots, rules = {}, rules_for_recipe(recipe)
    for name in picking_order(recipe):
        kept = readings / name if readings and name in local_part(recipe).corpora else None
        if kept and kept.exists():
            snapshots[name] = Snapshot(kept)
            if not snapshots[name].is_intact():
                raise DamagedDataError(f"the rows that `submit` kept in {kept} are damaged; submit the recipe again")
            continue
        try:
            snapshots[name] = take_snapshot(name, recipe.corpora[name], rules, fetcher)
        except InputError as error:
            raise InputError(f"corpora.{name}: {error}") from None
        if kept:
            shutil.copytree(snapshots[name].folder, kept, copy_function=files.link_or_copy)
    Splitter(recipe, snapshots, context, fetcher, folder).write()


def _has_files_of(draft: Path, folder: Path) -> bool:
    """Whether a folder in the cache is whole, and not the remains of one that was partly deleted or written."""

    def sizes(of: Path) -> dict[str, int]:
        return {path.name: path.stat().st_size for path in of.iterdir()}

    return sizes(draft) == sizes(folder)
