"""The data in a run's own folder, and the check that it is what the run recorded."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from lrmt.jobs.core import files
from lrmt.jobs.core.errors import LrmtError
from lrmt.jobs.data.prepared import PreparedCorpus, open_prepared

DATA_FOLDER = "data"  # the split
SUBMITTED_FOLDER = "submitted"  # the local corpora as `submit` read them, until the remote ones have been read too
TEXT_FOLDER = "text"  # the orthography, the lineage and any new tokenizer
INPUTS_FILE = "prepared.json"  # what `prepare` recorded; see `read_inputs`
SUBMITTED_BASE_FILE = "base.json"  # the revision that a local base model had at `submit`
PartHashes = dict[str, dict[str, str]]  # by corpus, then by train, dev or test


class DamagedDataError(LrmtError):
    """A run's rows are missing, or are not the ones that it recorded."""


def runs_folder(cache: Path) -> Path:
    """Returns the folder that holds the runs of the home that this cache belongs to."""
    return cache.parent / "runs"


def part_hashes(corpora: Mapping[str, PreparedCorpus]) -> PartHashes:
    """Returns the hash of every part, for a run to record."""
    return {name: {kind: part.sha256 for kind, part in corpus.parts.items()} for name, corpus in corpora.items()}


def open_checked(folder: Path, recorded: PartHashes | None = None) -> dict[str, PreparedCorpus]:
    """Opens a split as `open_prepared` does, and raises DamagedDataError unless each part has its recorded hash.

    Only the parts in `recorded` are returned. By default, the hashes are those in the split's own index.
    """
    try:
        corpora = open_prepared(folder)
        for name, hashes in (recorded or part_hashes(corpora)).items():
            corpora[name] = replace(corpora[name], parts={kind: corpora[name].parts[kind] for kind in hashes})
            for kind, part in corpora[name].parts.items():
                if part.sha256 != hashes[kind] or not part.is_intact():
                    raise DamagedDataError(f"{part.path} no longer holds the rows that the run recorded")
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise DamagedDataError(f"the rows in {folder} are missing or damaged") from None
    return corpora


def read_inputs(run_folder: Path) -> dict[str, Any]:
    """Returns what `prepare` recorded: the base model's folder and revision, and the split's hashes and cut-offs."""
    path = run_folder / INPUTS_FILE
    if not path.exists():
        raise LrmtError(f"{path} is missing. Every worker and command needs the LRMT_HOME and database of this run.")
    return dict(files.read_json(path))
