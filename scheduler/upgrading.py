"""Bringing the folders of runs from before version 0.4 up to date. Those kept their only split in the cache."""

import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from sqlalchemy import select

from lrmt.db.connection import Database
from lrmt.db.models import Run, State, Step
from lrmt.jobs import files

_DONE_MARK = "runs-own-their-data"
logger = logging.getLogger(__name__)


def upgrade_run_folders(database: Database, home: Path) -> None:
    """This can be interrupted and repeated. It is no part of a migration, since databases may share a home."""
    if is_upgraded(home):
        return
    with database.transaction() as session:
        query = select(Run.id, Run.recipe, Step.state, Step.facts).join(Step).where(Step.kind == "prepare")
        listed: dict[str, Any] = {run_id: rest for run_id, *rest in session.execute(query)}
    is_done = True
    for path in home.glob("runs/[!.]*/inputs.json"):
        try:
            if "data" in (inputs := files.read_json(path)):
                continue
            if path.parent.name not in listed:
                is_done = False
                continue
            recipe, state, facts = listed[path.parent.name]
            if state == State.SUCCEEDED:  # If it has not, `prepare` will write the file again.
                files.write_json(path, _upgraded(path.parent, inputs, recipe, facts["corpora"]))
        except (OSError, ValueError) as error:
            logger.warning("Cannot upgrade %s yet: %s", path.parent, error)
            is_done = False
    if is_done:
        with suppress(OSError):  # It only saves looking again.
            (home / _DONE_MARK).touch()


def is_upgraded(home: Path) -> bool:
    return (home / _DONE_MARK).exists()


def _upgraded(folder: Path, inputs: dict[str, Any], recipe: dict[str, Any], corpora: dict[str, Any]) -> dict[str, Any]:
    """Gives the run its split, and returns its new inputs. `corpora` is what `prepare` put in the database."""
    from lrmt.jobs.corpus.fitness import unused_corpora
    from lrmt.jobs.recipes.schema import Recipe

    old_split, home = Path(inputs["corpora"]), folder.parents[1]
    old_home = old_split.parents[2]
    _adopt_split(home / old_split.relative_to(old_home), folder)
    # The cache may by now hold another split under the same name, so the hashes come from the database.
    hashes = {
        name: {kind: corpus[kind]["sha256"] for kind in ("train", "dev", "test") if kind in corpus}
        for name, corpus in corpora.items()
    }
    for name in unused_corpora(Recipe.model_validate(recipe)):
        hashes[name].pop("train", None)
    model = Path(inputs["model"])
    if model.is_relative_to(old_home):
        model = Path(os.path.relpath(model, old_home / "runs" / folder.name))
    return {"model": str(model), "commit": inputs["commit"], "revision": inputs["revision"], "data": hashes}


def _adopt_split(split: Path, run_folder: Path) -> None:
    """What the cache has lost is made again from the corpora when a step needs it."""
    from lrmt.jobs.corpus.prepared import PACKS_FILE
    from lrmt.jobs.corpus.run_data import DATA_FOLDER

    if not split.is_dir() or (run_folder / DATA_FOLDER).exists():
        return
    with files.atomically(run_folder / DATA_FOLDER) as draft:
        draft.mkdir()
        for path in split.iterdir():
            files.link_or_copy(path, draft / path.name)
        for pack in files.read_json(split / PACKS_FILE) if (split / PACKS_FILE).exists() else ():
            with suppress(FileNotFoundError):
                files.link_or_copy(split.parents[1] / "audio" / pack / "samples.pcm", draft / f"{pack}.pcm")
