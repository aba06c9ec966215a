"""Making sure that a base model's folder still holds the model that a run began with."""

from contextlib import suppress
from pathlib import Path

from lrmt.jobs.core import files
from lrmt.jobs.core.checksums import CHECKSUMS_FILE
from lrmt.jobs.core.errors import LrmtError
from lrmt.jobs.data.run_data import INPUTS_FILE, SUBMITTED_BASE_FILE
from lrmt.jobs.models.base_model import BaseModel, find_base_model, merged_folder
from lrmt.jobs.recipes.models import Model


def revision_of(base: BaseModel, cache: Path) -> str:
    """Returns `base.revision()`. Hashing weights takes seconds, so the result is cached until a file is touched."""
    if base.commit:
        return base.commit
    statuses = {path.name: path.stat() for path in base.description_files + base.weight_files}
    identity = {
        name: (each.st_dev, each.st_ino, each.st_size, each.st_mtime_ns, each.st_ctime_ns)
        for name, each in statuses.items()
    }
    known = cache / "revisions" / f"{files.value_hash(identity)[:32]}.json"
    with suppress(OSError, ValueError):
        return str(files.read_json(known))
    revision = base.revision()
    with suppress(OSError):
        files.write_json(known, revision)
    return revision


def checksum_of(checkpoint: Path) -> str | None:
    """Returns one hash for a whole checkpoint, made from the list that its files are checked against before use."""
    path = checkpoint / CHECKSUMS_FILE
    return files.value_hash(files.read_json(path))[:32] if path.exists() else None


def record_submitted_base(model: Model, run_folder: Path, cache: Path) -> None:
    """Records the hash of a base model in a local folder. A hub model's commit is pinned in the recipe instead."""
    if model.is_local_folder:
        revision = revision_of(find_base_model(model, with_weights=False), cache)
        files.write_json(run_folder / SUBMITTED_BASE_FILE, {"revision": revision})


def require_unchanged(base: BaseModel, run_folder: Path, cache: Path) -> None:
    """Raises LrmtError if the base model's files differ from what `submit` or `prepare` recorded."""
    for record in (run_folder / SUBMITTED_BASE_FILE, run_folder / INPUTS_FILE):
        if record.exists() and revision_of(base, cache) != files.read_json(record)["revision"]:
            raise _changed(base.folder, run_folder.name)


def require_ancestors_unchanged(model: Model, cache: Path) -> None:
    """Raises LrmtError if a checkpoint or base model that this model is about to be merged from has changed."""
    for ancestor in model.ancestors:
        checkpoint = Path(ancestor.checkpoint)
        if ancestor.checksum and checkpoint.exists() and checksum_of(checkpoint) != ancestor.checksum:
            raise _changed(checkpoint, "the run that builds on them")
        # A whole model needs nothing from the runs before it.
        if ancestor.model.scratch or merged_folder(ancestor).exists():
            return
        if ancestor.model.is_local_folder:
            require_unchanged(find_base_model(ancestor.model, with_weights=False), ancestor.folder, cache)


def _changed(folder: Path, run: str) -> LrmtError:
    return LrmtError(
        f"the files in {folder} have changed since {run} began. Put them back as they were, or submit the recipe again."
    )
