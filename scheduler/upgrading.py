"""Bringing the folders of runs from before version 0.4 up to date. Those kept their only split in the cache."""

import logging
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from lrmt.db.connection import Database
from lrmt.db.home_paths import with_strings_replaced
from lrmt.db.models import Run, State
from lrmt.jobs import files

_DONE_MARK = "runs-own-their-data"
logger = logging.getLogger(__name__)


def upgrade_run_folders(database: Database, home: Path) -> None:
    """This can be interrupted and repeated. It is no part of a migration, since databases may share a home."""
    if is_upgraded(home):
        return
    is_done = True
    for path in home.glob("runs/[!.]*/inputs.json"):
        try:
            is_done &= _upgrade(database, path)
        except (OSError, ValueError) as error:
            logger.warning("Cannot upgrade %s yet: %s", path.parent, error)
            is_done = False
    if is_done:
        with suppress(OSError):  # It only saves looking again.
            (home / _DONE_MARK).touch()


def is_upgraded(home: Path) -> bool:
    return (home / _DONE_MARK).exists()


def _upgrade(database: Database, inputs_file: Path) -> bool:
    """Gives a run its split, and records its hashes. Returns False for a run that only another database lists."""
    from lrmt.jobs.corpus.run_data import DATA_FOLDER  # slow to import

    if "data" in (inputs := files.read_json(inputs_file)):
        return True
    folder, home = inputs_file.parent, inputs_file.parents[2]
    old_home = Path(inputs["corpora"]).parents[2]
    split = home / Path(inputs["corpora"]).relative_to(old_home)

    def moved(text: str) -> str:
        return text.replace(f"{split}/", f"{folder / DATA_FOLDER}/", 1)

    with database.transaction() as session:
        if not (run := session.get(Run, folder.name)):
            return False
        if (prepare := run.steps[0]).state != State.SUCCEEDED:
            return True  # `prepare` will write the file again.
        prepare.facts = with_strings_replaced(prepare.facts, moved)
    _adopt_split(split, folder / DATA_FOLDER)
    model = Path(inputs["model"])
    if model.is_relative_to(old_home):
        model = Path(os.path.relpath(model, old_home / "runs" / folder.name))
    recorded = {"model": str(model), "commit": inputs["commit"], "revision": inputs["revision"]}
    files.write_json(inputs_file, recorded | {"data": _recorded_hashes(run.recipe, prepare.facts["corpora"])})
    return True


def _recorded_hashes(recipe: dict[str, Any], corpora: dict[str, Any]) -> dict[str, dict[str, str]]:
    """They come from the database, since the cache may by now hold another split under the same name."""
    from lrmt.jobs.corpus.fitness import unused_corpora
    from lrmt.jobs.recipes.schema import Recipe

    hashes = {
        name: {kind: corpus[kind]["sha256"] for kind in ("train", "dev", "test") if kind in corpus}
        for name, corpus in corpora.items()
    }
    for name in unused_corpora(Recipe.model_validate(recipe)):
        hashes[name].pop("train", None)  # Nothing reads it, and a split that is made again has none.
    return hashes


def _adopt_split(split: Path, data: Path) -> None:
    """What the cache has lost is made again from the corpora when a step needs it."""
    from lrmt.jobs.corpus.prepared import PACKS_FILE

    if not split.is_dir() or data.exists():
        return
    with files.atomically(data) as draft:
        draft.mkdir()
        for path in split.iterdir():
            files.link_or_copy(path, draft / path.name)
        for pack in files.read_json(split / PACKS_FILE) if (split / PACKS_FILE).exists() else ():
            with suppress(FileNotFoundError):
                files.link_or_copy(split.parents[1] / "audio" / pack / "samples.pcm", draft / f"{pack}.pcm")
