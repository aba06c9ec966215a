"""Sharing the work of `prepare` among the runs of a sweep that differ only in how they train."""

import shutil
from pathlib import Path

from lrmt.jobs.core import files
from lrmt.jobs.data.run_data import DATA_FOLDER, INPUTS_FILE, TEXT_FOLDER, DamagedDataError, open_checked, read_inputs
from lrmt.jobs.data.splitting import seeded_holdout
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.steps.contract import StepSpec
from lrmt.jobs.tasks.protocol import TokenizerFit

_RECORD_FILE = "preparation.json"
_ONLY_FOR_TRAINING = {
    "description": True,
    "seed": True,
    "phases": True,
    "training": True,
    "memory": True,
    "decoding": True,
    "probes": True,
    "model": {"adapter", "quantization"},
    "corpora": {"__all__": {"holdout"}},
}


def preparation_key(recipe: Recipe) -> str:
    """Returns a hash that is equal for recipes for which `prepare` would write the same files."""
    holdouts = [seeded_holdout(recipe, name).model_dump() for name in recipe.corpora]
    phases = [(list(phase.mix), recipe.directions(phase)) for phase in recipe.phases]
    return files.value_hash(recipe.model_dump(mode="json", exclude=_ONLY_FOR_TRAINING), holdouts, phases)[:32]  # type: ignore[arg-type]


def offer_preparation(spec: StepSpec, fit: TokenizerFit) -> None:
    """Records what the other runs of the sweep need in order to share this run's files."""
    if spec.siblings:
        files.write_json(spec.folder / _RECORD_FILE, {"key": preparation_key(spec.recipe), "fit": fit._asdict()})


def reuse_preparation(spec: StepSpec) -> TokenizerFit | None:
    """Links the split and the text folder of a run that was prepared alike, and returns how its tokenizer fitted.

    Returns None if there is no such run. A remote corpus is thus read once, and every run gets the same rows of it.
    """
    key = preparation_key(spec.recipe)
    for sibling in spec.siblings:
        try:
            record = files.read_json(sibling / _RECORD_FILE)
            if record["key"] != key or not (sibling / INPUTS_FILE).exists():
                continue
            open_checked(sibling / DATA_FOLDER, read_inputs(sibling)["data"])
            if not (spec.folder / DATA_FOLDER).exists():
                _link(sibling / DATA_FOLDER, spec.folder / DATA_FOLDER)
            _link(sibling / TEXT_FOLDER, spec.text_folder)
            return TokenizerFit(**record["fit"])
        except (FileNotFoundError, shutil.Error, DamagedDataError):  # It is not prepared yet, or has been deleted.
            continue
    return None


def _link(original: Path, copy: Path) -> None:
    with files.atomically(copy) as draft:
        shutil.copytree(original, draft, copy_function=files.link_or_copy)
