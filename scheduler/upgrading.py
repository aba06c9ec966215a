"""Bringing the folders of runs from before version 0.4 up to date. Those kept their only split in the cache."""

import logging
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from lrmt.db.connection import Database
from lrmt.db.home_paths import with_strings_replaced
from lrmt.db.models import Run, State
from lrmt.jobs.core import files

_OLD_INPUTS_FILE = "inputs.json"  # A run that has this file has not been upgraded.
_CUTOFFS_IN_A_WARNING = re.compile(r"set holdout\.cutoffs to \[(\d+), (\d+)\]")
logger = logging.getLogger(__name__)


def upgrade_run_folders(database: Database, home: Path) -> None:
    """Upgrades each old run's folder. This can be interrupted and repeated.

    It is no part of a migration, since several databases may share a home.
    """
    for path in runs_to_upgrade(home):
        try:
            _upgrade(database, path)
        except (OSError, ValueError) as error:
            if path.exists():  # If not, another process has just upgraded it.
                logger.warning("Cannot upgrade %s yet: %s", path.parent, error)


def runs_to_upgrade(home: Path) -> list[Path]:
    """Returns the old file of inputs of each run that has not been upgraded."""
    return list(home.glob(f"runs/[!.]*/{_OLD_INPUTS_FILE}"))


def _upgrade(database: Database, inputs_file: Path) -> None:
    """Gives a run its split, and records its hashes. A run that only another database lists has to wait."""
    from lrmt.jobs.data.run_data import DATA_FOLDER, INPUTS_FILE  # This is slow to import.

    inputs = files.read_json(inputs_file)
    folder = inputs_file.parent
    home = inputs_file.parents[2]
    old_home = Path(inputs["corpora"]).parents[2]
    split = home / Path(inputs["corpora"]).relative_to(old_home)

    def moved(text: str) -> str:
        return text.replace(f"{split}/", f"{folder / DATA_FOLDER}/", 1)

    with database.transaction() as session:
        if not (run := session.get(Run, folder.name)):
            return
        if (prepare := run.steps[0]).state != State.SUCCEEDED:
            inputs_file.unlink()  # `prepare` starts again.
            return
        prepare.facts = with_strings_replaced(prepare.facts, moved)
    _adopt_split(split, folder / DATA_FOLDER)
    model = Path(inputs["model"])
    if model.is_relative_to(old_home):
        model = Path(os.path.relpath(model, old_home / "runs" / folder.name))
    recorded = {"model": str(model), "commit": inputs["commit"], "revision": inputs["revision"]}
    recorded |= {"data": _recorded_hashes(run.recipe, prepare.facts["corpora"]), "cutoffs": _cutoffs(prepare.facts)}
    files.write_json(folder / INPUTS_FILE, recorded)
    inputs_file.unlink()


def _cutoffs(facts: dict[str, Any]) -> dict[str, list[int]]:
    """A split that followed an earlier run's gave its cut-offs in a warning. Any other follows from its recipe."""
    return {
        name: [int(found[1]), int(found[2])]
        for name, report in facts.get("data_report", {}).get("corpora", {}).items()
        if (found := _CUTOFFS_IN_A_WARNING.search(" ".join(report["warnings"])))
    }


def _recorded_hashes(recipe: dict[str, Any], corpora: dict[str, Any]) -> dict[str, dict[str, str]]:
    """Returns the split's hashes as the database has them, since the cache may hold another split by that name."""
    from lrmt.jobs.data.validation import unused_corpora
    from lrmt.jobs.recipes.validation import parse_recipe

    hashes = {
        name: {kind: corpus[kind]["sha256"] for kind in ("train", "dev", "test") if kind in corpus}
        for name, corpus in corpora.items()
    }
    for name in unused_corpora(parse_recipe(recipe)):
        hashes[name].pop("train", None)  # Nothing reads it, and a split that is made again has none.
    return hashes


def _adopt_split(split: Path, data: Path) -> None:
    """Links the split into the run's folder. What the cache has lost is made again when a step needs it."""
    from lrmt.jobs.data.prepared import PACKS_FILE

    if not split.is_dir() or data.exists():
        return
    with files.atomically(data) as draft:
        draft.mkdir()
        for path in split.iterdir():
            files.link_or_copy(path, draft / path.name)
        for pack in files.read_json(split / PACKS_FILE) if (split / PACKS_FILE).exists() else ():
            with suppress(FileNotFoundError):
                files.link_or_copy(split.parents[1] / "audio" / pack / "samples.pcm", draft / f"{pack}.pcm")
