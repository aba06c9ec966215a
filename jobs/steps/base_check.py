"""Making sure that a base model's folder still holds the model that a run began with."""

from contextlib import suppress
from pathlib import Path

from lrmt.jobs import files
from lrmt.jobs.corpus.run_data import read_inputs
from lrmt.jobs.errors import LrmtError
from lrmt.jobs.recipes.models import Model
from lrmt.jobs.translation.base_model import BaseModel, find_base_model, merged_folder


def revision_of(base: BaseModel, cache: Path) -> str:
    """`base.revision()`. Hashing weights takes seconds, so the result is kept for as long as no file is touched."""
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


def require_unchanged(base: BaseModel, run_folder: Path, cache: Path) -> None:
    if revision_of(base, cache) != read_inputs(run_folder)["revision"]:
        raise LrmtError(
            f"the files in {base.folder} have changed since {run_folder.name} began. "
            "Put them back as they were, or submit the recipe again."
        )


def require_ancestors_base_unchanged(model: Model, cache: Path) -> None:
    """An ancestor's adapter is about to be merged into its base model, unless a merged copy is there already."""
    for ancestor in model.ancestors:
        if ancestor.model.scratch or merged_folder(ancestor).exists():
            return
        if Path(ancestor.model.base or "").is_absolute():
            require_unchanged(find_base_model(ancestor.model, with_weights=False), ancestor.folder, cache)
