"""BRIDGE(engine, lead): use base.shape, shape.window_seconds and base.speech_family instead."""

from typing import Any

from lrmt.jobs.recipes.models import Model
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.runtime.model_shape import ModelShape

WHISPER_SECONDS = 30


class SpeechShape(ModelShape):
    @classmethod
    def of(cls, base: Any) -> Any:
        return base.shape


def is_whisper(base: Any) -> bool:
    return bool(base.config.get("model_type") == "whisper")


def settle_speech_model(recipe: Recipe, base: Any) -> Model:
    settled: Model = base.speech_family.settle(recipe)
    return settled
