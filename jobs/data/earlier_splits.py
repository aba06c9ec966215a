"""The splits that a home's runs were given, so that rows keep their sides when a corpus grows."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from lrmt.jobs.core import files
from lrmt.jobs.data.prepared import INDEX_FILE
from lrmt.jobs.data.run_data import DATA_FOLDER, SUBMITTED_FOLDER
from lrmt.jobs.data.splitting import Cutoffs, Split
from lrmt.jobs.recipes.corpora import Holdout

# A run may be deleted while it is read, and a damaged one must not keep others from being submitted.
_UNREADABLE = (FileNotFoundError, BadZipFile, EOFError, ValueError, KeyError, TypeError)


def split_folders(runs: Path) -> list[Path]:
    """Returns the folders that hold the splits of a home's runs. Drafts, whose names start with a dot, are left out."""
    return [*runs.glob(f"[!.]*/{DATA_FOLDER}"), *runs.glob(f"[!.]*/{SUBMITTED_FOLDER}")]


def record_split(folder: Path, corpus: str, holdout: Holdout, split: Split) -> None:
    """Saves a corpus's cut-offs and held-out keys in a split's folder, for `earlier_splits` to find."""
    path = folder / f"{corpus}.{_settings_hash(holdout)}.npz"
    np.savez(path, cutoffs=np.array(split.cutoffs, np.uint64), keys=split.held_out)


def recorded_cutoffs(folder: Path) -> dict[str, list[int]]:
    """Returns a split's cut-offs by corpus. With them as `holdout.cutoffs`, any home can make the split again."""
    cutoffs = {}
    for path in folder.glob("*.npz"):
        with np.load(path) as saved:
            cutoffs[_corpus_name(path)] = saved["cutoffs"].tolist()
    return cutoffs


def earlier_splits(folders: Sequence[Path], holdout: Holdout, content: str) -> Iterator[Split]:
    """Yields the splits in `folders` that were drawn with the same `holdout`, the one to follow first.

    Those of a corpus whose hash is `content` come first, then those of larger corpora, and then older ones. Names and
    paths play no part, since people save a grown file under a new name. Going by size keeps a trial on part of a corpus
    from deciding how the whole is split.
    """
    pattern = f"*.{_settings_hash(holdout)}.npz"
    ranked = []
    for path in (path for folder in folders for path in folder.glob(pattern)):
        with suppress(*_UNREADABLE):
            corpus = files.read_json(path.with_name(INDEX_FILE))[_corpus_name(path)]
            has_other_content = corpus["sha256"] != content
            ranked.append((has_other_content, -corpus["report"]["rows"], path.stat().st_mtime_ns, path))
    for *_, path in sorted(ranked):
        with suppress(*_UNREADABLE), np.load(path) as saved:
            yield Split(Cutoffs(*saved["cutoffs"].tolist()), saved["keys"])


def _corpus_name(record: Path) -> str:
    return record.name.partition(".")[0]


def _settings_hash(holdout: Holdout) -> str:
    return files.value_hash(holdout.model_dump(exclude={"cutoffs"}))[:16]
