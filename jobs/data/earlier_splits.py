"""The splits that a home's runs were given, so that rows keep their sides when a corpus grows."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from lrmt.jobs.core import files
from lrmt.jobs.data.prepared import INDEX_FILE
from lrmt.jobs.data.run_data import DATA_FOLDER, SUBMITTED_FOLDER
from lrmt.jobs.data.splitting import Split
from lrmt.jobs.recipes.corpora import Holdout

# A run may be deleted while it is read, and a damaged one must not keep others from being submitted.
_UNREADABLE = (FileNotFoundError, BadZipFile, EOFError, ValueError, KeyError)


def split_folders(runs: Path) -> list[Path]:
    return [*runs.glob(f"[!.]*/{DATA_FOLDER}"), *runs.glob(f"[!.]*/{SUBMITTED_FOLDER}")]


def record_split(folder: Path, corpus: str, holdout: Holdout, split: Split) -> None:
    path = folder / f"{corpus}.{_settings_hash(holdout)}.npz"
    np.savez(path, cutoffs=np.array(split.cutoffs, np.uint64), keys=split.held_out)


def recorded_cutoffs(folder: Path) -> dict[str, list[int]]:
    """By corpus. With them as `holdout.cutoffs`, the split can be made again in any home."""
    cutoffs = {}
    for path in folder.glob("*.npz"):
        with np.load(path) as saved:
            cutoffs[path.name.partition(".")[0]] = saved["cutoffs"].tolist()
    return cutoffs


def earlier_splits(folders: Sequence[Path], holdout: Holdout, content: str) -> Iterator[Split]:
    """Those drawn with the same settings: first of this very content, then of the largest corpus, then the oldest.

    Names and paths play no part, since people save a grown file under a new name. Going by size keeps a trial on part
    of a corpus from deciding how the whole is split.
    """
    ranked = []
    for path in (path for folder in folders for path in folder.glob(f"*.{_settings_hash(holdout)}.npz")):
        with suppress(*_UNREADABLE):
            corpus = files.read_json(path.with_name(INDEX_FILE))[path.name.partition(".")[0]]
            ranked.append((corpus["sha256"] != content, -corpus["report"]["rows"], path.stat().st_mtime_ns, path))
    for *_, path in sorted(ranked):
        with suppress(*_UNREADABLE), np.load(path) as saved:
            yield Split((int(saved["cutoffs"][0]), int(saved["cutoffs"][1])), saved["keys"])


def _settings_hash(holdout: Holdout) -> str:
    return files.value_hash(holdout.model_dump(exclude={"cutoffs"}))[:16]
