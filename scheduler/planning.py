"""From a recipe to a run and its steps."""

import re
import secrets
from pathlib import Path
from typing import TYPE_CHECKING

from lrmt.db.models import Run, Step

if TYPE_CHECKING:
    from lrmt.jobs.recipes.schema import Recipe

STEP_KINDS = ("prepare", "train_phase", "evaluate", "plot")


def plan_run(name: str, recipe: "Recipe", home: Path, priority: int) -> Run:
    # Random, not serial: two databases may share one home, and must not share a run's folder.
    label = re.sub(r"[^a-z0-9]+", "-", name.lower())[:40].strip("-") or "run"
    run_id = f"{label}-{secrets.token_hex(3)}"
    phases = [phase.name for phase in recipe.phases]
    work = [(kind, phase) for kind in STEP_KINDS for phase in (phases if kind == "train_phase" else [None])]
    steps = [Step(position=position, kind=kind, phase=phase) for position, (kind, phase) in enumerate(work)]
    folder = str(home / "runs" / run_id)
    return Run(id=run_id, name=name, recipe=recipe.as_json(), folder=folder, priority=priority, steps=steps)


def log_path(run: Run) -> Path:
    return Path(run.folder) / "run.log"
