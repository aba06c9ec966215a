"""From a recipe, or a request for scores, to a run and its steps."""

import re
import secrets
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lrmt.db.models import Evaluation, Run, Step
from lrmt.jobs.core.errors import InputError
from lrmt.jobs.steps.registry import EVALUATE, SCORING_KINDS, PlannedStep, plan_steps, step_kind

if TYPE_CHECKING:
    from lrmt.jobs.recipes.schema import Recipe

HIGHEST_PRIORITY = 1000
_LONGEST_NAME = 40


def check_priority(priority: int) -> None:
    """Raises InputError unless a user may give a run this priority."""
    if abs(priority) > HIGHEST_PRIORITY:
        raise InputError(f"a priority goes from -{HIGHEST_PRIORITY} to {HIGHEST_PRIORITY}")


def check_name(name: str) -> str:
    """Returns a run's name in the form in which it is stored, or raises InputError if commands could not take it."""
    name = unicodedata.normalize("NFC", name.strip())
    if not 0 < len(name) <= _LONGEST_NAME or not name.isprintable() or name.startswith("-") or set(name) & set(":/"):
        raise InputError(f"a run's name has up to {_LONGEST_NAME} characters, has no : or /, and does not start with -")
    return name


def new_id(name: str) -> str:
    """Ids are random and not serial, since two databases may share one home and must not share a run's folder."""
    label = re.sub(r"[^a-z0-9]+", "-", name.lower())[:40].strip("-") or "run"
    return f"{label}-{secrets.token_hex(3)}"


def plan_run(name: str, recipe: "Recipe", home: Path, priority: int, is_scored: bool = True) -> Run:
    """Returns a new run of the recipe with its steps, not yet stored. Its id starts with `name`."""
    steps = [step for step in plan_steps(recipe) if is_scored or step_kind(step.kind) not in SCORING_KINDS]
    return _new_run(name, steps, home / "runs", name=name, recipe=recipe.as_json(), priority=priority)


def plan_evaluation(subject: Run, request: dict[str, Any], schedule: str | None = None) -> Run:
    """Returns a new run of one step, which scores `subject` and goes ahead of all training."""
    # If the id began with the subject's name, that name alone would no longer identify the subject in commands.
    return _new_run(
        "evaluation",
        [PlannedStep(EVALUATE.name, None)],
        Path(subject.folder).parent,
        name=subject.name,
        recipe=subject.recipe,
        priority=HIGHEST_PRIORITY + 1,
        evaluation=Evaluation(subject_id=subject.id, schedule=schedule, request=request),
    )


def _new_run(label: str, planned: Sequence[PlannedStep], parent: Path, **columns: Any) -> Run:
    run_id = new_id(label)
    steps = [Step(position=position, kind=kind, phase=phase) for position, (kind, phase) in enumerate(planned)]
    return Run(id=run_id, folder=str(parent / run_id), steps=steps, **columns)
