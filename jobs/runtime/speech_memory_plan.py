# BRIDGE(lead, families): use lrmt.jobs.tasks.speech.memory (plan_training takes the base model) instead
from typing import Any

from lrmt.jobs.runtime.memory_planner import TrainingPlan, plan_memory
from lrmt.jobs.tasks.speech.memory import FRAMES_PER_SECOND, TRAINED_SHARE, _TrainingCosts, feature_cache_bytes

__all__ = ["FRAMES_PER_SECOND", "TRAINED_SHARE", "feature_cache_bytes", "plan_speech"]


def plan_speech(recipe: Any, shape: Any, device: Any) -> TrainingPlan:
    return plan_memory(_TrainingCosts(recipe, shape, device), device, recipe.memory.limit)
