"""Adding a packed run to this home. A pack may come from anyone, so no name or path in it is taken on trust."""

import os
import re
import shutil
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sqlalchemy.exc import StatementError

from lrmt.api.context import transaction
from lrmt.api.packing import PACK_FORMAT, RECORDS_FILE
from lrmt.db.home_paths import HomePaths
from lrmt.db.models import ACTIVE, Run, State
from lrmt.db.transfer import add_dumped_run
from lrmt.jobs.core import files
from lrmt.jobs.core.checksums import CHECKSUMS_FILE
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.steps.registry import plan_steps
from lrmt.scheduler.settings import Settings

_RUN_ID = re.compile(r"[a-z0-9][a-z0-9-]{0,60}")
_BASE_ID = re.compile(r"[0-9a-f]{32}")
_MOST_RECORD_BYTES = 1 << 30
_MALFORMED = (zipfile.BadZipFile, EOFError, ValueError, LookupError, TypeError, AttributeError, RecursionError)


def unpack(file: str | Path) -> dict[str, Any]:
    """Add a pack's runs to this home. Nothing is started: a run that was paused waits for `resume`."""
    settings = Settings.from_environment()
    try:
        with zipfile.ZipFile(file) as archive:
            return _unpack(archive, settings)
    except (*_MALFORMED, StatementError) as error:
        cause = str(getattr(error, "orig", error)).partition("\n")[0]
        raise InputError(f"{file} is damaged, or was not written by `lrmt-jobs pack`: {cause}") from None
    except OSError as error:
        raise InputError(f"cannot unpack {file}: {error.strerror}") from None


def _unpack(archive: zipfile.ZipFile, settings: Settings) -> dict[str, Any]:
    run, records = _read_records(archive, settings.home)
    with transaction() as session:
        new = [record for record in records.values() if not session.get(Run, record["id"])]
    # Runs that it builds on may be here already, from this pack's sibling or because they were trained here.
    if records[run] not in new:
        raise InputError(f"{run} is already in this home. To replace it, first `lrmt-jobs delete {run}`.")
    _check_ancestors_here(archive, records[run], {record["id"] for record in new}, settings.home)
    folders = [Path("runs", record["id"]) for record in new]
    for folder in folders:
        if (settings.home / folder).exists():
            raise InputError(f"{settings.home / folder} is in the way; move it elsewhere and try again")
    members = _members_by_folder(archive, records)
    bases = [folder for folder in members if folder.parts[0] == "bases" and not (settings.home / folder).exists()]
    wanted = [member for folder in bases + folders for member in members.get(folder, ())]
    if (size := sum(member.file_size for member in wanted)) > shutil.disk_usage(settings.home).free:
        raise InputError(f"{run} needs {size >> 20:,} MiB, and {settings.home} does not have that much free")

    with files.scratch_folder(settings.home / "runs") as scratch:
        for folder in folders:
            (scratch / folder).mkdir(parents=True)
        for member in wanted:
            _extract(archive, member, scratch / member.filename)
        for record in new:
            _check_corpus_names(scratch / "runs" / record["id"], record)
        with transaction() as session:
            for record in new:
                add_dumped_run(session, record)
            for folder in bases + folders:
                (settings.home / folder).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(scratch / folder, settings.home / folder)
    return {"run": run, "state": records[run]["state"], "runs": [record["id"] for record in new]}


def _check_ancestors_here(archive: zipfile.ZipFile, record: Mapping[str, Any], new: set[str], home: Path) -> None:
    """Refuses the pack if this home's copy of an ancestor lacks the checkpoint that the packed run builds on."""
    from lrmt.jobs.recipes.validation import parse_recipe

    for ancestor in parse_recipe(record["recipe"]).model.forerunners:
        here = Path(ancestor.checkpoint, CHECKSUMS_FILE)
        if ancestor.run in new or (name := str(here.relative_to(home))) not in archive.namelist():
            continue
        if not here.exists() or here.read_bytes() != archive.read(name):
            raise InputError(
                f"{record['id']} builds on {ancestor.run}, and this home's copy of that run has other weights. "
                f"To take the pack's copy, first `lrmt-jobs delete {ancestor.run}`."
            )


def _read_records(archive: zipfile.ZipFile, home: Path) -> tuple[str, dict[str, dict[str, Any]]]:
    """Returns the id of the run that was packed, and every run's record by its id."""
    for member in archive.infolist():
        # A member that is stored as it is cannot unpack to more than the pack's own size.
        if member.compress_type != zipfile.ZIP_STORED or member.flag_bits & 1:
            raise ValueError(f"{member.filename} is compressed or encrypted")
    if archive.getinfo(RECORDS_FILE).file_size > _MOST_RECORD_BYTES:
        raise ValueError(f"{RECORDS_FILE} is too large")
    index = HomePaths(home).loads(archive.read(RECORDS_FILE))
    if index["format"] != PACK_FORMAT:
        raise InputError("this pack was written by a newer lrmt-jobs; upgrade this one to open it")
    records: dict[str, dict[str, Any]] = {}
    for record in index["runs"]:
        _check_record(record, records, home)
        records[record["id"]] = record
    return index["run"], records


def _check_record(record: Mapping[str, Any], earlier: Mapping[str, Any], home: Path) -> None:
    """Later commands write to and delete the paths in a record, so each must lie in its own run's folder."""
    from lrmt.jobs.recipes.validation import parse_recipe  # It is slow to import.

    if not _RUN_ID.fullmatch(record["id"]) or Path(record["folder"]) != home / "runs" / record["id"]:
        raise ValueError(f"{record['id']!r} is not the id of a run in this pack")
    recipe, folder = parse_recipe(record["recipe"]), Path(record["folder"])
    if record["state"] in ACTIVE or any(step["state"] in ACTIVE for step in record["steps"]):
        raise ValueError(f"{record['id']} was packed while at work")
    if record["evaluation"] and record["evaluation"]["subject_id"] not in earlier:
        raise ValueError(f"{record['id']} evaluates a run that is not in the pack")
    for step in record["steps"]:
        State(step["state"])
        if (step["kind"], step["phase"]) not in plan_steps(recipe):
            raise ValueError(f"{record['id']} has a step that its recipe does not")
        paths = [each["path"] for each in step["checkpoints"] + step["artifacts"]]
        for path in paths + [score["hypotheses"] for score in step["scores"]]:
            _require_inside(path, folder)
    for ancestor in recipe.model.forerunners:
        its_folder = Path(earlier[ancestor.run]["folder"])
        _require_inside(ancestor.checkpoint, its_folder if ancestor.is_base_model else its_folder / "phases")
    for corpus in recipe.corpora.values():
        if corpus.translator:  # Unless that run is a teacher, it is not packed, since its work is done.
            _require_inside(corpus.translator.checkpoint, home / "runs")


def _require_inside(path: str, folder: Path) -> None:
    if ".." in Path(path).parts or folder not in Path(path).parents:
        raise ValueError(f"the path {path} lies outside its run")


def _members_by_folder(archive: zipfile.ZipFile, records: Mapping[str, Any]) -> dict[Path, list[zipfile.ZipInfo]]:
    """Groups the pack's files by their folder, which is `runs/ID` or `bases/ID/NAME`."""
    members: dict[Path, list[zipfile.ZipInfo]] = {}
    for member in archive.infolist():
        if member.filename == RECORDS_FILE:
            continue
        parts = member.filename.split("/")
        depth = 3 if parts[0] == "bases" else 2
        is_known = len(parts) > depth and (
            (parts[0] == "runs" and parts[1] in records) or (parts[0] == "bases" and _BASE_ID.fullmatch(parts[1]))
        )
        if not is_known or {"", ".", ".."} & set(parts):
            raise ValueError(f"its file {member.filename} belongs to none of its runs")
        members.setdefault(Path(*parts[:depth]), []).append(member)
    return members


def _extract(archive: zipfile.ZipFile, member: zipfile.ZipInfo, path: Path) -> None:
    """Extracts a member as a plain file, so that no link can lead out of the home. zipfile verifies its checksum."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with archive.open(member) as source, path.open("xb") as target:
        shutil.copyfileobj(source, target)
        target.flush()
        os.fsync(target.fileno())


def _check_corpus_names(folder: Path, record: Mapping[str, Any]) -> None:
    """Refuses a corpus that the recipe does not name, since `evaluate` uses such names for folders."""
    from lrmt.jobs.data.prepared import INDEX_FILE  # slow to import

    for index in folder.glob(f"*/{INDEX_FILE}"):
        if files.read_json(index).keys() - record["recipe"]["corpora"].keys():
            raise ValueError(f"{record['id']} holds a corpus that its recipe does not name")
