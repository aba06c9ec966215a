"""What a run would need in memory, disk and time, for `submit --dry-run`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from huggingface_hub.constants import HF_HUB_CACHE

from lrmt.jobs.core import disk
from lrmt.jobs.data.readers.streams import Fetcher
from lrmt.jobs.data.run_data import runs_folder
from lrmt.jobs.recipes.validation import parse_recipe
from lrmt.jobs.runtime.calibration import Calibration, recall_device
from lrmt.jobs.steps.registry import EVALUATE, GENERATE, TRAIN_PHASE
from lrmt.jobs.tasks import task_for
from lrmt.jobs.tasks.costs import MOVE_HOME, EvaluationCost, Operations, PhaseCost, RunCost

# The share of a device's matrix rate that each kind of work reaches. Only the CPU's were fitted to real runs.
_BATCHED_EFFICIENCY = {"cpu": 0.5, "cuda": 0.15, "mps": 0.3}
_STEPWISE_EFFICIENCY = {"cpu": 0.35, "cuda": 0.15, "mps": 0.15}
_STARTUP_SECONDS = 8
_MOVE_MODELS = "set HF_HOME to a folder on a larger disk"


def forecast(document: Mapping[str, Any], cache: str) -> dict[str, Any] | None:
    """Returns the forecast for a stored recipe, or raises InputError if the memory or the disk cannot hold the run.

    It returns None if the device has never been measured. It does not touch the device, which may be busy.
    """
    recipe = parse_recipe(document)
    task = task_for(recipe)
    fetcher = Fetcher(Path(cache))
    calibration = recall_device(fetcher.cache)
    if calibration is None:
        task.data.require_room(recipe, fetcher)
        return None

    device = calibration.device
    cost = task.estimate_cost(recipe, fetcher, device)
    _require_room(cost, fetcher.cache)
    steps = []
    for phase in cost.phases:
        if phase.generation:
            steps.append(_decoding_step(GENERATE.name, phase.phase, phase.generation, calibration))
        steps.append(_training_step(phase, calibration))
    steps.append(_decoding_step(EVALUATE.name, None, cost.evaluation, calibration))
    graph_bytes = cost.phases[0].plan.graphs if cost.phases else 0
    return {
        "device": device.label,
        "memory_limit_bytes": device.budget(recipe.memory.limit) + device.overhead,
        "gpu_overhead_bytes": 0 if device.kind == "cpu" else device.overhead + graph_bytes,
        "peak_memory_bytes": max(step["peak_memory_bytes"] for step in steps),
        "disk_bytes": sum(step["disk_bytes"] for step in steps) + cost.data_bytes,
        "download_bytes": cost.download_bytes,
        "seconds": sum(step["seconds"] for step in steps),
        "steps": steps,
    }


def _require_room(cost: RunCost, cache: Path) -> None:
    checkpoint_bytes = sum(phase.checkpoint_bytes for phase in cost.phases)
    checkpoints = disk.Need("checkpoints", runs_folder(cache), checkpoint_bytes, MOVE_HOME)
    download = disk.Need("the base model", Path(HF_HUB_CACHE), cost.download_bytes, _MOVE_MODELS)
    disk.require_room([*cost.data_needs, checkpoints, download])


def _training_step(cost: PhaseCost, calibration: Calibration) -> dict[str, Any]:
    plan = cost.plan
    # The peak is counted as `Hardware.peak_memory` measures it: the whole process on a CPU, tensors alone on a GPU.
    peak_bytes = plan.resident + plan.working
    if calibration.device.kind == "cpu":
        peak_bytes += calibration.device.overhead + cost.cache_bytes
    return {
        "kind": TRAIN_PHASE.name,
        "phase": cost.phase,
        "updates": cost.updates,
        "precision": plan.precision,
        "tokens_per_pass": plan.micro_batch_tokens,
        "activation_checkpointing": plan.recompute,
        "optimizer_bits": plan.optimizer_bits,
        "peak_memory_bytes": peak_bytes,
        "cuda_graph_bytes": plan.graphs,
        "disk_bytes": cost.checkpoint_bytes,
        "seconds": _seconds(cost.operations, plan.precision, calibration),
    }


def _decoding_step(kind: str, phase: str | None, cost: EvaluationCost, calibration: Calibration) -> dict[str, Any]:
    peak_bytes = cost.tensor_bytes
    if calibration.device.kind == "cpu":
        peak_bytes += max(0, calibration.device.overhead - cost.unused_library_bytes)
    return {
        "kind": kind,
        "phase": phase,
        "precision": cost.precision,
        "peak_memory_bytes": peak_bytes,
        "disk_bytes": 0,
        "seconds": _seconds(cost.operations, cost.precision, calibration),
    }


def _seconds(operations: Operations, precision: str, calibration: Calibration) -> float:
    kind = calibration.device.kind
    at_full_rate = operations.batched / _BATCHED_EFFICIENCY[kind] + operations.stepwise / _STEPWISE_EFFICIENCY[kind]
    return _STARTUP_SECONDS + at_full_rate / calibration.rate(precision)
