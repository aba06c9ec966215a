"""Opening a speech model with the loss and decoding that suit its kind of output."""

from dataclasses import replace
from pathlib import Path

from lrmt.jobs.models.base_model import BaseModel
from lrmt.jobs.models.families.speech_base import AutoregressiveFamily, CtcFamily
from lrmt.jobs.models.model_files import ADAPTER_WEIGHTS
from lrmt.jobs.recipes.schema import Recipe
from lrmt.jobs.runtime.hardware import Hardware
from lrmt.jobs.tasks.speech.autoregressive_model import AutoregressiveModel
from lrmt.jobs.tasks.speech.ctc_model import CtcModel
from lrmt.jobs.tasks.speech.model import BOTTLENECK_FILE, SpeechModel


def open_speech_model(
    base: BaseModel, recipe: Recipe, hardware: Hardware, adapted: bool, for_training: bool
) -> SpeechModel:
    """Returns the base model with new layers to train, which include the recipe's adapter if `adapted` is set.

    A base with no `text_folder` belongs to no run, and keeps the output layer that it was published with.
    """
    family = base.speech_family
    if isinstance(family, CtcFamily):
        return CtcModel(family, recipe, hardware, adapted=adapted, for_training=for_training)
    assert isinstance(family, AutoregressiveFamily)
    return AutoregressiveModel(family, recipe, hardware, adapted=adapted, for_training=for_training)


def open_speech_checkpoint(base: BaseModel, recipe: Recipe, hardware: Hardware, checkpoint: Path | None) -> SpeechModel:
    """Returns a checkpoint's model ready to transcribe or, with no checkpoint, the base model as it was published."""
    base = replace(base, text_folder=checkpoint)
    if checkpoint is None:
        return open_speech_model(base, recipe, hardware, adapted=False, for_training=False)
    # The checkpoint of a trained-head baseline has no adapter.
    adapted = (checkpoint / BOTTLENECK_FILE).exists() or (checkpoint / ADAPTER_WEIGHTS).exists()
    model = open_speech_model(base, recipe, hardware, adapted=adapted, for_training=False)
    model.load(checkpoint)
    return model
