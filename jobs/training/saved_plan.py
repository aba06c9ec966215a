"""The memory plan that a phase keeps beside its checkpoints.

The plan decides the precision and how an update is split, and so the exact weights. The memory that is free may differ
when a phase resumes, so the phase follows its saved plan and does not make a new one. What a phase gives up after
running out of memory is not saved, because the shortage may have been a passing one and would then slow it for good.
"""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from lrmt.jobs.core import files
from lrmt.jobs.runtime.device import Device
from lrmt.jobs.runtime.memory_planner import TrainingPlan
from lrmt.jobs.training.checkpoints import Checkpoints

_PLAN_FILE = "memory_plan.json"
_STORED_KEYS = {"micro_batch_tokens": "tokens_per_pass"}  # Every other field is stored under its own name.


def resume_or_make_plan(folder: Path, device: Device, make_plan: Callable[[int | None], TrainingPlan]) -> TrainingPlan:
    """Returns the plan under which the checkpoints in a phase's folder were written, or makes and saves a new one.

    A new plan is made if there are no checkpoints, or if the phase has moved to another device. In that case
    `make_plan` is given the bits of the optimizer's state in the checkpoints, which it must keep, and otherwise None.
    """
    path = folder / _PLAN_FILE
    optimizer_bits = None
    if path.exists() and Checkpoints(folder).steps():
        stored = files.read_json(path)
        if stored.pop("device", device.label) == device.label:  # Early versions did not record the device.
            return _deserialize(stored)
        optimizer_bits = stored["optimizer_bits"]
    plan = make_plan(optimizer_bits)
    files.write_json(path, _serialize(plan) | {"device": device.label})
    return plan


def _serialize(plan: TrainingPlan) -> dict[str, Any]:
    return {_STORED_KEYS.get(field, field): value for field, value in asdict(plan).items()}


def _deserialize(stored: dict[str, Any]) -> TrainingPlan:
    fields = {key: field for field, key in _STORED_KEYS.items()}
    return TrainingPlan(**{fields.get(key, key): value for key, value in stored.items()})
