"""From a recipe, or a request for scores, to a run and its steps."""

import re
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lrmt.db.models import Evaluation, Run, Step
from lrmt.jobs.core.errors import InputError

if TYPE_CHECKING:
    from lrmt.jobs.recipes.schema import Recipe

STEP_KINDS = ("prepare", "train_phase", "evaluate", "plot")
HIGHEST_PRIORITY = 1000


def check_priority(priority: int) -> None:
    if abs(priority) > HIGHEST_PRIORITY:
        raise InputError(f"a priority goes from -{HIGHEST_PRIORITY} to {HIGHEST_PRIORITY}")


def plan_run(name: str, recipe: "Recipe", home: Path, priority: int) -> Run:
    phases = [phase.name for phase in recipe.phases_to_train]
    work = [(kind, phase) for kind in STEP_KINDS for phase in (phases if kind == "train_phase" else [None])]
    label = re.sub(r"[^a-z0-9]+", "-", name.lower())[:40].strip("-") or "run"
    return _new_run(label, work, home / "runs", name=name, recipe=recipe.as_json(), priority=priority)


def plan_evaluation(subject: Run, request: dict[str, Any], schedule: str | None = None) -> Run:
    """A run of one step, which goes ahead of all training."""
    return _new_run(
        "evaluation",  # not the subject's name, so that a start of its id still fits it alone
        [("evaluate", None)],
        Path(subject.folder).parent,
        name=subject.name,
        recipe=subject.recipe,
        priority=HIGHEST_PRIORITY + 1,
        evaluation=Evaluation(subject_id=subject.id, schedule=schedule, request=request),
    )


def _new_run(label: str, work: Sequence[tuple[str, str | None]], parent: Path, **columns: Any) -> Run:
    # Random, not serial: two databases may share one home, and must not share a run's folder.
    run_id = f"{label}-{secrets.token_hex(3)}"
    steps = [Step(position=position, kind=kind, phase=phase) for position, (kind, phase) in enumerate(work)]
    return Run(id=run_id, folder=str(parent / run_id), steps=steps, **columns)
