"""Working on a home's runs in the test's own process, and on copies of a home."""

import subprocess
from pathlib import Path

import pytest
import yaml

from lrmt import api
from lrmt.api import queueing
from lrmt.jobs.core.reporting import Reporter
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.steps.contract import StepSpec, run_step


def queue_only(recipe, folder, name="toy"):
    """Submits a recipe, and starts no worker for it."""
    (path := folder / f"{name}.yaml").write_text(yaml.safe_dump(recipe))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(queueing, "start_worker_if_needed", lambda *_: False)
        return api.submit(path)["run"]


def spec_of(run):
    shown = api.show(run)
    folder, recipe = Path(shown["folder"]), Recipe.model_validate(shown["recipe"])
    return StepSpec(recipe, folder, folder.parents[1] / "cache", recipe.phases[-1].name)


def prepare(run):
    run_step("prepare", spec_of(run), Reporter())
    return rows_of(run)


def rows_of(run):
    """By train, dev and test, from all its corpora."""
    rows = {"train": set(), "dev": set(), "test": set()}
    for corpus in spec_of(run).corpora(Reporter()).values():
        for kind, part in corpus.parts.items():
            rows[kind].update(part.read())
    return rows


def copy_home(original, copy):
    subprocess.run(["cp", "-a", original, copy], check=True)
    return copy


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def stored_paths(run):
    shown, scores = api.show(run), api.results([run])
    paths = [shown["folder"], *shown["artifacts"], *(each["path"] for each in shown["checkpoints"])]
    paths += [each["hypotheses"] for each in scores] + [each["details"]["checkpoint"] for each in scores]
    paths += [corpus["dropped_file"] for corpus in shown["data_report"]["corpora"].values()]
    return [Path(path) for path in paths if path]
