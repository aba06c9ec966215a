"""Writing a run to one file, with everything that another computer needs to use, score and continue it.

A pack is an uncompressed zip. `pack.json` holds the database's rows, and the other members lie as they do in a home.
"""

import logging
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sqlalchemy.orm import Session

from lrmt.api.context import find_run, transaction
from lrmt.api.inputs import reporting_fetcher
from lrmt.db import queries
from lrmt.db.home_paths import HomePaths, with_strings_replaced
from lrmt.db.models import ACTIVE, UNFINISHED, Evaluation, Run, State
from lrmt.db.transfer import dump_run
from lrmt.jobs.core import files
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.steps.registry import GENERATE
from lrmt.scheduler.settings import Settings

PACK_FORMAT = 1
RECORDS_FILE = "pack.json"
# Drafts, damaged checkpoints, and merged models, which can be made again.
_LEFT_BEHIND = re.compile(r"(^|/)\.|^phases/[^/]+/(merged|damaged)-")

logger = logging.getLogger(__name__)


def pack(run: str, output: str | Path) -> dict[str, Any]:
    """Pack a run that has ended or is paused, with its evaluations, the runs it builds on and a local base model."""
    settings, path = Settings.from_environment(), Path(output).absolute()
    if path.exists():
        raise InputError(f"{path} already exists; name a new file with --output")
    with transaction() as session:
        run = find_run(session, run).id
        records = _records(session, run)
    try:
        _check_data(records, settings)
        base, members = _base_model(records[0], settings)
        for record in records:
            members |= {f"runs/{record['id']}/{name}": file for name, file in _run_files(Path(record["folder"]))}
        moved = with_strings_replaced(records, lambda text: base.get(text, text))
        index = HomePaths(settings.home).dumps({"format": PACK_FORMAT, "run": run, "runs": moved})
        with files.atomically(path) as draft:
            with zipfile.ZipFile(draft, "w", strict_timestamps=False) as archive:
                archive.writestr(RECORDS_FILE, index)
                for name, file in members.items():
                    archive.write(file, name)
            with transaction() as session:
                if _records(session, run) != records:
                    raise InputError(f"{run} changed while it was being packed; try again")
    except OSError as error:
        raise InputError(f"cannot pack {run} into {path}: {error}") from None
    return {"run": run, "path": str(path), "runs": [each["id"] for each in records], "bytes": path.stat().st_size}


def _records(session: Session, run_id: str) -> list[dict[str, Any]]:
    """Returns the records to pack: those of its ancestors and teachers, the oldest first, its own, its evaluations'."""
    line = [find_run(session, run_id)]
    if evaluation := line[0].evaluation:
        raise InputError(f"{run_id} is an evaluation of {evaluation.subject_id}; name that run")
    while earlier := line[0].recipe["model"].get("parent") or line[0].recipe["model"].get("translator"):
        line.insert(0, find_run(session, earlier["run"]))
    for run in line:
        if run.state in ACTIVE or any(step.state == State.RUNNING for step in run.steps):
            raise InputError(f"{run.id} is still at work; stop it first with `lrmt-jobs pause {run.id}`")
    needs_translating = any(step.kind == GENERATE.name and step.state != State.SUCCEEDED for step in line[-1].steps)
    for corpus in line[-1].recipe["corpora"].values():
        translator = corpus.get("translator")
        if needs_translating and translator and all(run.id != translator["run"] for run in line):
            raise InputError(f"{run_id} still needs {translator['run']} to translate its text; pack it after that step")
    ended = queries.evaluations(session, Evaluation.subject_id == run_id, Run.state.not_in(UNFINISHED))
    return [dump_run(session, run) for run in (*line, *(each.run for each in ended))]


def _check_data(records: list[dict[str, Any]], settings: Settings) -> None:
    """Checks the runs' data before packing, and rebuilds damaged rows while the corpora are still at hand."""
    from lrmt.jobs.core.reporting import Reporter
    from lrmt.jobs.data.run_data import DATA_FOLDER, SUBMITTED_FOLDER, DamagedDataError  # slow to import
    from lrmt.jobs.data.store import keep_local_corpora
    from lrmt.jobs.recipes.validation import parse_recipe
    from lrmt.jobs.steps.contract import StepSpec

    for record in (each for each in records if not each["evaluation"]):
        spec = StepSpec(parse_recipe(record["recipe"]), Path(record["folder"]), settings.cache)
        if record["steps"][0]["state"] == State.SUCCEEDED:
            try:
                spec.corpora(Reporter())
            except DamagedDataError:
                logger.warning(
                    "%s has lost its rows, so its model can be used, but not scored or trained on.", record["id"]
                )
        elif not any((spec.folder / name).exists() for name in (DATA_FOLDER, SUBMITTED_FOLDER)):
            # It was queued before version 0.4.
            keep_local_corpora(spec.recipe, reporting_fetcher(), spec.folder, spec.task.data.write_split)


def _base_model(first: dict[str, Any], settings: Settings) -> tuple[dict[str, str], dict[str, Path]]:
    """Returns a local base model's path mapped to its place in a home, and its files by their names in the pack."""
    from lrmt.jobs.data.lineage import LINEAGE_FILE  # slow to import
    from lrmt.jobs.models.base_model import find_base_model
    from lrmt.jobs.recipes.validation import parse_recipe
    from lrmt.jobs.steps.base_check import require_unchanged, revision_of

    model = parse_recipe(first["recipe"]).model
    if not model.base or not model.is_local_folder:
        return {}, {}
    base = find_base_model(model, with_weights=True)
    require_unchanged(base, Path(first["folder"]), settings.cache)
    place = settings.unpacked_bases / revision_of(base, settings.cache)[-32:] / base.folder.name
    others = [path for pattern in ("*.txt", "README.md", LINEAGE_FILE) for path in base.folder.glob(pattern)]
    needed = base.description_files + base.weight_files + others
    return {model.base: str(place)}, {str(place.relative_to(settings.home) / path.name): path for path in needed}


def _run_files(folder: Path) -> Iterator[tuple[str, Path]]:
    for path in sorted(folder.rglob("*")):
        name = str(path.relative_to(folder))
        if path.is_file() and not _LEFT_BEHIND.search(name):
            yield name, path
